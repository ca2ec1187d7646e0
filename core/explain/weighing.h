#pragma once

#include "shardwright/analysis/explain.h"

namespace shardwright::logs {

/// Puts the causes from the log's keys, from its other messages and from the checkpoint's findings into one order.
/// `checkpoint` may be null.
Explanation weighEvidence(Explanation ofKeys, const Checkpoint* checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
