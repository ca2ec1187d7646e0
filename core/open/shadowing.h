#pragma once

#include "core/open/candidates.h"

namespace shardwright {

/// Adds a finding if the opened file hides other weights from loaders, or lies beside the shards of another save.
void checkShadowing(Checkpoint& checkpoint, const FolderListing& listing, std::span<const Candidate> candidates);

} // namespace shardwright
