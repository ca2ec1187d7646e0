#include "core/explain/causes.h"
#include "core/explain/fusion_differences.h"
#include "core/explain/log_messages.h"
#include "core/model/key_roles.h"
#include "core/model/training_names.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/drop.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace shardwright::logs {
namespace {

/// Whether the key is something that training keeps beside the model's weights.
bool isBesideModel(const std::string& key, std::span<const std::string> containers)
{
    const std::size_t firstDot = key.find('.');
    if (firstDot == std::string::npos || training_names::isInAveragedCopy(key)) {
        return true;
    }
    return std::ranges::count(containers, key.substr(0, firstDot)) > 0;
}

Cause nestingAmong(const Sides& sides)
{
    const auto named = std::ranges::find_if(sides.containers, training_names::isWeightsEntry);
    const bool isNamed = named != sides.containers.end();
    Cause cause = nestingIn(isNamed ? std::string_view(*named) : training_names::usualWeightsEntry);
    if (!isNamed) {
        const std::vector<std::string>& entries = sides.checkpoint ? sides.checkpoint->sections : sides.containers;
        cause.remedy = fmt::format("Load the entry that holds this model's weights. The file has {}.",
                                   listSome(entries.empty() ? sides.containers : entries));
    } else if (!sides.checkpoint) {
        cause.remedy += " Open the file here to do that.";
    }
    return cause;
}

/// Takes the computed buffers out of `keys`. Those of a layer or a module that is itself among the keys stay with it.
std::vector<std::string> takeLoneBuffers(std::vector<std::string>& keys)
{
    std::unordered_set<std::string> owners;
    for (const std::string& key : keys) {
        if (!roles::isComputedBuffer(key)) {
            owners.emplace(parentKey(key));
            owners.emplace(roles::layerOf(key));
        }
    }
    owners.erase("");

    const auto hasOwner = [&](const std::string& key) {
        return owners.contains(std::string(parentKey(key))) || owners.contains(std::string(roles::layerOf(key)));
    };
    return takeIf(keys, [&](const std::string& key) { return roles::isComputedBuffer(key) && !hasOwner(key); });
}

/// As after diffusers' fuse_qkv_projections, which keeps the parts.
bool hasPartsBeside(const std::string& fused, const Sides& sides)
{
    if (!roles::isWeight(fused) && !roles::isBias(fused)) {
        return false;
    }
    const roles::FusionRole whole = roles::fusionRoles(fused).front();
    const std::string owner = sides.scope + std::string(parentKey(parentKey(fused)));
    std::set<std::size_t> parts;
    for (const TensorPtr& tensor : sides.checkpoint->under(owner)) {
        for (const roles::FusionRole& role : roles::fusionRoles(tensor->name)) {
            if (role.part && role.family == whole.family && parentKey(parentKey(tensor->name)) == owner) {
                parts.insert(*role.part);
            }
        }
    }
    return parts.size() == whole.parts;
}

/// Some loaders stop at the keys that they refuse, and do not come to the parts that they miss.
void findRefusedFusion(Leftovers& left)
{
    const auto isFusedInFile = [&](const std::string& key) {
        const std::vector<roles::FusionRole> found = roles::fusionRoles(key);
        return !found.empty() && !found.front().part && left.sides.checkpoint->find(left.sides.scope + key);
    };
    const bool mayMissParts = left.log.missing.extent != LoggedKeys::Extent::Whole;
    if (!left.sides.checkpoint || !mayMissParts || left.extra.empty() ||
        !std::ranges::all_of(left.extra, isFusedInFile)) {
        return;
    }
    const std::string_view family = roles::fusionRoles(left.extra.front()).front().family;
    Cause cause{.id = cause_ids::fused,
                .message = fmt::format("The file has {} in one tensor, and the model has no place for that.", family),
                .remedy = "No rename helps: the data has to be split.",
                .furtherStep = "split"};
    if (std::ranges::all_of(left.extra, [&](const std::string& key) { return hasPartsBeside(key, left.sides); })) {
        cause = {.id = cause_ids::fused,
                 .message = fmt::format("The file has {} both apart and in one tensor, and the model takes them apart.",
                                        family),
                 .remedy = "The fused tensors are spare, unless the model was trained while it was fused.",
                 .fixes = {suggestDropping(left, left.extra, "Drop the fused tensors", "The parts stay.")}};
    }
    accountForAllNames(left, std::move(cause));
}

} // namespace

void accountForAllNames(Leftovers& left, Cause cause)
{
    addEvidence(cause, "unexpected", left.extra);
    addEvidence(cause, "missing", left.absent);
    left.extra.clear();
    left.absent.clear();
    left.causes.push_back(std::move(cause));
}

Suggestion suggestDroppingStored(std::span<const std::string> names, std::string_view noun, std::string reason)
{
    return {.kind = Suggestion::Kind::Leftover,
            .title = "Drop " + countOf(names.size(), noun),
            .reason = std::move(reason),
            .steps = {dropStep(foldKeys(viewsOf(names)))}};
}

Suggestion suggestDropping(const Leftovers& left, std::span<const std::string> keys, std::string title,
                           std::string reason)
{
    std::vector<std::string> patterns = foldKeys(viewsOf(keys));
    for (std::string& pattern : patterns) {
        pattern.insert(0, Pattern::escape(left.sides.scope));
    }
    return {.kind = Suggestion::Kind::Leftover,
            .title = std::move(title),
            .reason = std::move(reason),
            .evidence = patterns,
            .steps = {dropStep(patterns, true)}};
}

bool isRoutineReport(const LoaderLog& log, std::span<const Cause> causes)
{
    const auto isRoutine = [](const Cause& cause) {
        return cause.id == cause_ids::differentHead || cause.id == cause_ids::tied ||
               cause.id == cause_ids::staleBuffers;
    };
    return onlyWarnsOfKeys(log.loader) && log.mismatches.empty() && std::ranges::all_of(causes, isRoutine);
}

Cause nestingIn(std::string_view entry)
{
    return {.id = cause_ids::nested,
            .message = "The loader got a whole training checkpoint, and the weights lie in a dictionary inside it.",
            .remedy = fmt::format("Load checkpoint[\"{}\"], or save that dictionary as a file of its own.", entry)};
}

void findNesting(Leftovers& left)
{
    const std::vector<std::string>& containers = left.sides.containers;
    const bool hasAveragedCopy = std::ranges::any_of(left.extra, training_names::isInAveragedCopy);
    if (containers.empty() && !hasAveragedCopy) {
        return;
    }
    // If no tensor has found its place, any of them may be the model's.
    const bool isAnyPlaced = left.extra.size() < left.sides.stored.size();
    if (!isAnyPlaced) {
        findCopiesOfModel(left);
        if (!left.causes.empty()) {
            return;
        }
    }
    const auto others = takeIf(left.extra, [&](const std::string& key) {
        // A key that a renaming took out of the dictionary was inside the model.
        const bool wasRenamed = left.sides.checkpoint && !left.sides.checkpoint->find(left.sides.scope + key);
        const bool wasInModel = wasRenamed && !containers.empty() && !contains(key, ".");
        return !wasInModel && isBesideModel(key, containers);
    });

    Cause cause{.id = cause_ids::nested};
    if (containers.empty()) {
        cause.message =
            "The file holds a second, averaged (EMA) copy of the weights, which the model has no place for.";
        cause.remedy = "The plain weights were loaded, so this does no harm. To use the averaged ones, which often do "
                       "better, drop the plain ones and give the copy their names.";
        addEvidence(cause, "unexpected", others);
    } else {
        cause = nestingAmong(left.sides);
        addEvidence(cause, "unexpected", containers);
        const auto mayBeInside = [&](const std::string& key) {
            const auto holdsIt = [&](const std::string& entry) {
                return left.sides.checkpoint->find(entry + "." + key);
            };
            return !left.sides.checkpoint || std::ranges::any_of(containers, holdsIt);
        };
        std::erase_if(left.absent, mayBeInside);
    }

    if (left.sides.checkpoint && isAnyPlaced && !others.empty()) {
        const std::string title = fmt::format("Leave out the other {}", countOf(others.size(), "tensor"));
        const std::string reason = "The model takes one set of weights. Keep the original if you may resume training.";
        cause.fixes.push_back(suggestDropping(left, others, title, reason));
    }
    left.causes.push_back(std::move(cause));
}

void findFusions(Leftovers& left)
{
    if (left.absent.empty()) {
        findRefusedFusion(left);
        return;
    }
    // A loader that does not list refused keys leaves them undecided.
    std::vector<std::string> stored = left.extra;
    for (const StoredKey& key : left.sides.stored) {
        if (key.fate == StoredKey::Fate::Undecided) {
            stored.push_back(key.name);
        }
    }

    const FusionDifferences fusions(viewsOf(stored), viewsOf(left.absent));
    const auto differsInFile = [&](const std::string& key) { return !fusions.familyOfStored(key).empty(); };
    const auto differsInModel = [&](const std::string& key) { return !fusions.familyOfWanted(key).empty(); };
    const std::vector<std::string> absent = takeIf(left.absent, differsInModel);
    std::erase_if(left.extra, differsInFile);
    if (absent.empty()) {
        return;
    }
    const std::vector<std::string> inFile = takeIf(stored, differsInFile);

    const std::string_view family = fusions.familyOfWanted(absent.front());
    Cause cause{.id = cause_ids::fused};
    if (fusions.isFusedInFile(family)) {
        cause.message = fmt::format("The file has {} in one tensor, and the model has them apart.", family);
        cause.remedy = "No rename helps: the data has to be split.";
    } else {
        cause.message = fmt::format("The file has {} apart, and the model has them in one tensor.", family);
        cause.remedy = "No rename helps: the data has to be joined.";
    }
    if (std::ranges::any_of(inFile, roles::mayBeInterleaved) || std::ranges::any_of(absent, roles::mayBeInterleaved)) {
        cause.remedy += " Some models that use this name interleave the parts, which no shape shows, so look up the "
                        "order in the model's code.";
    }
    addEvidence(cause, "in the file", inFile);
    addEvidence(cause, "missing", absent);
    left.causes.push_back(std::move(cause));
}

void findStaleBuffers(Leftovers& left)
{
    const std::vector<std::string> extra = takeLoneBuffers(left.extra);
    const std::vector<std::string> absent = takeLoneBuffers(left.absent);
    if (extra.empty() && absent.empty()) {
        return;
    }

    Cause cause{.id = cause_ids::staleBuffers};
    if (extra.empty()) {
        cause.message = "The model has buffers that the file lacks. They are computed, and hold nothing learned.";
    } else {
        cause.message =
            "The file has buffers that this version of the model computes for itself. They hold nothing learned.";
        const std::string title = "Drop " + countOf(extra.size(), "buffer");
        cause.fixes.push_back(suggestDropping(left, extra, title, "The model computes them again."));
    }
    if (absent.empty()) {
        cause.remedy = "Drop them, or load with strict=False.";
    } else {
        cause.remedy = "Load with strict=False. The model keeps the values that it computed.";
    }
    addEvidence(cause, "unexpected", extra);
    addEvidence(cause, "missing", absent);
    left.causes.push_back(std::move(cause));
}

} // namespace shardwright::logs
