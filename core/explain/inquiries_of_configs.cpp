#include "core/explain/causes.h"
#include "core/explain/inquiries.h"
#include "core/llama_cpp/meta_layout.h"
#include "core/model/catalogue/catalogue.h"
#include "core/model/config_keys.h"
#include "core/model/description.h"
#include "core/model/model_classes.h"
#include "core/model/peft.h"
#include "core/model/tiktoken.h"
#include "core/model/token_rows.h"
#include "core/model/tokenizer.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/reshape.h"
#include "shardwright/edit/set_values.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

namespace shardwright::logs::inquiries {
namespace {

/// Nothing if one of its files cannot be read, and then the cause is settled as that.
std::optional<Tokenizer> tokenizerFor(const Case& about, Cause& cause)
{
    try {
        return readTokenizer(*about.checkpoint);
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        settleAs(cause, cause_ids::damagedFile, error.problem().headline(), error.problem().remedy);
        return std::nullopt;
    }
}

/// LLaVA's code, and the projects that began as copies of it, register a type for each language model.
bool isTypeOfFork(const std::string& type)
{
    const auto startsType = [&](const std::string& start) { return type.starts_with(start); };
    return std::ranges::any_of(vocabulary::list("model_types_of_forks"), startsType) &&
           !catalogue::Catalogue::builtIn().entryOf(type);
}

/// The field that names this activation or this kind of rotary positions. Empty if none does.
std::string keyThatChooses(const std::string& value, const Config& config)
{
    const std::string scope = config_keys::textScope(config);
    for (const char* name : {"hidden_act", "hidden_activation", "activation_function", "dense_act_fn",
                             "rope_scaling.type", "rope_scaling.rope_type", "rope_parameters.rope_type"}) {
        if (config.string(scope + name) == value) {
            return scope + name;
        }
    }
    return {};
}

void offerMoreRows(std::span<const TensorPtr> matrices, std::uint64_t rows, Cause& cause)
{
    std::vector<std::string> patterns;
    for (const TensorPtr& tensor : matrices) {
        patterns.push_back(Pattern::escape(tensor->name));
    }
    cause.fixes.push_back({.kind = Suggestion::Kind::Leftover,
                           .title = "Resize to " + countOf(rows, "row"),
                           .reason = "The new rows are the mean row, which means nothing until it is trained.",
                           .evidence = patterns,
                           .steps = {resizeStep(patterns, rows)},
                           .action = "Resize…"});
}

} // namespace

Outcome writtenBy(const Case& about, Cause& cause)
{
    for (const Config& config : about.checkpoint->configs) {
        for (const auto& [field, library] :
             {std::pair("transformers_version", "transformers"), std::pair("_diffusers_version", "diffusers"),
              std::pair("peft_version", "PEFT")}) {
            if (const std::optional<std::string> version = config.string(field)) {
                cause.remedy += fmt::format(" {} was written by {} {}.", config.file(), library, *version);
                return Outcome::Open;
            }
        }
    }
    return Outcome::Open;
}

Outcome modelType(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint ? about.checkpoint->config() : nullptr;
    if (config && model_classes::hasCustomCode(*config)) {
        cause.remedy = "The model brings its own Python code: read it, and pass trust_remote_code=True. Or update the "
                       "loader, which may have the model by now.";
    }

    const std::string type = config ? modelTypeOf(*about.checkpoint) : about.complaint.name;
    const catalogue::Catalogue& known = catalogue::Catalogue::builtIn();
    if (!type.empty() && !known.classPickedBy("AutoModel", type).empty()) {
        cause.remedy = fmt::format("Update the loader: {} has the type {}.", known.versionOf("transformers"), type);
    }
    if (isTypeOfFork(type) && !(config && model_classes::hasCustomCode(*config))) {
        return settleAs(cause, cause_ids::wrongFormat,
                        fmt::format("The type {} comes from its authors' own package, and {} does not have it either.",
                                    type, known.versionOf("transformers")),
                        "Load it with that package. Or take a copy that was converted for transformers, whose name "
                        "often ends in -hf.");
    }
    if (!about.checkpoint) {
        return Outcome::Open;
    }
    return writtenBy(about, cause);
}

Outcome ignoredScaling(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint->config();
    if (!config || config->string("rope_parameters.rope_type") != "yarn" || !about.complaint.number) {
        return Outcome::Open;
    }
    const double longest = config->number("rope_parameters.factor").value_or(0) *
                           config->number("rope_parameters.original_max_position_embeddings").value_or(0);
    if (static_cast<double>(*about.complaint.number) > longest) {
        return Outcome::Open;
    }
    settleAs(cause, cause_ids::loaderTooOld,
             "The scaling in rope_parameters allows that context, and this version goes by max_position_embeddings.",
             "Raise that field to the scaled length.");
    const std::string length = fmt::format("{:.0f}", longest);
    cause.fixes.push_back({.kind = Suggestion::Kind::Fix,
                           .title = "Set max_position_embeddings to " + length,
                           .reason = "That is the original length times the factor.",
                           .steps = {setConfigStep("max_position_embeddings", length)}});
    return Outcome::Settled;
}

Outcome architectures(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint->config();
    if (!config || !config->has("model_type")) {
        return Outcome::Open;
    }
    if (!config->has("architectures")) {
        settleAs(cause, cause_ids::configMismatch,
                 "config.json has no architectures, so the loader does not know which class to build.",
                 "Add it, as the config of the model that this one was trained from has it.");
        cause.furtherStep = "set-config";
        return Outcome::Settled;
    }
    if (!config->has("text_config") || config->has("text_config.architectures")) {
        return Outcome::Open;
    }
    settleAs(cause, cause_ids::loaderTooOld,
             "config.json has its architectures at the top, and transformers 4.57 looks for them in text_config.",
             "Update transformers, or write them there too.");
    cause.fixes.push_back({.kind = Suggestion::Kind::Fix,
                           .title = "Copy architectures into text_config",
                           .reason = "No weight has to change.",
                           .steps = {setConfigStep("text_config.architectures", config->json("architectures"))}});
    return Outcome::Settled;
}

Outcome className(const Case& about, Cause& cause)
{
    if (const std::string name = description::architectureName(*about.checkpoint); !name.empty()) {
        cause.remedy =
            fmt::format("Load it as {}, which its config names, or with the Auto class for that task.", name);
    }
    return Outcome::Open;
}

Outcome misspeltClass(const Case& about, Cause& cause)
{
    const std::string named = description::architectureName(*about.checkpoint);
    const catalogue::Entry* family = catalogue::Catalogue::builtIn().entryOf(modelTypeOf(*about.checkpoint));
    if (!family || family->models.contains(named)) {
        return Outcome::Open;
    }
    for (const auto& [name, model] : family->models) {
        // A model that is saved while FSDP wraps it gets the wrapper's name before its own.
        if (asciiLower(name) != asciiLower(named) && named != "FSDP" + name) {
            continue;
        }
        settleAs(cause, cause_ids::configMismatch,
                 fmt::format("config.json spells the class {}, and its name is {}.", named, name),
                 "Correct it. Most loaders look the name up exactly.");
        cause.fixes.push_back({.kind = Suggestion::Kind::Fix,
                               .title = "Spell it " + name,
                               .reason = "No tensor changes.",
                               .steps = {setConfigStep("architectures", fmt::format(R"(["{}"])", name))}});
        return Outcome::Settled;
    }
    return Outcome::Open;
}

Outcome classifier(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint->config();
    if (!config || !model_classes::predictsLabels(*config)) {
        return Outcome::Open;
    }
    return settleAs(cause, cause_ids::differentHead,
                    "The model is a classifier or a reward model, and this loader has no such head for its family.",
                    "Run it with transformers, or convert a version of it that has a language head.");
}

Outcome unusedFields(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint->config(peft::configFile);
    const std::string& field = about.complaint.name;
    if (!config || field.empty()) {
        return Outcome::Open;
    }
    writtenBy(about, cause);

    const auto isUnset = [&](const std::string& key) {
        const std::string value = config->json(key);
        return !config->has(key) || value == "false" || value == "{}" || value == "[]";
    };
    const std::vector<std::string> keys = config->keys("");
    if (std::ranges::count(keys, field) == 0 || !isUnset(field)) {
        return Outcome::Open;
    }

    // PEFT names only the first field that it lacks. Any that is null is at its default too.
    Suggestion fix{.kind = Suggestion::Kind::Fix,
                   .title = "Remove the fields that are not in use",
                   .reason = "They are at their defaults, so the adapter does the same without them."};
    for (const std::string& key : keys) {
        if (key == field || !config->has(key)) {
            fix.evidence.push_back(key);
            fix.steps.push_back(setConfigStep(key, "null", peft::configFile));
        }
    }
    cause.fixes.push_back(std::move(fix));
    return Outcome::Settled;
}

Outcome valueInConfig(const Case& about, Cause& cause)
{
    static const RE2 failedLookup(R"(KeyError: ['"]([^'"]+)['"])");
    std::string value;
    const Config* config = about.checkpoint->config();
    if (!config || !RE2::PartialMatch(about.complaint.line, failedLookup, &value)) {
        return Outcome::Open;
    }
    const std::string key = keyThatChooses(value, *config);
    if (key.empty()) {
        return Outcome::Open;
    }
    const std::string message = fmt::format("config.json sets {} to {}, which this loader does not know.", key, value);
    if (vocabulary::isListed("values_that_transformers_looks_up", value)) {
        settleAs(cause, cause_ids::loaderTooOld, message, "Update the loader: today's transformers has it.");
    } else {
        settleAs(cause, cause_ids::configMismatch, message,
                 "If the config was edited, take that value from the original's. Otherwise load the model with the "
                 "code that trained it.");
    }
    writtenBy(about, cause);
    return Outcome::Settled;
}

Outcome storedRevision(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint->config(peft::configFile);
    const std::string& revision = about.complaint.name;
    if (!config || config->string("revision") != revision) {
        return Outcome::Open;
    }
    settleAs(cause, cause_ids::configMismatch,
             fmt::format("{} asks for the revision {} of its base model, which has none of that name.", config->file(),
                         revision),
             "Remove the field, or update the library that loads it. Some releases of unsloth wrote their name there.");
    cause.fixes.push_back({.kind = Suggestion::Kind::Fix,
                           .title = "Remove the revision",
                           .reason = "No tensor changes. The base model's main branch is loaded.",
                           .steps = {setConfigStep("revision", "null", peft::configFile)}});
    return Outcome::Settled;
}

Outcome tokenCounts(const Case& about, Cause& cause)
{
    const std::optional<Tokenizer> tokenizer = tokenizerFor(about, cause);
    if (!tokenizer) {
        return Outcome::Settled;
    }
    const std::vector<TensorPtr> matrices = token_rows::findMatrices(*about.checkpoint);
    if (tokenizer->file.empty() || matrices.empty() || matrices.front()->shape.value_or(Shape()).empty()) {
        return Outcome::Open;
    }

    const std::uint64_t rows = matrices.front()->shape.value_or(Shape()).front();
    const std::uint64_t needed = tokenizer->tokens.rowsNeeded();
    const std::string counts =
        fmt::format("The tokenizer has {}, and the embedding has {}.", countOf(needed, "token"), countOf(rows, "row"));
    if (needed <= rows && std::ranges::count(about.symptom.alternatives, cause_ids::script) > 0) {
        addEvidenceLine(cause, "ruled out", counts);
        return settleAs(cause, cause_ids::script, "Every token has a row, so the index comes from the input.",
                        "Cut the input to the model's positions, and check that the script uses this folder's "
                        "tokenizer, and adds no token to it without resize_token_embeddings.");
    }
    if (needed == rows) {
        addEvidenceLine(cause, "ruled out", counts);
        return settleAs(cause, cause_ids::loaderTooOld,
                        "The tokenizer fits the embedding, and this version of the loader counts its tokens wrongly.",
                        "Update the loader.");
    }
    if (needed < rows) {
        return settleAs(cause, cause_ids::tokenizerMismatch, counts,
                        "Every token has a row, and spare rows do no harm. If a converter insists on equal counts, "
                        "update it.");
    }

    settleAs(cause, cause_ids::tokenizerMismatch, counts,
             "Remove the added tokens that have no row if the model never learned them, or add rows for them.");
    constexpr std::size_t mostListed = 20;
    const std::size_t first = tokenizer->tokens.positionOf(rows);
    for (std::size_t at = first; at < std::min(tokenizer->tokens.size(), first + mostListed); ++at) {
        const Token token = tokenizer->tokens[at];
        addEvidenceLine(cause, "no row", fmt::format("{}  {}", token.id, token.text));
    }
    offerMoreRows(matrices, needed, cause);
    return Outcome::Settled;
}

Outcome soundTokenizer(const Case& about, Cause& cause)
{
    const std::optional<Tokenizer> tokenizer = tokenizerFor(about, cause);
    if (!tokenizer) {
        return Outcome::Settled;
    }
    if (tokenizer->file.empty()) {
        return Outcome::Open;
    }
    if (tokenizer->file.ends_with(".model")) {
        return settleAs(
            cause, cause_ids::environment,
            fmt::format("The tokenizer is there as {}, and a package that reads it is probably absent.",
                        tokenizer->file),
            "Install sentencepiece and protobuf, and start Python again. Or add the model's tokenizer.json.");
    }
    settleAs(cause, cause_ids::loaderTooOld,
             fmt::format("The folder has a sound {}, so probably this version of the loader does not read it.",
                         tokenizer->file),
             "Update the loader, or use the version that saved the model. Also check the path that it was given.");
    writtenBy(about, cause);
    return Outcome::Settled;
}

Outcome hasTokenizer(const Case& about, Cause& cause)
{
    const std::optional<Tokenizer> tokenizer = tokenizerFor(about, cause);
    if (!tokenizer) {
        return Outcome::Settled;
    }
    if (tokenizer->file.empty()) {
        addEvidenceLine(cause, "absent", "any vocabulary beside the weights");
    } else {
        cause.message =
            fmt::format("The folder has {}, and the loader wants the tokenizer in another file.", tokenizer->file);
        cause.remedy += " Or update the loader, and leave out use_fast=False.";
    }
    return Outcome::Open;
}

Outcome tiktokenFile(const Case& about, Cause& cause)
{
    const SourcePtr source = openBeside(*about.checkpoint, "tokenizer.model");
    if (!source || !tiktoken::probe(*source)) {
        return Outcome::Open;
    }
    settleAs(cause, cause_ids::wrongFormat,
             "tokenizer.model is in tiktoken's format, as Llama 3's is, and the loader reads it as SentencePiece's.",
             "Load it with AutoTokenizer from a folder that has tokenizer.json, and leave out use_fast=False.");
    if (llama_cpp::hasMetaLayout(*about.checkpoint)) {
        cause.remedy = "Convert the folder here, or download the model's version for transformers.";
        cause.furtherStep = "to-transformers";
    }
    return Outcome::Settled;
}

Outcome assertedField(const Case& about, Cause& cause)
{
    const Config* config = about.checkpoint->config();
    const std::string& name = about.complaint.name;
    if (!config || name.empty()) {
        return Outcome::Open;
    }
    const std::string scope = config_keys::textScope(*config);
    const std::string key = config->has(scope + name) ? scope + name : name;
    if (!config->has(key)) {
        return Outcome::Open;
    }
    constexpr std::size_t longestValue = 60;
    return settleAs(cause, cause_ids::configMismatch,
                    fmt::format("config.json sets {} to {}, which the loader rules out for this model.", key,
                                abbreviated(config->json(key), longestValue)),
                    "Compare it with the config of the model that this one was trained from. If that has the same "
                    "value, update the loader.");
}

} // namespace shardwright::logs::inquiries
