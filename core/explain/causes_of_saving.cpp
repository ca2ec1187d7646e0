#include "core/explain/causes.h"
#include "core/explain/log_messages.h"
#include "core/model/key_roles.h"
#include "core/model/key_signs.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace shardwright::logs {
namespace {

/// What a tensor does in its layer, whatever path leads to it: an alias has the same role.
std::string roleInLayer(std::string_view key)
{
    constexpr std::size_t moduleAndEnding = 2;
    const std::string kind = roles::kindOf(key);
    const auto segments = splitSegments(kind);
    return joinSegments(std::span(segments).last(std::min(moduleAndEnding, segments.size())));
}

/// What the sets of shared names hold, taken together.
struct SharedKeys {
    std::vector<std::string> all;
    /// The numbers of the body's layers that they lie in.
    std::set<std::uint64_t> layers;
    /// Some set has tensors that do different things in their layers, which no tie would join.
    bool mixesRoles = false;
};

SharedKeys surveySharedKeys(const LoaderLog& log)
{
    SharedKeys shared;
    for (const std::vector<std::string>& set : log.shared) {
        std::set<std::string> rolesInSet;
        for (const std::string& key : set) {
            shared.all.push_back(key);
            const std::optional<std::uint64_t> layer = roles::layerNumber(key);
            if (layer && !roles::isTaskHead(key) && !roles::hasRowPerToken(key)) {
                shared.layers.insert(*layer);
                rolesInSet.insert(roleInLayer(key));
            }
        }
        if (rolesInSet.size() > 1) {
            shared.mixesRoles = true;
        }
    }
    return shared;
}

/// Offloaded tensors have no data in memory, so they look shared to a save.
bool wereOffloaded(const LoaderLog& log, const SharedKeys& shared)
{
    if (!shared.mixesRoles) {
        return false;
    }
    if (!log.sharedWereRemoved) {
        return true;
    }
    // Removed names come as one flat set, which mixes roles in any case. A true alias of the layers then shows by
    // starting at the first layer, and by leaving out the final norm.
    const bool startsAtFirstLayer = *shared.layers.begin() == 0;
    return !startsAtFirstLayer || std::ranges::any_of(shared.all, key_signs::isFinalNorm);
}

Cause offloadingCause(const LoaderLog& log, const SharedKeys& shared)
{
    Cause cause{.id = cause_ids::offloaded, .furtherStep = "quantize"};
    cause.message = fmt::format("These are no ties. Layers {} to {} were offloaded, so their tensors have no data in "
                                "memory, and the save took those of one size for shared.",
                                *shared.layers.begin(), *shared.layers.rbegin());
    if (log.sharedWereRemoved) {
        cause.remedy = "The saved file lacks them: keep the original. ";
    }
    cause.remedy += "Do not untie them or pass safe_serialization=False: that saves tensors with no data. Save again "
                    "with the whole model in memory, or work on the original folder from disk: Shardwright quantizes "
                    "it in little memory, whatever its size.";
    return cause;
}

Cause trueTieCause(const LoaderLog& log)
{
    Cause cause{.id = cause_ids::tied};
    if (log.sharedWereRemoved) {
        cause.message = "Tied tensors were saved under one name only, which loses nothing.";
        cause.remedy = "Nothing is needed if the loader ties them again. If it does not, store a copy under each name.";
    } else {
        cause.message = fmt::format("{} are one tensor, and safetensors stores a tensor under one name only.",
                                    listSome(log.shared.front()));
        cause.remedy = "Save with save_pretrained or safetensors' save_model, which keep one name.";
        if (log.loader.name == transformersLoaderName) {
            cause.remedy = "The class does not declare that tie. List the names in its _tied_weights_keys, or give "
                           "each its own copy with clone().";
        }
        cause.remedy += " Or save with torch.save, open that file here, and save it as safetensors. For a plain module "
                        "in transformers 4's Trainer, set save_safetensors=False.";
    }
    return cause;
}

} // namespace

std::vector<Cause> explainSharing(const LoaderLog& log)
{
    const SharedKeys shared = surveySharedKeys(log);
    if (shared.all.empty()) {
        return {};
    }

    Cause cause;
    if (wereOffloaded(log, shared)) {
        cause = offloadingCause(log, shared);
    } else {
        cause = trueTieCause(log);
    }
    addEvidence(cause, "shared", shared.all);
    return {cause};
}

} // namespace shardwright::logs
