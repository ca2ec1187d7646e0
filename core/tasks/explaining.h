#pragma once

#include "shardwright/analysis/explain.h"
#include "shardwright/base/monitor.h"
#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// As `openCheckpoint`, but what cannot be opened gives a checkpoint without tensors, whose one finding says why.
/// Throws only if there is nothing at the path, or if it cannot be reached.
CheckpointPtr openEvenIfBroken(const Path& path, const Monitor& monitor = {});

/// The titles of the fixes that the answer's recipe leaves for the user to choose.
std::vector<std::string> fixesLeftToChoose(const Explanation& answer);

} // namespace shardwright
