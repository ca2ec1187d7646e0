#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// What a checkpoint is among the files that people keep, and where it goes.
struct FileKind {
    enum class Group : std::uint8_t {
        Unknown,
        Whole,
        Component, ///< One part of a pipeline, or a projector.
        Adapter,
        TrainingState,
        Piece, ///< One rank, one shard, or an optimizer's state.
        PickledModule,
        Script,
    };

    Group group = Group::Unknown;
    /// A short name, such as "diffusion model".
    std::string_view name;
    /// It follows "This is".
    std::string_view what;
    /// A sentence. It may be empty.
    std::string_view where;
    /// Its loader wants the inner dictionaries as they are.
    bool isLoadedWithSections = false;
};

/// It goes by names and metadata, and is `Unknown` where those have no clear sign.
FileKind fileKindOf(const Checkpoint& checkpoint);

/// What comes before the names of the VAE or the diffusion model in the checkpoint, with its last dot. Nothing if it
/// has no such part, or several.
std::optional<std::string> prefixOfPart(const Checkpoint& checkpoint, std::string_view kindName);

/// The family of Stable Diffusion whose text encoders give vectors of this width. Empty if there is none.
std::string_view diffusionFamilyOf(std::uint64_t textWidth);

} // namespace shardwright
