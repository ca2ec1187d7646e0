#pragma once

#include "shardwright/base/monitor.h"
#include "shardwright/formats/format.h"
#include "shardwright/formats/index/shard_index.h"

/// Joins weights files into one checkpoint, with its tensors sorted.
namespace shardwright {

const Format* findFormat(std::string_view head);

Checkpoint readShards(const Path& folder, const std::vector<std::string>& files, const Monitor& monitor);

/// A single file, or all the shards that are numbered like `file`.
Checkpoint readUnindexed(const Path& folder, const std::string& file, const Monitor& monitor);

/// The shards are the truth. The index stands in for those that cannot be read, and is reported where it is wrong.
Checkpoint readIndexedShards(const Path& folder, const std::string& indexFile, ShardIndex index,
                             const Monitor& monitor);

/// Calls `readIndex`. If the index is unreadable but its shards lie beside it, opens those and reports the index.
Checkpoint readIndexOrItsShards(const Path& folder, const std::string& indexFile,
                                const std::function<Checkpoint()>& readIndex, const Monitor& monitor);

} // namespace shardwright
