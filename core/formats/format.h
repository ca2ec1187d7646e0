#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// What one weights file holds. The opener fills in each tensor's shard and each finding's file.
struct FileContents {
    std::vector<Tensor> tensors;
    std::vector<MetadataEntry> metadata;
    std::vector<Tie> ties;
    std::vector<std::string> sections;
    std::vector<Finding> findings;
};

/// A container that holds a checkpoint, or one shard of it, in one file.
struct Format {
    std::string_view id;
    std::string_view title;
    /// For file dialogs and for finding candidates in a folder. Only the content decides what a file is.
    std::vector<std::string_view> extensions;
    /// Looks at the first `probeBytes` of a file.
    bool (*probe)(std::string_view head) = nullptr;
    /// Reads headers only. Reports what it can as findings; throws if it can make nothing of the file.
    FileContents (*read)(const SourcePtr& source) = nullptr;
};

inline constexpr std::size_t probeBytes = 4096;

std::span<const Format> formats();

/// How to call `Checkpoint::format` in front of a user.
std::string_view formatTitle(std::string_view id);

} // namespace shardwright
