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

/// The names of the kinds that other code asks for.
namespace kind_names {
constexpr std::string_view denoiser = "diffusion model";
constexpr std::string_view textEncoder = "text encoder";
constexpr std::string_view ipAdapter = "IP-Adapter";
constexpr std::string_view projector = "projector";
constexpr std::string_view allRanks = "ranks";
constexpr std::string_view oneShard = "shard";
} // namespace kind_names

/// It goes by names and metadata, and is `Unknown` where those have no clear sign.
FileKind fileKindOf(const Checkpoint& checkpoint);

/// What comes before the names of the VAE or the diffusion model in the checkpoint, with its last dot. Nothing if it
/// has no such part, or several.
std::optional<std::string> prefixOfPart(const Checkpoint& checkpoint, std::string_view kindName);

/// The family of Stable Diffusion whose text encoders give vectors of this width. Empty if there is none.
std::string_view diffusionFamilyOf(std::uint64_t textWidth);

} // namespace shardwright
