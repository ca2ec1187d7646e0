#pragma once

#include "shardwright/checkpoint/checkpoint.h"

#include <map>

namespace shardwright::quant {

/// What the configs and the metadata of one model say about its quantization, for what headers leave open.
struct Settings {
    struct Mlx {
        unsigned bits = 0;
        std::uint64_t group = 0;
        std::string mode;
    };

    /// The weights of one of compressed-tensors' config groups.
    struct CompressedGroup {
        unsigned bits = 0;
        bool isFloat = false;
        bool isSymmetric = true;
        /// The rows and columns that share a scale. Empty for a scale that a whole row or tensor has.
        Shape block;
    };

    /// `prefix` is that of a pipeline's component, such as "unet/". Otherwise it is empty.
    Settings(const Checkpoint& checkpoint, const std::string& prefix);

    /// The config's `quant_method`, or "mlx" or "mlc". Empty if nothing is declared.
    std::string method;
    /// Set if a setting changes what the stored numbers mean, in a way that no decoder follows.
    std::string whyUndecoded;
    /// Set if there are settings that are not known at all.
    std::string assumption;

    /// Zero if they are not declared, or may differ from module to module.
    unsigned bits = 0;
    std::uint64_t group = 0;
    /// Nothing if no config names the format.
    std::optional<bool> isGptqV2;
    bool hasActOrder = false;
    /// The rows and columns of an FP8 weight that share a scale. Empty if they are not declared.
    Shape block;
    std::vector<CompressedGroup> compressedGroups;

    Mlx mlx;
    std::map<std::string, Mlx, std::less<>> mlxOverrides;
    /// The module's own entry, or else the model's settings.
    const Mlx& mlxOf(std::string_view module) const;

    /// MLC's name for the scheme, and the widths that its model's weights can have.
    std::string mlcScheme;
    std::vector<std::uint64_t> mlcWidths;

    /// For each module that ComfyUI's metadata lists, its description as JSON.
    std::map<std::string, std::string, std::less<>> comfyLayers;
};

} // namespace shardwright::quant
