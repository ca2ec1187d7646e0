#include "core/model/tied_weights.h"

#include "core/formats/container.h"
#include "core/model/config_keys.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/model_classes.h"
#include "core/model/settings.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <algorithm>
#include <map>

namespace shardwright::tied {
namespace {

constexpr const char* tieFlag = "tie_word_embeddings";
constexpr const char* scaleFlag = "scale_decoder_outputs";

/// A head's module may also hold a bias or a factor, which is stored even while the head is tied.
bool holdsMatrix(const Tensor& tensor)
{
    return contains(lastSegment(tensor.name), "weight");
}

/// Attention layers and vision towers have projections that are named as some heads are.
bool isInsideAnotherPart(std::string_view name)
{
    return contains(name, "vision") || roles::layerNumber(name).has_value();
}

bool classHasHead(const std::string& name)
{
    return name.ends_with("LM") || contains(name, "LMHead") || name.ends_with("Generation") ||
           name.ends_with("PreTraining") || name.ends_with("MTModel") || name.ends_with("ToText") ||
           name.ends_with("Decoder");
}

bool isEncoderClass(const std::string& name)
{
    return name.ends_with("MaskedLM") || name.ends_with("PreTraining");
}

/// Null if the parameter is not stored. A body that was saved alone has no prefix.
const Tensor* storedParameter(const Checkpoint& checkpoint, const KnownClass& known, std::size_t parameter)
{
    for (const std::size_t slot : known.slotsOf(known.parameters()[parameter])) {
        const std::string& name = known.slots()[slot].name;
        const Tensor* stored = checkpoint.find(name);
        if (!stored && name.starts_with(known.bodyPrefix() + '.')) {
            stored = checkpoint.find(name.substr(known.bodyPrefix().size() + 1));
        }
        if (stored) {
            return stored;
        }
    }
    return checkpoint.find(known.parameters()[parameter].name);
}

std::vector<Tie> impliedTiesOfClass(const Checkpoint& checkpoint, const KnownClass& known)
{
    std::map<std::size_t, std::vector<std::size_t>> groups;
    for (const auto& [target, source] : known.ties()) {
        groups.try_emplace(source, 1, source).first->second.push_back(target);
    }

    std::vector<Tie> ties;
    for (const auto& [source, parameters] : groups) {
        const Tensor* first = nullptr;
        Tie tie;
        for (const std::size_t parameter : parameters) {
            const Tensor* stored = storedParameter(checkpoint, known, parameter);
            if (!stored) {
                tie.push_back(known.parameters()[parameter].name);
            } else if (!first) {
                first = stored;
            }
        }
        if (first && !tie.empty()) {
            tie.insert(tie.begin(), first->name);
            ties.push_back(std::move(tie));
        }
    }
    return ties;
}

} // namespace

std::vector<Tie> impliedTies(const Checkpoint& checkpoint)
{
    if (const KnownClassPtr known = identify(checkpoint).known) {
        return impliedTiesOfClass(checkpoint, *known);
    }
    const bool isSaidToBeTied = isHeadDeclared(checkpoint) || !checkpoint.config();
    if (!isSaidToBeTied || !isHeadImplied(checkpoint) || !isHeadNameKnown(checkpoint)) {
        return {};
    }
    const Modules modules = findEmbeddingAndHead(checkpoint);
    const std::string embedding = roles::weightOf(modules.embedding);
    if (!modules.head.empty() || !checkpoint.find(embedding)) {
        return {};
    }
    return {{embedding, roles::weightOf(impliedHead(checkpoint))}};
}

std::optional<StoredHead> findStoredHead(const Checkpoint& checkpoint)
{
    if (!isHeadDeclared(checkpoint) || model_classes::hasCustomCode(*checkpoint.config())) {
        return std::nullopt;
    }
    const Modules modules = findEmbeddingAndHead(checkpoint);
    const Tensor* embedding = checkpoint.find(roles::weightOf(modules.embedding));
    const Tensor* head = checkpoint.find(roles::weightOf(modules.head));
    if (!embedding || !head || embedding->dtype != head->dtype || embedding->shape != head->shape) {
        return std::nullopt;
    }
    return StoredHead{embedding, head};
}

bool isHeadDeclared(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    return config && tiesEmbeddings(*config).value_or(false);
}

bool isHeadImplied(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    if (!config) {
        return canImplyHead(checkpoint);
    }
    const std::vector<std::string> classes = config->strings("architectures");
    const bool hasHead = std::ranges::any_of(classes, classHasHead);
    return (hasHead || classes.empty()) && tiesEmbeddings(*config).value_or(hasHead);
}

bool canImplyHead(const Checkpoint& checkpoint)
{
    return checkpoint.config() || containerOf(checkpoint).runtime == Runtime::LlamaCpp;
}

Modules findEmbeddingAndHead(const Checkpoint& checkpoint)
{
    Modules found;
    const std::string usualHead = impliedHead(checkpoint);
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (!holdsMatrix(*tensor)) {
            continue;
        }
        const std::string_view module = parentKey(tensor->name);
        const std::string weight = roles::weightOf(module);
        // An encoder-decoder's head is tied to the decoder's embedding, or to the one that both share.
        const bool isBetter = found.embedding.empty() || contains(found.embedding, "encoder.") ||
                              contains(found.embedding, "vision") || module.ends_with("shared");
        if (isTokenEmbedding(weight) && isBetter) {
            found.embedding = module;
        } else if (module == usualHead || (isOutputHead(weight) && !isInsideAnotherPart(weight))) {
            found.head = module;
        }
    }
    return found;
}

bool scalesHead(const Config& config)
{
    if (!vocabulary::isListed("scales_tied_head", config.string("model_type").value_or(""))) {
        return false;
    }
    const KnownClassPtr known = identify(config).known;
    for (const char* flag : {scaleFlag, tieFlag}) {
        const std::optional<bool> value = known ? known->settings().find(flag).truth() : config.boolean(flag);
        if (value && (!known || known->settings().find(flag).isKnown())) {
            return *value;
        }
    }
    return true;
}

Config withTies(const Config& config, bool areTied)
{
    const char* value = areTied ? "true" : "false";
    Config result = config;
    for (const std::string& key : config_keys::tieFlags(config)) {
        if (config.boolean(key) != areTied) {
            result = result.with(key, value);
        }
    }
    // transformers 5 writes this down, and then no longer derives it from the other flag.
    if (config.has(scaleFlag) && config.boolean(scaleFlag) != areTied) {
        result = result.with(scaleFlag, value);
    }

    KnownClassPtr known = identify(result).known;
    if (areTied || !known || known->ties().empty()) {
        return result;
    }
    // Inner models go by their own flags. One flag may hide another, so all are cleared together.
    Config cleared = result;
    for (const settings::Field& field : settings::fieldsOf(result, known.get())) {
        if (lastSegment(field.key) == tieFlag && field.value == true) {
            cleared = cleared.with(field.key, value);
        }
    }
    const KnownClassPtr tried = settings::tryConfig(*known, cleared);
    if (tried && tried->ties().size() < known->ties().size()) {
        return cleared;
    }
    return result;
}

bool isOfHead(const KnownClass& known, std::size_t target, std::size_t source)
{
    return known.parameters()[source].owner == ModuleKind::Embedding &&
           known.parameters()[target].owner != ModuleKind::Embedding;
}

bool hasOtherTies(const Checkpoint& checkpoint)
{
    return vocabulary::isListed("unusual_ties", modelTypeOf(checkpoint));
}

bool isHeadNameKnown(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    if (!config || std::ranges::none_of(config->strings("architectures"), isEncoderClass)) {
        return true;
    }
    return !vocabulary::lookUp("head_of_model", modelTypeOf(checkpoint)).empty();
}

std::string lostBodyPrefix(const Checkpoint& checkpoint, const std::string& embedding)
{
    std::string body(vocabulary::lookUp("body_of_model", modelTypeOf(checkpoint)));
    if (contains("." + embedding, "." + body + ".")) {
        return {};
    }
    return body;
}

std::vector<std::string> otherModulesOf(const Checkpoint& checkpoint, const std::string& embedding)
{
    constexpr std::string_view sharedModule = "shared";
    if (lastSegment(embedding) != sharedModule) {
        return {};
    }
    const std::string scope = embedding.substr(0, embedding.size() - sharedModule.size());
    std::vector<std::string> modules;
    for (const char* side : {"encoder", "decoder", "text_encoder", "text_decoder"}) {
        if (!checkpoint.under(scope + side).empty()) {
            modules.push_back(scope + side + ".embed_tokens");
        }
    }
    return modules;
}

TensorPtr biasSharedWith(const Checkpoint& checkpoint, const std::string& head)
{
    const auto bias = checkpoint.under(std::string(parentKey(head)) + ".bias");
    if (bias.empty() || !head.ends_with(".decoder")) {
        return nullptr;
    }
    return bias.front();
}

} // namespace shardwright::tied
