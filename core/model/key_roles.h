#pragma once

#include "shardwright/checkpoint/shape.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// What a key's words say about the tensor behind it. These are conventions, so every answer is a guess.
namespace shardwright::roles {

/// The key with 0 for each index, so that it is the same in all layers.
std::string kindOf(std::string_view key);

/// The key up to and including its first index. Empty if it has none.
std::string_view layerOf(std::string_view key);

/// The first index in the key.
std::optional<std::uint64_t> layerNumber(std::string_view key);

/// The last segments of the keys of a module's two usual parameters.
inline constexpr const char* weightEnding = "weight";
inline constexpr const char* biasEnding = "bias";

bool isWeight(std::string_view key);
bool isBias(std::string_view key);
std::string weightOf(std::string_view module);
std::string biasOf(std::string_view module);

/// Whether training code keeps a model's weights in an inner dictionary of this name.
bool isSectionOfWeights(std::string_view name);

/// The weight that picks the experts.
bool isRouter(std::string_view key);
bool isInExpert(std::string_view key);
/// The expert that every token goes through.
bool isInSharedExpert(std::string_view key);

/// A table with a row for each token or position.
bool isEmbeddingTable(std::string_view key);
bool isInLanguageHead(std::string_view key);
bool isVisionOrAudio(std::string_view key);

bool isValueProjection(std::string_view key);
bool isAttentionOutput(std::string_view key);
bool isDownProjection(std::string_view key);
/// One of the two low-rank halves of a projection in latent attention.
bool isLatentProjection(std::string_view key);

bool isAdapterPart(std::string_view key);

/// As `isAdapterPart`, and also kohya's `.alpha`, which is a part of an adapter only if others lie beside it.
bool belongsToAdapter(std::string_view key);

/// The module whose weight the key helps to store in quantized form. Empty if it does not.
std::string_view quantizedModule(std::string_view key);

/// A tensor that the model computes by itself, such as a mask or a table of frequencies.
bool isComputedBuffer(std::string_view key);

/// The `weight` of a module that computes the loss.
bool isWeightOfLoss(std::string_view key);

/// A layer after the body that is made for one task.
bool isTaskHead(std::string_view key);

/// A token embedding or a language model's head, which have a row for each token.
bool hasRowPerToken(std::string_view key);

/// A weight that only training uses, such as the vector that stands for masked input.
bool isOnlyForTraining(std::string_view key);
bool isInPooler(std::string_view key);
/// A weight that only a layer for predicting further tokens has. DeepSeek and GLM number it after their last layer.
bool marksExtraTokenPredictor(std::string_view key);

/// Which of a weight's outputs a decoder keeps for each token.
enum class CachedPart : std::uint8_t { None, AllOutputs, AllButQueries };
CachedPart cachedPartOf(std::string_view key);

/// Where a tensor stands in a group that some code fuses into one.
struct FusionRole {
    /// As in "q, k and v".
    std::string_view family;
    std::size_t parts = 0;
    /// Its place among the parts. Empty for the fused tensor.
    std::optional<std::size_t> part;
    /// The segment that names it.
    std::string_view word;
    /// What follows the segment: "weight" also for `in_proj_weight`.
    std::string_view ending;
};

/// A key projection can be fused with q and v, or with v alone.
std::vector<FusionRole> fusionRoles(std::string_view key);
/// Whether a fused tensor of this name may hold its parts head by head or in blocks, and not one after the other.
bool mayBeInterleaved(std::string_view key);

/// How a key's experts are stored: each under its own number, or all in one tensor.
enum class Experts : std::uint8_t { None, Numbered, Stacked };
Experts expertsIn(std::string_view key);
/// Whether it has more axes than a matrix, as a convolution's weight has, and is no stack of the experts' matrices.
bool isKernel(std::string_view key, const Shape& shape);

} // namespace shardwright::roles
