#pragma once

#include "shardwright/formats/format.h"

/// What `torch.save` and `torch.jit.save` write.
namespace shardwright::torch {

bool probe(std::string_view head);
FileContents read(const SourcePtr& source);

/// The zip layout, also as a part of a larger file.
FileContents readArchive(const ByteRange& archive);

/// A folder that torch.distributed.checkpoint wrote. The result's tensors are not sorted.
Checkpoint readDistributed(const Path& metadataFile);

} // namespace shardwright::torch
