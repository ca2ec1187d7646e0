#pragma once

#include "shardwright/analysis/explain.h"

namespace shardwright::logs {

/// A loader that stops at the first key that it refuses seems to have built another model. The whole checkpoint often
/// shows a plainer reason. Nothing if it does not.
std::optional<Cause> causeBehindOtherArchitecture(const LoaderLog& log, const Checkpoint& checkpoint);

/// Leaves the evidence as it is.
void settleAsMetaLayout(Cause& cause);

Suggestion suggestRemovingPrefix(const std::string& prefix, std::string reason);

/// Renames the parts of a vision model to what they were before transformers 4.52. Nothing if no rule is known.
std::optional<Suggestion> suggestOlderNames(const Checkpoint& checkpoint);

} // namespace shardwright::logs
