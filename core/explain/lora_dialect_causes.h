#pragma once

#include "shardwright/analysis/explain.h"

namespace shardwright::logs {

/// For a LoRA whose names are not in its loader's dialect. Renaming such a file by the log alone would leave it
/// unread, or make it load at another strength. `checkpoint` may be null.
std::optional<Cause> findOtherDialect(const LoaderLog& log, const Checkpoint* checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
