#pragma once

#include "shardwright/formats/format.h"

namespace shardwright::safetensors {

bool probe(std::string_view head);
FileContents read(const SourcePtr& source);

/// A file before any of it is written: the header, and then these tensors with no gaps.
struct Layout {
    std::string header;
    std::vector<TensorPtr> tensors;
};

/// Every tensor needs a dtype and a shape. Throws for what the format cannot hold.
Layout layOut(std::vector<TensorPtr> tensors, std::span<const MetadataEntry> metadata);

} // namespace shardwright::safetensors
