#pragma once

#include "core/explain/causes.h"

#include <unordered_set>

namespace shardwright::logs {

/// What a set of rename rules mends, and the causes of what it leaves.
struct Judgement {
    /// The old and the new name of each key that the rules give a place in the model.
    std::vector<std::pair<std::string, std::string>> renames;
    std::vector<Cause> causes;

    bool blamesArchitecture() const;

    /// Whether the renames take PEFT's wrapping off the weights, while the adapter beside them has no place.
    bool leavesUnmergedAdapter() const;
};

/// Applies the rules to the stored keys, and then looks for the causes of all that still does not fit.
Judgement judge(const LoaderLog& log, const Sides& sides, std::span<const InferredRule> rules);

/// transformers misses every name of a tie, and fills them all once it has the one that the others follow.
bool followsSuppliedWeight(const std::string& name, const std::unordered_set<std::string>& supplied,
                           const Leftovers& left);

/// Tries each search for a cause in turn, until all the keys are accounted for.
std::vector<Cause> causesOf(Leftovers left);

} // namespace shardwright::logs
