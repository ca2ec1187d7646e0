#pragma once

#include "shardwright/save/save.h"

namespace shardwright {

/// A checkpoint whose shards, ties and metadata are those of the files to write.
struct Arrangement {
    /// One loadable model: the whole checkpoint, or a component of a pipeline.
    struct Part {
        std::string prefix;    ///< "unet/", or empty. Files start with it, and stored names lose it.
        std::string indexFile; ///< Empty for one shard.
        std::vector<std::uint32_t> shards;
    };

    Checkpoint checkpoint;
    std::vector<Part> parts;
    std::vector<std::string> notes;
};

bool isSingleFileTarget(const Path& target);

Arrangement arrange(const Checkpoint& checkpoint, const SaveOptions& options);

} // namespace shardwright
