#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shardwright {

/// The name of a weights file or an index, taken apart by Hugging Face's conventions:
/// `model.fp16-00001-of-00003.safetensors`, `model.safetensors.index.fp16.json`.
struct WeightsName {
    std::string stem;
    std::string variant;
    std::string extension;
    bool isIndex = false;
    /// Both zero unless it is a numbered shard.
    std::uint32_t shard = 0;
    std::uint32_t shardCount = 0;
    std::uint32_t digits = 5;

    /// Nothing if no weights go by such a name.
    static std::optional<WeightsName> parse(std::string_view file);

    /// Whether loaders look for this stem in a model's folder.
    bool isStandard() const;
    /// The same for a single file, its shards and their index.
    std::string family() const;
    std::string shardFile(std::uint32_t number) const;
};

/// Optimizer and scheduler state and the like, which trainers save with the extensions of weights.
bool isTrainingState(std::string_view file);

/// One rank's file of a DeepSpeed checkpoint.
bool isZeroState(std::string_view file);

/// By its name, a model in a format that is exported to rather than edited: ONNX, HDF5, TensorFlow Lite.
bool isExportedModel(std::string_view file);

} // namespace shardwright
