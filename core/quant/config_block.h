#pragma once

#include "core/quant/family.h"

/// The objects in a config that say how a model is quantized.
namespace shardwright::quant {

/// Where transformers and vLLM look.
inline constexpr const char* usualBlock = "quantization_config";
/// Where MLX looks.
inline constexpr const char* mlxBlock = "quantization";

/// The block at this key of config.json. An empty object if there is none.
OrderedJson readBlock(const Draft& draft, std::string_view key);
void writeBlock(Draft& draft, std::string_view key, const OrderedJson& block);

/// The usual block as far as earlier weights need it. One without any quantized weight is stale, and starts anew.
OrderedJson blockToExtend(const Draft& draft, const Declaration& declaration);
/// Writes the usual block, and notes that.
void declareBlock(Draft& draft, const Declaration& declaration, const OrderedJson& block);

/// Tells the loader that these modules are plain again, while others stay quantized.
void declareSomePlain(Draft& draft, const std::vector<std::string>& modules);
/// Removes every block, and each family's other marks.
void declareAllPlain(Draft& draft, DType dtype);

/// The config's lists and objects that hold names of modules.
std::vector<std::string> keysThatNameModules(const Config& config);

/// Other tools keep a word or a flag under the key of MLX's block.
bool declaresMlx(const Config& config);

/// A scale for quantizing the attention cache, which belongs to no weight.
bool isCacheScale(std::string_view name);
/// A cache's scale, or the marker that sends ComfyUI looking for scales.
bool hasNoPlaceInPlainModel(std::string_view name);

/// Whether the weight's values would be lost without this part of it. Parts that only describe activations are not
/// needed, and nor is an order of columns that is not used.
bool isNeededPart(const QuantizedWeight& weight, const Tensor& part);

} // namespace shardwright::quant
