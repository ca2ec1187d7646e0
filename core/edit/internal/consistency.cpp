#include "shardwright/edit/internal/consistency.h"

#include "shardwright/base/internal/json.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace shardwright {
namespace {

/// The metadata entries by which `save_model` records a name that it dropped.
std::vector<MetadataEntry*> aliasEntries(Checkpoint& checkpoint)
{
    std::set<std::string_view> tied;
    for (const Tie& tie : checkpoint.ties) {
        tied.insert(tie.begin(), tie.end());
    }
    std::vector<MetadataEntry*> entries;
    for (MetadataEntry& entry : checkpoint.metadata) {
        if (tied.contains(entry.key) && tied.contains(entry.value)) {
            entries.push_back(&entry);
        }
    }
    return entries;
}

std::vector<std::string> keysThatNameModules(const Config& config)
{
    if (config.file() == "adapter_config.json") {
        return {"target_modules", "exclude_modules", "modules_to_save", "rank_pattern", "alpha_pattern"};
    }
    std::vector<std::string> keys;
    for (const std::string block : {"", "quantization_config.", "text_config.quantization_config."}) {
        for (const char* list :
             {"ignored_layers", "ignore", "modules_to_not_convert", "llm_int8_skip_modules", "exclude_modules"}) {
            keys.push_back(block + list);
        }
        for (const std::string& group : config.keys(block + "config_groups")) {
            keys.push_back(fmt::format("{}config_groups.{}.targets", block, group));
        }
    }
    if (config.has("quantization.bits")) { // MLX keeps its per-module overrides as keys of these objects.
        keys.insert(keys.end(), {"quantization", "quantization_config"});
    }
    return keys;
}

/// Works out what a config's name for a module becomes, from what becomes of the tensors in it.
class ModuleFollower {
public:
    ModuleFollower(const Checkpoint& before, const NameMap& newName) : m_before(before), m_newName(newName) {}

    /// Empty if the module's tensors went different ways.
    std::optional<std::string> follow(const std::string& module) const
    {
        std::set<std::optional<std::string>> results;
        const std::string peftRoot = "base_model.model."; // PEFT puts it before keys, and never in its config.
        for (const std::string& root : {std::string(), peftRoot}) {
            for (const TensorPtr& tensor : m_before.under(root + module)) {
                auto result = renamedStart(tensor->name, root.size() + module.size());
                if (result && contains(*result, peftRoot) && !module.starts_with(peftRoot)) {
                    result->erase(0, result->find(peftRoot) + peftRoot.size());
                }
                results.insert(std::move(result));
            }
        }
        if (results.empty()) {
            addEndings(module, results);
        }
        if (results.empty() && isOutputHead(module + ".weight")) { // A tied head is named, but not stored.
            results.insert(renamedStart(module + ".weight", module.size()));
        }
        if (results.empty()) {
            return module;
        }
        return results.size() == 1 ? *results.begin() : std::nullopt;
    }

private:
    /// What the first `length` bytes of the key become, if the rest stays.
    std::optional<std::string> renamedStart(const std::string& key, std::size_t length) const
    {
        const std::string name = m_newName(key);
        const std::string_view rest = std::string_view(key).substr(length);
        if (name.ends_with(rest) && name.size() > rest.size()) {
            return name.substr(0, name.size() - rest.size());
        }
        const bool moduleStays = name.size() > length && name.compare(0, length + 1, key, 0, length + 1) == 0;
        return moduleStays ? std::optional(key.substr(0, length)) : std::nullopt;
    }

    /// A name such as "q_proj" stands for every module that ends in it.
    void addEndings(const std::string& module, std::set<std::optional<std::string>>& results) const
    {
        const std::string inside = "." + module + ".";
        const std::size_t depth = splitSegments(module).size();
        for (const TensorPtr& tensor : m_before.tensors) {
            const std::size_t at = tensor->name.rfind(inside);
            if (at == std::string::npos) {
                continue;
            }
            if (contains("." + m_newName(tensor->name), inside)) {
                results.insert(module);
            } else if (const auto path = renamedStart(tensor->name, at + inside.size() - 1)) {
                const auto segments = splitSegments(*path);
                results.insert(joinSegments(std::span(segments).last(std::min(depth, segments.size()))));
            } else {
                results.insert(std::nullopt);
            }
        }
    }

    const Checkpoint& m_before;
    const NameMap& m_newName;
};

Config withLayers(const Config& config, const std::string& countKey, std::size_t before,
                  std::span<const std::uint64_t> left)
{
    Config updated = config.with(countKey, std::to_string(left.size()));
    if (countKey == "num_layers" && !config.has("num_decoder_layers")) { // T5's decoder would shrink with its encoder.
        updated = updated.with("num_decoder_layers", std::to_string(before));
    }
    // transformers refuses a config whose list of layer types has another length.
    const std::string typesKey = countKey.substr(0, countKey.size() - lastSegment(countKey).size()) + "layer_types";
    if (const auto types = config.strings(typesKey); types.size() == before && left.back() < before) {
        Json kept = Json::array();
        for (const std::uint64_t layer : left) {
            kept.push_back(types[layer]);
        }
        updated = updated.with(typesKey, kept.dump());
    }
    return updated;
}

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

bool hasSeveralKinds(const Checkpoint& checkpoint, const LayerStack& stack)
{
    const auto tensorsIn = [&](std::uint64_t index) {
        return checkpoint.under(fmt::format("{}.{}", stack.prefix, index)).size();
    };
    return std::ranges::adjacent_find(stack.indexes, std::not_equal_to(), tensorsIn) != stack.indexes.end();
}

/// PEFT fails on a module that its config saves and its file lacks.
void noteLostModules(const Checkpoint& after, const Checkpoint& before, std::vector<std::string>& notes)
{
    const Config* config = after.config("adapter_config.json");
    for (const std::string& module : config ? config->strings("modules_to_save") : std::vector<std::string>()) {
        const auto isInModule = [inside = "." + module + "."](const TensorPtr& tensor) {
            return contains(tensor->name, inside);
        };
        if (std::ranges::any_of(before.tensors, isInModule) && std::ranges::none_of(after.tensors, isInModule)) {
            notes.push_back(fmt::format(
                "adapter_config.json still has {} in modules_to_save, and PEFT fails without it. Remove it there.",
                module));
        }
    }
}

/// Where only a removed name was stored, its bytes pass to a name that the metadata records and that stays.
void handOverTies(Checkpoint& after, const Checkpoint& before, const std::function<bool(std::string_view)>& isRemoved,
                  std::vector<std::string>& notes)
{
    std::map<std::string, std::string> heirs;
    for (MetadataEntry* entry : aliasEntries(after)) {
        const Tensor* stored = before.find(entry->value);
        if (!stored || isRemoved(entry->key) || !isRemoved(entry->value)) {
            continue;
        }
        const auto [heir, isFirst] = heirs.try_emplace(entry->value, entry->key);
        if (isFirst) {
            auto tensor = std::make_shared<Tensor>(*stored);
            tensor->name = entry->key;
            after.tensors.push_back(std::move(tensor));
            notes.push_back(fmt::format("{} was tied to {}, and now holds its values.", entry->key, entry->value));
        } else {
            entry->value = heir->second;
        }
    }
    if (!heirs.empty()) {
        sortTensors(after.tensors);
    }
}

void updateLayerCounts(Checkpoint& after, const Checkpoint& before, std::vector<std::string>& notes)
{
    const auto config = std::ranges::find(after.configs, "config.json", &Config::file);
    const std::vector<LayerStack> stacks = layerStacks(before);
    const std::vector<LayerStack> remaining = layerStacks(after);
    for (const LayerStack& stack : stacks) {
        const auto now = std::ranges::find(remaining, stack.prefix, &LayerStack::prefix);
        const std::size_t count = now == remaining.end() ? 0 : now->indexes.size();
        if (count == stack.indexes.size()) {
            continue;
        }
        if (count > 0 && now->indexes.back() + 1 != count) {
            notes.push_back(gapNote(*now));
            if (config != after.configs.end() && hasSeveralKinds(before, stack)) {
                notes.push_back(fmt::format(
                    "{} has several kinds of layer. Check the settings in config.json that pick them by number.",
                    stack.prefix));
            }
        }
        if (config == after.configs.end()) {
            continue;
        }
        const std::string key = layerCountKey(*config, stack, stacks);
        if (count > 0 && !key.empty() && config->integer(key) == std::ssize(stack.indexes)) {
            *config = withLayers(*config, key, stack.indexes.size(), now->indexes);
            notes.push_back(fmt::format("config.json: {} is now {}.", key, count));
        } else {
            notes.push_back(
                fmt::format("{} went from {} entries to {}, and config.json was not changed. Check that it still fits.",
                            stack.prefix, stack.indexes.size(), count));
        }
    }
}

} // namespace

Checkpoint withChanges(const Checkpoint& checkpoint, std::span<const KeyChange> changes)
{
    Checkpoint result = checkpoint;
    auto change = changes.begin();
    bool renamedSome = false;
    for (TensorPtr& tensor : result.tensors) {
        if (change == changes.end() || change->tensor != tensor) {
            continue;
        }
        if (const auto& newName = (change++)->newName) {
            auto renamed = std::make_shared<Tensor>(*tensor);
            renamed->name = *newName;
            renamed->original = tensor->original ? tensor->original : tensor;
            tensor = std::move(renamed);
            renamedSome = true;
        } else {
            tensor = nullptr;
        }
    }
    std::erase(result.tensors, nullptr);
    if (renamedSome) {
        sortTensors(result.tensors);
    }
    return result;
}

void renameTies(Checkpoint& checkpoint, const NameMap& newName)
{
    for (MetadataEntry* entry : aliasEntries(checkpoint)) {
        entry->key = newName(entry->key);
        entry->value = newName(entry->value);
    }
    for (Tie& tie : checkpoint.ties) {
        std::ranges::transform(tie, tie.begin(), newName);
    }
}

std::vector<std::string> renameModulesInConfigs(Checkpoint& after, const Checkpoint& before, const NameMap& newName)
{
    std::vector<std::string> notes;
    const ModuleFollower follower(before, newName);
    for (Config& config : after.configs) {
        std::vector<std::string> lost;
        const Config updated = config.withRenamed(keysThatNameModules(config), [&](const std::string& module) {
            const auto followed = follower.follow(module);
            if (!followed && std::ranges::count(lost, module) == 0) {
                lost.push_back(module);
            }
            return followed.value_or(module);
        });
        if (updated.bytes() != config.bytes()) {
            notes.push_back(config.file() + ": the module names were updated.");
        }
        if (!lost.empty()) {
            notes.push_back(fmt::format("{} still names {}, whose tensors now have different names. Update it by hand.",
                                        config.file(), listSome(lost)));
        }
        config = updated;
    }
    return notes;
}

std::vector<std::string> forgetRemoved(Checkpoint& after, const Checkpoint& before,
                                       const std::function<bool(std::string_view)>& isRemoved)
{
    std::vector<std::string> notes;
    handOverTies(after, before, isRemoved, notes);
    std::set<std::string> endedAliases;
    for (const MetadataEntry* entry : aliasEntries(after)) {
        if (isRemoved(entry->key) || isRemoved(entry->value)) {
            endedAliases.insert(entry->key);
        }
    }
    std::erase_if(after.metadata, [&](const MetadataEntry& entry) { return endedAliases.contains(entry.key); });
    for (Tie& tie : after.ties) {
        std::erase_if(tie, isRemoved);
    }
    std::erase_if(after.ties, [](const Tie& tie) { return tie.size() < 2; });

    after.declaredBytes.reset();
    std::erase_if(after.indexMetadata, [](const MetadataEntry& entry) { return entry.key == "total_parameters"; });
    updateLayerCounts(after, before, notes);
    noteLostModules(after, before, notes);
    return notes;
}

} // namespace shardwright
