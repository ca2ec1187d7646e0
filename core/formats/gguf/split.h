#pragma once

#include "shardwright/formats/format.h"

/// Each part of a split model is a whole GGUF file, whose metadata says which part it is.
namespace shardwright::gguf {

inline constexpr const char* partNumberKey = "split.no";
inline constexpr const char* partCountKey = "split.count";
inline constexpr const char* allTensorsKey = "split.tensors.count";

/// The id of the finding for a file that holds all the parts.
inline constexpr const char* joinedParts = "joined-parts";

/// 0 or 1 for a model that is not split.
std::uint64_t declaredParts(std::span<const MetadataEntry> metadata);

/// Reads a file, and with it the parts that `cat` has put after the first.
FileContents read(const SourcePtr& source);

/// Reports a part whose name does not lead to the others, and parts that do not add up to the model.
void checkParts(Checkpoint& checkpoint);

} // namespace shardwright::gguf
