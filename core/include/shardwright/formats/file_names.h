#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
    /// The name without shard numbers, which a single file, its shards and their index have in common.
    std::string family() const;
    std::string shardFile(std::uint32_t number) const;
    /// The name of the index of its shards.
    std::string indexFile() const;
    /// Whether a loader that looks for one of the two in a folder would also take the other.
    bool isRivalOf(const WeightsName& other) const;
};

/// Also takes both parts off a name that ends in ".pth.tar".
std::string withoutExtension(std::string_view file);

/// Optimizer and scheduler state and the like, which trainers save with the extensions of weights.
bool isTrainingState(std::string_view file);

/// The name of a file or a folder that one of several training processes may have written for itself.
struct RankName {
    /// The name with a star for the number. It is the same for all ranks of one save.
    std::string series;
    /// From 0.
    std::uint64_t number = 0;
    /// How many there are, if the name says so. Otherwise 0.
    std::uint64_t count = 0;
    /// False where the number may mean something else, as a LoRA's rank does in "style_rank16.safetensors".
    bool isCertain = false;

    /// One for each number in the name that may count ranks, as both do in "dp_rank_00_tp_rank_01.pt".
    static std::vector<RankName> readingsOf(std::string_view name);
};

/// By PEFT's or mlx-lm's name for them.
bool isAdapterWeights(std::string_view file);
/// An adapter's weights or its config.
bool isAdapterFile(std::string_view file);

bool isTokenizerFile(std::string_view file);

/// A file in which some tools keep what others put into config.json's quantization_config.
bool isQuantizationConfig(std::string_view file);

/// What describes a distributed checkpoint: ".metadata", or one "__0.metadata" for each rank.
bool isDistributedMetadata(std::string_view file);

/// One rank's file of a DeepSpeed checkpoint.
bool isZeroState(std::string_view file);

/// By its name, a model in a format that is exported to rather than edited: ONNX, HDF5, TensorFlow Lite.
bool isExportedModel(std::string_view file);

} // namespace shardwright
