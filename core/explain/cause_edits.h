#pragma once

#include "core/explain/log_sides.h"

namespace shardwright::logs {

/// Adds the causes of what the answer's renaming leaves open, each with the edits that would mend it.
void addCausesAfterRenaming(Explanation& answer, std::vector<Cause> causes, const Sides& sides, const Monitor& monitor);

} // namespace shardwright::logs
