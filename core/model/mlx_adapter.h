#pragma once

#include "shardwright/checkpoint/checkpoint.h"

#include <set>

/// mlx-lm's dialect of adapters. Its factors are the transposes of PEFT's, and its config has the same file's name.
namespace shardwright::mlx_adapter {

inline constexpr std::string_view title = "MLX";
inline constexpr std::string_view fileStem = "adapters";

/// The last segments of a module's keys.
inline constexpr std::string_view downSegment = "lora_a";
inline constexpr std::string_view upSegment = "lora_b";
inline constexpr std::string_view magnitudeSegment = "m";

/// Fields of the config. The scale multiplies the product of the factors as it is, whatever their rank.
inline constexpr const char* rankKey = "lora_parameters.rank";
inline constexpr const char* scaleKey = "lora_parameters.scale";
/// How many of the model's last layers get an adapter. All of them do if it is not positive.
inline constexpr const char* layersKey = "num_layers";

/// Whether the checkpoint is one, by the names of its tensors.
bool isOne(const Checkpoint& checkpoint);

/// Nothing unless the tensor is a first factor whose shape is known.
std::optional<std::uint64_t> rankOf(const Tensor& tensor);

struct Settings {
    std::uint64_t rank = 0;
    double scale = 0;
    /// Their names inside a layer.
    std::set<std::string> modules;
};

/// It adapts every layer. One that the weights leave out stays as it is, since its second factor starts as zeros.
Config makeConfig(const Settings& settings);

} // namespace shardwright::mlx_adapter
