#include "core/model/key_roles.h"

#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <algorithm>

namespace shardwright::roles {
namespace {

/// The first segment that is in the vocabulary's list. Empty if there is none.
std::string_view listedSegment(std::string_view key, std::string_view list)
{
    const auto words = vocabulary::list(list);
    for (const std::string_view segment : splitSegments(key)) {
        if (std::ranges::binary_search(words, segment, std::less<>())) {
            return segment;
        }
    }
    return {};
}

bool containsAny(std::string_view key, std::initializer_list<std::string_view> words)
{
    return std::ranges::any_of(words, [&](std::string_view word) { return contains(key, word); });
}

} // namespace

std::string kindOf(std::string_view key)
{
    std::vector<std::string_view> segments = splitSegments(key);
    for (std::string_view& segment : segments) {
        if (indexValue(segment)) {
            segment = "0";
        }
    }
    return joinSegments(segments);
}

std::string_view layerOf(std::string_view key)
{
    for (const std::string_view segment : splitSegments(key)) {
        if (indexValue(segment)) {
            return {key.data(), segment.data() + segment.size()};
        }
    }
    return {};
}

std::optional<std::uint64_t> layerNumber(std::string_view key)
{
    return indexValue(lastSegment(layerOf(key)));
}

bool isWeight(std::string_view key)
{
    return lastSegment(key) == weightEnding;
}

bool isBias(std::string_view key)
{
    return lastSegment(key) == biasEnding;
}

std::string weightOf(std::string_view module)
{
    return std::string(module) + ".weight";
}

std::string biasOf(std::string_view module)
{
    return std::string(module) + ".bias";
}

bool isSectionOfWeights(std::string_view name)
{
    return contains(name, "state_dict");
}

bool isRouter(std::string_view key)
{
    const std::string_view module = lastSegment(parentKey(key));
    return module == "gate" || module == "router" || module == "shared_expert_gate";
}

bool isInExpert(std::string_view key)
{
    return containsAny(key, {"experts", "switch_mlp"});
}

bool isInSharedExpert(std::string_view key)
{
    return contains(key, "shared_expert");
}

bool isEmbeddingTable(std::string_view key)
{
    if (isOutputHead(key)) {
        return false;
    }
    const std::string module = asciiLower(lastSegment(parentKey(key)));
    const bool saysEmbedding = contains(module, "emb") && !containsAny(module, {"proj", "linear", "hidden_mapping"});
    const bool hasKnownName = module == "wpe" || module == "relative_attention_bias" || module.ends_with("_tokens");
    return saysEmbedding || hasKnownName || isTokenEmbedding(key);
}

bool isInLanguageHead(std::string_view key)
{
    return contains(key, "lm_head");
}

bool isVisionOrAudio(std::string_view key)
{
    return containsAny(key, {"vision", "visual", "audio_tower", "multi_modal_projector", "mm_projector"});
}

bool isValueProjection(std::string_view key)
{
    return containsAny(key, {"v_proj", "v_a_proj", "v_b_proj"});
}

bool isAttentionOutput(std::string_view key)
{
    return contains(key, "o_proj");
}

bool isDownProjection(std::string_view key)
{
    return contains(key, "down_proj");
}

bool isLatentProjection(std::string_view key)
{
    return containsAny(key, {"_a_proj", "_b_proj"});
}

bool isAdapterPart(std::string_view key)
{
    return !listedSegment(key, "adapter_parts").empty() || contains(key, "_lora.") || contains(key, "_lora1.") ||
           contains(key, "_lora2.");
}

bool belongsToAdapter(std::string_view key)
{
    return isAdapterPart(key) || lastSegment(key) == "alpha";
}

std::string_view quantizedModule(std::string_view key)
{
    const std::string_view part = listedSegment(key, "quantization_parts");
    if (part.empty() || part.data() == key.data()) {
        return {};
    }
    const std::string_view owner(key.data(), part.data() - 1);
    if (isWeight(owner)) {
        return parentKey(owner);
    }
    return owner;
}

bool isComputedBuffer(std::string_view key)
{
    const std::string_view ending = lastSegment(key);
    // GPT-2 and its kin called their causal mask `bias`.
    const bool isMask = key.ends_with(".attn.bias") || key.ends_with(".attention.bias");
    const bool isSettingOfLoss = ending == "pos_weight" && containsAny(key, {"loss", "criterion"});
    const bool isTableOfSines = key.ends_with("encode_positions.pe") || key.ends_with("embed_positions.weights");
    return isMask || isSettingOfLoss || isTableOfSines || ending == "num_batches_tracked" ||
           vocabulary::isListed("computed_buffers", ending);
}

bool isWeightOfLoss(std::string_view key)
{
    const std::string words = "_" + std::string(lastSegment(parentKey(key))) + "_";
    const bool isOfLoss = words.ends_with("_loss_") || containsAny(words, {"_criterion_", "_loss_fn_", "_loss_func"});
    const bool isInListOfLosses = key.starts_with("criterion.") && indexValue(lastSegment(parentKey(key)));
    return isWeight(key) && (isOfLoss || isInListOfLosses);
}

bool isOnlyForTraining(std::string_view key)
{
    const std::string_view ending = lastSegment(key);
    return ending == "masked_spec_embed" || ending == "mask_token";
}

bool isInPooler(std::string_view key)
{
    return key.starts_with("pooler.") || contains(key, ".pooler.");
}

bool marksExtraTokenPredictor(std::string_view key)
{
    return containsAny(key, {".eh_proj.", ".enorm."});
}

CachedPart cachedPartOf(std::string_view key)
{
    if (!isWeight(key)) {
        return CachedPart::None;
    }
    const std::string_view module = lastSegment(parentKey(key));
    const bool isLatent = module == "kv_a_proj_with_mqa";
    const bool isKeyOrValue = vocabulary::isListed("cached_projections", module);
    const bool isFused = vocabulary::isListed("fused_attention_projections", module);
    if (!isLatent && !isKeyOrValue && !isFused) {
        return CachedPart::None;
    }
    const bool isOutsideDecoder =
        isVisionOrAudio(key) || containsAny(key, {"encoder", "cross", "EncDec", "linear_attn", "project", "connector"});
    if (isOutsideDecoder) {
        return CachedPart::None;
    }
    return isFused ? CachedPart::AllButQueries : CachedPart::AllOutputs;
}

bool isTaskHead(std::string_view key)
{
    // A head may have numbered layers of its own, but does not lie in one.
    const std::string_view layer = layerOf(key);
    const std::string_view outside = parentKey(layer.empty() ? key : layer);
    return !listedSegment(outside, "task_heads").empty() || contains(asciiLower(outside), "head");
}

bool hasRowPerToken(std::string_view key)
{
    const std::string weight = weightOf(parentKey(key));
    if (isOutputHead(weight) || isTokenEmbedding(weight)) {
        return true;
    }
    const bool isBiasOfHead = key.ends_with("predictions.bias") || key == "final_logits_bias";
    // PEFT puts segments of its own between these modules and their weights.
    const bool isWrapped = containsAny(key, {".embed_tokens.", "lm_head.modules_to_save.", "lm_head.original_module."});
    if (isBiasOfHead || isWrapped) {
        return true;
    }
    const std::string_view module = lastSegment(parentKey(key));
    const bool isHead = layerOf(key).empty() && vocabulary::means(module, "language model head");
    return isHead || vocabulary::means(module, "token embedding");
}

std::vector<FusionRole> fusionRoles(std::string_view key)
{
    struct Family {
        std::string_view name;
        std::string_view whole;
        std::vector<std::string_view> parts;
    };
    static const std::vector<Family> families{
        {"q, k and v", "query, key and value", {"query", "key", "value"}},
        {"k and v", "key and value", {"key", "value"}},
        {"gate and up", "gate and up projection", {"gate projection", "up projection"}},
    };

    std::string_view ending = lastSegment(key);
    std::string_view word = lastSegment(parentKey(key));
    if (ending.starts_with("in_proj_")) {
        word = ending;
        ending = word.substr(word.rfind('_') + 1);
    } else if (vocabulary::means(ending, "gate and up projection")) { // Stacked experts are bare parameters.
        word = ending;
        ending = weightEnding;
    }
    std::string_view meant = word;
    if (word.starts_with("in_proj_")) {
        meant = "in_proj";
    }

    std::vector<FusionRole> found;
    for (const Family& family : families) {
        const auto part =
            std::ranges::find_if(family.parts, [&](auto meaning) { return vocabulary::means(meant, meaning); });
        if (part != family.parts.end()) {
            const auto place = static_cast<std::size_t>(part - family.parts.begin());
            found.push_back({family.name, family.parts.size(), place, word, ending});
        } else if (vocabulary::means(meant, family.whole)) {
            found.push_back({family.name, family.parts.size(), std::nullopt, word, ending});
        }
    }
    return found;
}

bool mayBeInterleaved(std::string_view key)
{
    const std::string module = kindOf(parentKey(key));
    const auto endsModule = [&](const std::string& ending) { return module.ends_with(ending); };
    return vocabulary::isListed("interleaved_fusions", lastSegment(module)) ||
           std::ranges::any_of(vocabulary::list("interleaved_fusion_modules"), endsModule);
}

bool isKernel(std::string_view key, const Shape& shape)
{
    return shape.size() > 2 && expertsIn(key) != Experts::Stacked;
}

Experts expertsIn(std::string_view key)
{
    const std::string_view list = listedSegment(key, "expert_lists");
    if (list.empty() || list.data() + list.size() == key.data() + key.size()) {
        return Experts::None;
    }
    const std::string_view rest(list.data() + list.size() + 1, key.data() + key.size());
    const bool isNumbered = indexValue(rest.substr(0, rest.find('.'))).has_value();
    return isNumbered ? Experts::Numbered : Experts::Stacked;
}

} // namespace shardwright::roles
