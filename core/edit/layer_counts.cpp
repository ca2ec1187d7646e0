#include "core/edit/consistency.h"
#include "core/model/config_keys.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/layer_order.h"
#include "core/model/llama_cpp.h"
#include "core/model/settings.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace shardwright {
namespace {

/// Describes the first gap in the stack's numbers, and the rename that closes it. There must be one.
std::string gapNote(const LayerStack& stack)
{
    std::size_t first = 0;
    while (stack.indexes[first] == first) {
        ++first;
    }
    std::size_t last = first;
    while (last + 1 < stack.indexes.size() && stack.indexes[last + 1] == stack.indexes[last] + 1) {
        ++last;
    }
    return fmt::format("The drop leaves a gap in {0}, which has {1}. Renaming '{0}.{{i:{2}}}.**' to '{0}.{{i-{3}}}.**' "
                       "closes the first.",
                       stack.prefix, formatIndexes(stack.indexes),
                       formatIndexes(std::span(stack.indexes).subspan(first, last - first + 1)),
                       stack.indexes[first] - first);
}

/// An activation in a Sequential has a number too, and keeps it without its buffers.
bool losesOnlyBuffers(const Checkpoint& before, const LayerStack& stack, std::span<const std::uint64_t> remaining)
{
    for (const std::uint64_t index : stack.indexes) {
        const std::span<const TensorPtr> tensors = before.under(fmt::format("{}.{}", stack.prefix, index));
        const bool hasOnlyBuffers =
            !tensors.empty() && std::ranges::all_of(tensors, roles::isComputedBuffer, &Tensor::name);
        if (!hasOnlyBuffers && !std::ranges::binary_search(remaining, index)) {
            return false;
        }
    }
    return true;
}

/// Whether its layers differ in how many tensors they have.
bool hasSeveralKinds(const Checkpoint& checkpoint, const LayerStack& stack)
{
    const auto tensorsIn = [&](std::uint64_t index) {
        return checkpoint.under(fmt::format("{}.{}", stack.prefix, index)).size();
    };
    return std::ranges::adjacent_find(stack.indexes, std::not_equal_to(), tensorsIn) != stack.indexes.end();
}

/// The lengths of the layer's weights that are vectors, which its norms have.
std::set<std::uint64_t> widthsIn(const Checkpoint& checkpoint, const LayerStack& stack, std::uint64_t index)
{
    std::set<std::uint64_t> widths;
    for (const TensorPtr& tensor : checkpoint.under(fmt::format("{}.{}", stack.prefix, index))) {
        const Shape shape = tensor->shape.value_or(Shape());
        if (shape.size() == 1 && lastSegment(tensor->name) == "weight") {
            widths.insert(shape.front());
        }
    }
    return widths;
}

/// The stages of a vision model differ in width, and what follows them can load and still not fit the new last one.
void warnOfOtherLastWidth(const Checkpoint& before, const LayerStack& stack, std::uint64_t newLast, StepResult& result)
{
    const std::set<std::uint64_t> old = widthsIn(before, stack, stack.indexes.back());
    const std::set<std::uint64_t> now = widthsIn(before, stack, newLast);
    const auto wasThere = [&](std::uint64_t width) { return old.contains(width); };
    if (!old.empty() && !now.empty() && std::ranges::none_of(now, wasThere)) {
        result.warnings.push_back(
            fmt::format("{} now ends in a layer of another width, so what follows it may not fit.", stack.prefix));
    }
}

/// Nothing if the stack has a layer that it did not have.
std::optional<layer_order::Order> orderOf(const LayerStack& stack, std::span<const std::uint64_t> remaining)
{
    layer_order::Order order{stack.indexes.size()};
    for (const std::uint64_t index : remaining) {
        const auto place = std::ranges::find(stack.indexes, index);
        if (place == stack.indexes.end()) {
            return std::nullopt;
        }
        order.sources.push_back(place - stack.indexes.begin());
    }
    return order;
}

/// The loader's name for the list of layers. Empty if it has no place for them.
std::string loadedNameOfStack(const KnownClass& known, const Checkpoint& checkpoint, const LayerStack& stack)
{
    for (const TensorPtr& tensor : checkpoint.under(fmt::format("{}.{}", stack.prefix, stack.indexes.front()))) {
        const Place place = known.placeOf(tensor->name);
        if (!place) {
            continue;
        }
        const std::string& name = place.parameter->name;
        const std::size_t end = name.find(fmt::format(".{}.", stack.indexes.front()));
        if (end != std::string::npos) {
            return name.substr(0, end);
        }
    }
    return {};
}

void adoptConfig(Config& config, Config mended, std::vector<std::string>& notes)
{
    constexpr std::size_t mostCharactersShown = 60;
    for (const auto& [key, value] : settings::changesBetween(config, mended)) {
        notes.push_back(fmt::format("config.json: {} is now {}.", key, abbreviated(value, mostCharactersShown)));
    }
    config = std::move(mended);
}

/// DeepSeek stores such a layer after those that its config counts.
bool predictsExtraTokens(const Checkpoint& checkpoint, const LayerStack& stack, std::size_t position)
{
    return std::ranges::any_of(checkpoint.under(fmt::format("{}.{}", stack.prefix, stack.indexes[position])),
                               [](const TensorPtr& tensor) { return roles::marksExtraTokenPredictor(tensor->name); });
}

/// False if the class is not known, or does not say how long this stack is.
bool mendLayersByClass(Config& config, const Checkpoint& before, const LayerStack& stack, layer_order::Order order,
                       StepResult& result)
{
    const KnownClassPtr known = identify(config).known;
    if (!known || !identify(before).known) {
        return false;
    }
    const std::string loadedName = loadedNameOfStack(*known, before, stack);
    const std::size_t count = layer_order::countIn(*known, loadedName);
    if (count > 0 && count < order.oldCount && predictsExtraTokens(before, stack, count)) {
        order.oldCount = count;
        std::erase_if(order.sources, [&](std::size_t source) { return source >= count; });
        if (order.sources.empty() || (order.sources.size() == count && std::ranges::is_sorted(order.sources))) {
            return !order.sources.empty();
        }
    }
    if (count != order.oldCount) {
        // Two stacks may have one count, or the layers that went were more than the config has.
        return count == order.sources.size();
    }
    std::optional<layer_order::Mended> mended = layer_order::mendByClass(config, *known, loadedName, order);
    if (!mended) {
        return false;
    }

    adoptConfig(config, std::move(mended->config), result.notes);
    if (const std::vector<std::string>& altered = mended->alteredSettings; !altered.empty()) {
        result.warnings.push_back(
            fmt::format("{} works out {} from the number or the count of layers, and no field of config.json keeps "
                        "that as it was. Those layers will behave differently.",
                        known->name(), listSome(foldKeys({altered.begin(), altered.end()}))));
    }
    if (const KnownClassPtr now = identify(config).known; now && order.sources.front() != 0) {
        if (const std::string kind = layer_order::unusableFirstKind(config, *now); !kind.empty()) {
            result.warnings.push_back(fmt::format("The first layer is now of a kind that relies on one before it ({}). "
                                                  "The model will load, and its forward pass will fail.",
                                                  kind));
        }
    }
    return true;
}

/// Sets the config's count of the stack's layers if its name is sure to be right, and says so either way.
void mendLayersByNames(Config& config, const LayerStack& stack, std::span<const LayerStack> allStacks,
                       std::span<const std::uint64_t> remaining, std::vector<std::string>& notes)
{
    const std::size_t oldCount = stack.indexes.size();
    const std::size_t count = remaining.size();
    const std::string key = layerCountKey(config, stack, allStacks);
    const bool wasCounted = !key.empty() && config.integer(key) == std::ssize(stack.indexes);
    if (count == 0 || !wasCounted) {
        notes.push_back(
            fmt::format("{} went from {} entries to {}, and config.json was not changed. Check that it still fits.",
                        stack.prefix, oldCount, count));
        return;
    }
    if (const std::optional<layer_order::Order> order = orderOf(stack, remaining)) {
        adoptConfig(config, layer_order::mendByNames(config, key, *order), notes);
        return;
    }

    adoptConfig(config, config.with(key, std::to_string(count)), notes);
    const std::string_view list = config_keys::perLayerList(config);
    if (count > oldCount && !list.empty()) {
        notes.push_back(fmt::format("config.json: {} needs an entry for each new layer.", list));
    }
}

/// Nothing unless each layer of the stack is still in it, whole.
std::optional<layer_order::Order> orderAfterRename(const Checkpoint& before, const LayerStack& stack,
                                                   const NameMap& newName)
{
    std::map<std::uint64_t, std::size_t> positionAt;
    const std::string start = stack.prefix + ".";
    for (std::size_t position = 0; position < stack.indexes.size(); ++position) {
        const auto tensors = before.under(fmt::format("{}{}", start, stack.indexes[position]));
        if (tensors.empty()) {
            return std::nullopt;
        }
        const std::string first = newName(tensors.front()->name);
        const std::string layer = first.substr(0, first.find('.', start.size()));
        const std::optional<std::uint64_t> index = indexValue(lastSegment(layer));
        if (!index || !layer.starts_with(start) || !newName(tensors.back()->name).starts_with(layer + ".")) {
            return std::nullopt;
        }
        positionAt[*index] = position;
    }
    if (positionAt.size() != stack.indexes.size()) {
        return std::nullopt;
    }
    layer_order::Order order{stack.indexes.size()};
    for (const auto& [index, position] : positionAt) {
        order.sources.push_back(position);
    }
    return order;
}

/// Whether some of the stack's layers get names outside it, and others stay.
bool isPartedByRename(const Checkpoint& before, const LayerStack& stack, const NameMap& newName)
{
    const std::string start = stack.prefix + ".";
    const auto leaves = [&](std::uint64_t index) {
        const auto tensors = before.under(fmt::format("{}{}", start, index));
        return !tensors.empty() && !newName(tensors.front()->name).starts_with(start);
    };
    return std::ranges::any_of(stack.indexes, leaves) && !std::ranges::all_of(stack.indexes, leaves);
}

/// Whether the config would have to change if each layer moved on by one place.
bool hasSettingsByLayer(const Config& config, const Checkpoint& before, const LayerStack& stack)
{
    layer_order::Order rotated{stack.indexes.size()};
    for (std::size_t position = 0; position < stack.indexes.size(); ++position) {
        rotated.sources.push_back((position + 1) % stack.indexes.size());
    }
    Config tried = config;
    StepResult remarks;
    mendLayersByClass(tried, before, stack, rotated, remarks);
    return !remarks.notes.empty() || !remarks.warnings.empty();
}

} // namespace

void updateLayerCounts(Checkpoint& after, const Checkpoint& before, StepResult& result)
{
    std::vector<std::string>& notes = result.notes;
    const auto config = std::ranges::find(after.configs, "config.json", &Config::file);
    const bool hasConfig = config != after.configs.end();
    const std::vector<LayerStack> oldStacks = layerStacks(before);
    const std::vector<LayerStack> newStacks = layerStacks(after);
    for (const LayerStack& stack : oldStacks) {
        const auto now = std::ranges::find(newStacks, stack.prefix, &LayerStack::prefix);
        std::span<const std::uint64_t> remaining;
        if (now != newStacks.end()) {
            remaining = now->indexes;
        }
        if (remaining.size() == stack.indexes.size()) {
            continue;
        }

        if (!remaining.empty()) {
            warnOfOtherLastWidth(before, stack, remaining.back(), result);
        }

        const bool hasGap = !remaining.empty() && remaining.back() + 1 != remaining.size();
        if (hasGap && !losesOnlyBuffers(before, stack, remaining)) {
            notes.push_back(gapNote(*now));
        }

        if (MetadataEntry* blockCount = llama_cpp::layerCountEntry(after.metadata, stack)) {
            blockCount->value = std::to_string(remaining.size());
            notes.push_back(fmt::format("{} is now {}.", blockCount->key, remaining.size()));
        }
        if (!hasConfig) {
            continue;
        }
        const std::optional<layer_order::Order> order = orderOf(stack, remaining);
        if (order && !remaining.empty() && mendLayersByClass(*config, before, stack, *order, result)) {
            continue;
        }

        if (hasGap && hasSeveralKinds(before, stack)) {
            notes.push_back(fmt::format(
                "{} has several kinds of layer. Check the settings in config.json that pick them by number.",
                stack.prefix));
        }
        mendLayersByNames(*config, stack, oldStacks, remaining, notes);
        warnOfGuess(before, "The fields that depend on " + stack.prefix, result.warnings);
    }
}

void followLayerOrder(Checkpoint& after, const Checkpoint& before, const NameMap& newName, StepResult& result)
{
    const auto config = std::ranges::find(after.configs, "config.json", &Config::file);
    if (config == after.configs.end()) {
        return;
    }
    for (const LayerStack& stack : layerStacks(before)) {
        const std::optional<layer_order::Order> order = orderAfterRename(before, stack, newName);
        if (order && !std::ranges::is_sorted(order->sources)) {
            mendLayersByClass(*config, before, stack, *order, result);
        } else if (!order && isPartedByRename(before, stack, newName) && hasSettingsByLayer(*config, before, stack)) {
            result.warnings.push_back(
                fmt::format("config.json has settings for each layer, which do not follow a layer that leaves {}. To "
                            "swap layers, give one rename step all the rules.",
                            stack.prefix));
        }
    }
}

} // namespace shardwright
