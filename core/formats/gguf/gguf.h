#pragma once

#include "core/formats/container.h"
#include "shardwright/formats/format.h"

namespace shardwright::gguf {

inline constexpr std::string_view magic = "GGUF";

const Container& container();

bool probe(std::string_view head);

struct Part {
    FileContents contents;
    /// The offsets at which its last tensor ends, and the padding after that. Both are the file's size if it is cut off
    /// or has tensors of unknown sizes.
    std::uint64_t end = 0;
    std::uint64_t paddedEnd = 0;
};
/// Reads the header that starts at this offset of the file.
Part readPartAt(const SourcePtr& source, std::uint64_t start);

/// An entry as the header holds it. Throws if its value is not of its type. One without a type is a string.
std::string encodeEntry(const MetadataEntry& entry);

/// Throws for a name, a rank or a dtype that ggml does not take.
FileLayout layOut(std::vector<TensorPtr> tensors, std::span<const MetadataEntry> metadata);

} // namespace shardwright::gguf
