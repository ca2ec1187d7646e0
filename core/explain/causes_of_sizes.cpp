// The model is of the checkpoint's kind, and one argument of its constructor differs.

#include "core/explain/causes.h"
#include "core/model/key_roles.h"
#include "core/model/key_signs.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace shardwright::logs {
namespace {

/// The one axis in which the shapes differ. Nothing if there are several.
std::optional<std::size_t> onlyAxisThatDiffers(const ShapeMismatch& mismatch)
{
    if (mismatch.checkpoint.size() != mismatch.model.size()) {
        return std::nullopt;
    }
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < mismatch.model.size(); ++axis) {
        if (mismatch.checkpoint[axis] != mismatch.model[axis]) {
            axes.push_back(axis);
        }
    }
    if (axes.size() != 1) {
        return std::nullopt;
    }
    return axes.front();
}

std::optional<Cause> findOtherPositions(std::span<const ShapeMismatch> mismatches)
{
    if (!std::ranges::all_of(mismatches, key_signs::hasEntryPerPosition, &ShapeMismatch::key)) {
        return std::nullopt;
    }
    return Cause{.id = cause_ids::differentArchitecture,
                 .message = "Only the tables of positions differ: the model was built for another size of image, or "
                            "another length of text, than it was trained for.",
                 .remedy = "Build it with the img_size, window size or max_position_embeddings of its training. For "
                           "another size, use a loader that interpolates the table, as timm's pretrained=True does."};
}

std::optional<Cause> findOtherInputChannels(std::span<const ShapeMismatch> mismatches)
{
    constexpr std::size_t inputAxis = 1;
    constexpr std::uint64_t mostChannels = 64;
    const ShapeMismatch& first = mismatches.front();
    if (mismatches.size() > 1 || first.model.size() < 4 || onlyAxisThatDiffers(first) != inputAxis) {
        return std::nullopt;
    }
    const std::uint64_t inFile = first.checkpoint[inputAxis];
    const std::uint64_t inModel = first.model[inputAxis];
    const bool isInInnerBlock = parentKey(roles::layerOf(first.key)).ends_with("blocks");
    if (std::max(inFile, inModel) > mostChannels || isInInnerBlock) {
        return std::nullopt;
    }
    return Cause{
        .id = cause_ids::differentArchitecture,
        .message = fmt::format("Only one convolution differs: it was trained on {}, and the model gives it {}.",
                               countOf(inFile, "input channel"), inModel),
        .remedy =
            fmt::format("Build the model with in_channels or in_chans set to {}, or train that layer anew.", inFile)};
}

/// Whether the keys make up further layers of kinds that have loaded.
bool areFurtherLayers(std::span<const std::string> keys, const Sides& sides)
{
    std::set<std::string> loadedKinds;
    std::set<std::string_view> loadedLayers;
    for (const StoredKey& key : sides.stored) {
        if (key.isLoaded()) {
            loadedKinds.insert(roles::kindOf(key.name));
            loadedLayers.insert(roles::layerOf(key.name));
        }
    }
    return std::ranges::all_of(keys, [&](const std::string& key) {
        return loadedKinds.contains(roles::kindOf(key)) && !loadedLayers.contains(roles::layerOf(key));
    });
}

std::optional<Cause> findOtherDepth(const Leftovers& left)
{
    const bool isModelDeeper = left.extra.empty();
    const std::vector<std::string>& keys = isModelDeeper ? left.absent : left.extra;
    if ((!left.extra.empty() && !left.absent.empty()) || !areFurtherLayers(keys, left.sides)) {
        return std::nullopt;
    }
    return Cause{
        .id = cause_ids::differentArchitecture,
        .message = fmt::format("The layers are of the same kinds, and the model has {} of them than the checkpoint.",
                               isModelDeeper ? "more" : "fewer"),
        .remedy = "Build the variant that the checkpoint was saved from, or set the number of layers to its own."};
}

} // namespace

std::optional<Cause> findOneOtherSize(const Leftovers& left)
{
    if (left.mismatches.empty()) {
        return findOtherDepth(left);
    }
    if (!left.extra.empty() || !left.absent.empty()) {
        return std::nullopt;
    }
    if (std::optional<Cause> positions = findOtherPositions(left.mismatches)) {
        return positions;
    }
    return findOtherInputChannels(left.mismatches);
}

} // namespace shardwright::logs
