#include "core/model/older_names.h"

#include "shardwright/checkpoint/architecture.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/keys/vocabulary.h"

#include <array>
#include <set>

namespace shardwright::older_names {

std::string withOlderEnding(std::string key)
{
    constexpr auto endings = std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"LayerNorm.weight", "LayerNorm.gamma"},
         {"LayerNorm.bias", "LayerNorm.beta"},
         {"parametrizations.weight.original0", "weight_g"},
         {"parametrizations.weight.original1", "weight_v"}});
    for (const auto& [newer, older] : endings) {
        if (key.ends_with(newer)) {
            key.replace(key.size() - newer.size(), newer.size(), older);
        }
    }
    return key;
}

bool hasMovedParts(const Checkpoint& checkpoint)
{
    return !checkpoint.under("model.language_model").empty();
}

std::optional<RenameRule> ruleForVisionTower(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    const std::string type = config ? config->string("vision_config.model_type").value_or("") : "";
    if (type != "clip_vision_model" && type != "siglip_vision_model") {
        return std::nullopt;
    }
    for (const std::string tower : {"vision_tower", "model.vision_tower"}) {
        if (!checkpoint.under(tower + ".embeddings").empty()) {
            return RenameRule{tower + ".**", tower + ".vision_model.**"};
        }
    }
    return std::nullopt;
}

std::vector<RenameRule> rulesFor(const Checkpoint& checkpoint)
{
    const std::string_view form = vocabulary::lookUp("names_before_transformers_4_52", modelTypeOf(checkpoint));
    if (form.empty() || !hasMovedParts(checkpoint)) {
        return {};
    }

    // Some releases of transformers 5 repeat the language model's segment, and put the tower under it.
    std::string stored = "model.language_model";
    while (!checkpoint.under(stored + ".language_model").empty()) {
        stored += ".language_model";
    }
    std::vector<RenameRule> rules;
    if (!checkpoint.under("model.language_model.visual").empty()) {
        rules.push_back({"model.language_model.visual.**", "visual.**"});
    }

    // The language model either lay beside the other parts, or was wrapped with its head.
    if (form == "beside") {
        rules.push_back({stored + ".**", "model.**"});
    } else {
        rules.push_back({stored + ".**", "language_model.model.**"});
        if (!checkpoint.under("lm_head").empty()) {
            rules.push_back({"lm_head.**", "language_model.lm_head.**"});
        }
    }

    std::set<std::string_view> otherParts;
    for (const TensorPtr& tensor : checkpoint.under("model")) {
        const std::vector<std::string_view> segments = splitSegments(tensor->name);
        if (segments.size() > 1 && segments[1] != "language_model") {
            otherParts.insert(segments[1]);
        }
    }
    for (const std::string_view part : otherParts) {
        const std::string inside = Pattern::escape(part) + ".**";
        rules.push_back({"model." + inside, inside});
    }
    return rules;
}

} // namespace shardwright::older_names
