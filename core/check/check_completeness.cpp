#include "core/check/checks.h"
#include "core/formats/container.h"
#include "core/model/declared_sizes.h"
#include "core/model/key_signs.h"
#include "core/model/model_classes.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::checks {
namespace {

/// Adds a finding if there are any names. `why` is a clause that says why they should be there.
void reportAbsent(const Checkpoint& checkpoint, std::vector<std::string> names, std::string_view why, Diagnoses& found)
{
    if (names.empty()) {
        return;
    }
    std::string message =
        fmt::format("There is no {}, {}. A strict loader fails, and transformers fills what is missing at random.",
                    listSome(names), why);
    found.push_back({{.id = "missing-tensor",
                      .severity = Severity::Warning,
                      .message = std::move(message),
                      .remedy = "Get the complete checkpoint, or compare it with one that loads.",
                      .file = checkpoint.entryFile,
                      .tensors = std::move(names)}});
}

/// The tensors that one layer lacks and all the others have. Many models make their first or last layer simpler, so
/// those two count only if `endsAreAlike`.
std::vector<std::string> absentFromOneLayer(const Checkpoint& checkpoint, const LayerStack& stack, bool endsAreAlike)
{
    const auto prefixOf = [&](std::uint64_t index) { return fmt::format("{}.{}", stack.prefix, index); };
    const auto tensorCount = [&](std::uint64_t index) { return checkpoint.under(prefixOf(index)).size(); };
    const std::uint64_t smallest = std::ranges::min(stack.indexes, {}, tensorCount);
    const std::uint64_t largest = std::ranges::max(stack.indexes, {}, tensorCount);

    const auto fullLayers = std::ranges::count(stack.indexes, tensorCount(largest), tensorCount);
    const bool onlyOneIsSmaller = fullLayers + 1 == std::ssize(stack.indexes);
    const bool isAtEnd = smallest == stack.indexes.front() || smallest == stack.indexes.back();
    if (!onlyOneIsSmaller || (isAtEnd && !endsAreAlike)) {
        return {};
    }

    const std::string fullLayer = prefixOf(largest);
    const std::string smallLayer = prefixOf(smallest);
    // Stages of growing width, as in DPT's neck, are not built alike.
    const auto shapeOf = [](const TensorPtr& tensor) { return tensor->shape; };
    const auto isLikeFullLayer = [&](std::uint64_t index) {
        return std::ranges::equal(checkpoint.under(prefixOf(index)), checkpoint.under(fullLayer), {}, shapeOf, shapeOf);
    };
    if (fullLayers > 1 && std::ranges::count_if(stack.indexes, isLikeFullLayer) == 1) {
        return {};
    }

    std::vector<std::string> absent;
    for (const TensorPtr& tensor : checkpoint.under(fullLayer)) {
        std::string name = smallLayer + tensor->name.substr(fullLayer.size());
        if (!checkpoint.find(name)) {
            absent.push_back(std::move(name));
        }
    }

    // A layer with names of its own is of another kind, as one that was left unquantized is.
    const bool hasNamesOfItsOwn = absent.size() + tensorCount(smallest) != tensorCount(largest);
    if (hasNamesOfItsOwn || std::ranges::none_of(absent, key_signs::endsInWeight)) {
        return {};
    }
    return absent;
}

/// The numbers below `count` for which the list has no expert.
std::vector<std::uint64_t> gapsInExperts(const Checkpoint& checkpoint, std::string_view list, std::int64_t count)
{
    std::vector<std::uint64_t> gaps;
    for (std::int64_t expert = 0; expert < count; ++expert) {
        if (checkpoint.under(fmt::format("{}.{}", list, expert)).empty()) {
            gaps.push_back(static_cast<std::uint64_t>(expert));
        }
    }
    return gaps;
}

/// A pattern for each list that has fewer than `count` experts, which names the absent ones.
std::vector<std::string> absentExperts(const Checkpoint& checkpoint, std::int64_t count)
{
    std::vector<std::string> absent;
    for (std::size_t position = 0; position < checkpoint.tensors.size(); ++position) {
        const std::string_view list = key_signs::expertListOf(checkpoint.tensors[position]->name);
        if (list.empty()) {
            continue;
        }
        const std::vector<std::uint64_t> gaps = gapsInExperts(checkpoint, list, count);
        if (!gaps.empty()) {
            absent.push_back(fmt::format("{}.{{{}}}.**", list, formatIndexes(gaps)));
        }

        // The tensors of a list are neighbours, so the search goes on after the last of them.
        const std::span<const TensorPtr> inList = checkpoint.under(list);
        position = static_cast<std::size_t>(&inList.back() - checkpoint.tensors.data());
    }
    return absent;
}

} // namespace

void incompleteLayers(const Checkpoint& checkpoint, Diagnoses& found)
{
    if (!listsWholeModel(checkpoint)) {
        return;
    }
    const Config* config = checkpoint.config();
    // Nemotron's architecture search leaves the attention out of single layers.
    if (config && config->has("block_configs")) {
        return;
    }
    const bool hasNamesOfConfig = config && containerOf(checkpoint).runtime == Runtime::Python;
    const bool isLlamaLike =
        hasNamesOfConfig && model_classes::isLlamaLike(*config) && !model_classes::hasCustomCode(*config);

    // In a model that we do not know, it takes this many layers to show what a layer should have.
    constexpr std::size_t leastLayers = 4;
    for (const LayerStack& stack : layerStacks(checkpoint)) {
        const bool holdsLayers = vocabulary::isListed("layer_lists", lastSegment(stack.prefix));
        const bool shouldBeAlike = isLlamaLike || stack.indexes.size() >= leastLayers;
        if (holdsLayers && shouldBeAlike) {
            std::vector<std::string> absent = absentFromOneLayer(checkpoint, stack, isLlamaLike);
            reportAbsent(checkpoint, std::move(absent), "though every other layer has the same", found);
        }
    }

    if (!isLlamaLike || hasNameLike(checkpoint, key_signs::mentionsEmbedding)) {
        return;
    }
    const bool mayBeTiedToHead = tiesEmbeddings(*config).value_or(true);
    if (!mayBeTiedToHead) {
        reportAbsent(checkpoint, {key_signs::llamaEmbedding}, "nor any other embedding", found);
    }
}

void missingExperts(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config();
    if (!config) {
        return;
    }
    constexpr std::int64_t mostExperts = 100'000;
    const std::int64_t count = declared_sizes::expertCount(*config);
    if (count == 0 || count >= mostExperts) {
        return;
    }

    std::vector<std::string> absent = absentExperts(checkpoint, count);
    if (!absent.empty() && listsWholeModel(checkpoint)) {
        reportAbsent(checkpoint, std::move(absent), fmt::format("though config.json counts {} experts", count), found);
    }
}

} // namespace shardwright::checks
