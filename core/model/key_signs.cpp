#include "core/model/key_signs.h"

#include "core/model/key_roles.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/keys/key.h"

#include <algorithm>
#include <array>

namespace shardwright::key_signs {

bool mentionsEmbedding(std::string_view key)
{
    return contains(key, "embed");
}

bool mayBeLearnedEmbedding(std::string_view key)
{
    return contains(key, "emb") && !contains(key, "rotary");
}

bool mayEmbedTokens(std::string_view key)
{
    const std::string name = asciiLower(key);
    return contains(name, "emb") && !contains(name, "pos") && !contains(name, "patch") && !contains(name, "rel_emb");
}

bool hasEntryPerPosition(std::string_view key)
{
    constexpr auto words = std::to_array<std::string_view>({"pos_emb", "position_emb", "positional_emb",
                                                            "embed_positions", "position_bias", "position_index",
                                                            "position_ids", "rel_pos", "rel_emb", "wpe.", "attn_mask"});
    return std::ranges::any_of(words, [&](std::string_view word) { return contains(key, word); });
}

bool couldBeHead(const Tensor& tensor, const Tensor& embedding)
{
    const bool isInLayer = !roles::layerOf(tensor.name).empty();
    if (&tensor == &embedding || isInLayer) {
        return roles::isInLanguageHead(tensor.name);
    }

    const bool isShapedLikeEmbedding = tensor.shape && tensor.shape == embedding.shape;
    if (isShapedLikeEmbedding && !isTokenEmbedding(tensor.name)) {
        return true;
    }
    if (isOutputHead(roles::weightOf(parentKey(tensor.name)))) {
        return true;
    }
    const auto suggestsHead = [](std::string_view segment) {
        return contains(segment, "head") || segment.starts_with("output");
    };
    return std::ranges::any_of(splitSegments(tensor.name), suggestsHead);
}

bool hasColumnPerToken(std::string_view key)
{
    return key == "final_logits_bias" || contains(key, ".lora_embedding_A");
}

bool endsInWeight(std::string_view key)
{
    return key.ends_with("weight");
}

bool isFinalNorm(std::string_view key)
{
    return roles::layerOf(key).empty() && contains(key, "norm");
}

bool isBatchCounter(std::string_view key)
{
    return lastSegment(key) == "num_batches_tracked";
}

bool isRunningStatistic(std::string_view key)
{
    const std::string_view ending = lastSegment(key);
    return ending == "running_mean" || ending == "running_var" || isBatchCounter(key);
}

std::string runningMeanBeside(std::string_view counter)
{
    return std::string(parentKey(counter)) + ".running_mean";
}

std::string_view expertListOf(std::string_view key)
{
    constexpr std::string_view list = ".experts.";
    const std::size_t start = key.find(list);
    if (start == std::string_view::npos) {
        return {};
    }
    const std::size_t number = start + list.size();
    if (number == key.size() || !isDigit(key[number])) {
        return {};
    }
    return key.substr(0, number - 1);
}

bool isInLatentAttention(std::string_view key)
{
    return contains(key, "kv_a_proj") || contains(key, "kv_b_proj");
}

bool isInVisionModel(std::string_view key)
{
    return contains(key, "vision") || contains(key, "visual");
}

} // namespace shardwright::key_signs
