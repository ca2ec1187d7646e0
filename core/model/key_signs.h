#pragma once

#include "shardwright/checkpoint/tensor.h"

/// Hints in a key's spelling, which are looser than the roles in key_roles.h. They serve to word or to withhold a
/// diagnosis, and are too weak to base an edit on.
namespace shardwright::key_signs {

/// What Llama and its kin call their token embedding.
inline constexpr const char* llamaEmbedding = "model.embed_tokens.weight";

/// Many models call their body so, and nest one such body in another.
inline constexpr std::string_view bodySegment = "model";

/// Whether the key has the word "embed".
bool mentionsEmbedding(std::string_view key);
/// Also takes the short form "emb", but not the rotary embedding, which holds nothing learned.
bool mayBeLearnedEmbedding(std::string_view key);
/// Whether it may be an embedding of tokens, and not of positions or of patches of an image.
bool mayEmbedTokens(std::string_view key);

/// Whether it is a table of absolute or relative positions, or a mask that is sized as one is.
bool hasEntryPerPosition(std::string_view key);

/// Whether this could be the output head, under whatever name and in however many quantized parts.
bool couldBeHead(const Tensor& tensor, const Tensor& embedding);

/// BART's bias is one row with a column for each token.
bool hasColumnPerToken(std::string_view key);

/// Also true of `qweight` and `in_proj_weight`.
bool endsInWeight(std::string_view key);

/// Whether this is a norm outside the layers.
bool isFinalNorm(std::string_view key);

/// Whether this is a batch norm's count of the batches that it has seen.
bool isBatchCounter(std::string_view key);
/// That counter, or the running mean or variance of a norm.
bool isRunningStatistic(std::string_view key);
/// The key of the running mean of the batch norm that has this counter.
std::string runningMeanBeside(std::string_view counter);

/// `layers.0.mlp.experts` for `layers.0.mlp.experts.7.w1.weight`. Empty unless the key is in a numbered expert.
std::string_view expertListOf(std::string_view key);

bool isInLatentAttention(std::string_view key);
bool isInVisionModel(std::string_view key);

} // namespace shardwright::key_signs
