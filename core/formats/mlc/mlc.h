#pragma once

#include "shardwright/checkpoint/checkpoint.h"

/// MLC LLM's and TVM's weight caches: a JSON manifest, and shards that are nothing but bytes.
namespace shardwright::mlc {

bool isManifest(std::string_view text);

/// Reads decoded text, and looks for the shards beside `path`. The result's tensors are not sorted.
Checkpoint readCache(const std::string& text, const Path& path);

} // namespace shardwright::mlc
