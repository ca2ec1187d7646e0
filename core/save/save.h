#pragma once

#include "shardwright/base/monitor.h"
#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

struct SaveOptions {
    /// A folder, or one file if it ends in ".safetensors".
    Path target;
    /// Without it, tensors stay in their shards.
    MaybeSize maxShardBytes;
    /// Lets the save replace the checkpoint that is at the target. Other files there are kept.
    bool replace = false;
};

/// One file to write: `head`, then the bytes of `tensors`; or else a copy of `source`.
struct PlannedFile {
    /// Relative to the target folder. For a single file, its name.
    std::string name;
    std::string head;
    std::vector<TensorPtr> tensors;
    SourcePtr source;
    std::uint64_t bytes = 0;
    /// A shard or an index.
    bool isWeights = false;
};

/// Everything about a save that is known before a byte is written.
struct SavePlan {
    Path target;
    bool isSingleFile = false;
    bool targetExists = false;
    std::vector<PlannedFile> files;
    /// The files in the target folder that the save replaces or removes.
    std::vector<std::string> replaced;
    std::uint64_t bytes = 0;
    MaybeSize freeBytes;
    /// What the result will not have.
    std::vector<std::string> notes;
};

/// The checkpoint as a save would store it. Needs no weights and touches no disk. `options.target` may be empty.
CheckpointPtr checkpointAsSaved(const Checkpoint& checkpoint, const SaveOptions& options);

/// Throws if the save cannot work: absent or damaged data, a target that exists or overlaps the source, a full disk.
SavePlan planSave(const Checkpoint& checkpoint, const SaveOptions& options);

/// Writes beside the target, syncs, then publishes by renaming. If it throws, the target is as it was.
void save(const SavePlan& plan, const Monitor& monitor = {});

/// A place beside the source that does not exist yet.
Path suggestTarget(const Checkpoint& checkpoint);

/// Writes a small file of ours, such as a recipe, all or nothing. Refuses to replace a checkpoint's file.
void saveTextFile(const Path& path, std::string text);

} // namespace shardwright
