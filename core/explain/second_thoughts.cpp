#include "core/explain/second_thoughts.h"

#include "core/explain/causes.h"
#include "core/explain/inquiries.h"
#include "core/explain/log_messages.h"
#include "core/fit/filler_biases.h"
#include "core/fit/mlx_layout.h"
#include "core/formats/container.h"
#include "core/llama_cpp/architectures.h"
#include "core/model/catalogue/catalogue.h"
#include "core/model/description.h"
#include "core/model/file_kind.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/model_classes.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/set_values.h"
#include "shardwright/keys/key.h"
#include "shardwright/open/open.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

namespace shardwright::logs {
namespace {

bool hasOnlyNotes(const Examination& examination)
{
    return std::ranges::all_of(examination.diagnoses,
                               [](const Diagnosis& each) { return each.finding.severity == Severity::Note; });
}

/// save_state writes the second model as model_1.safetensors, and so on.
bool isFurtherModelOfAccelerate(const std::string& file)
{
    static const RE2 name(R"((?:pytorch_)?model_\d+\.(?:safetensors|bin))");
    return RE2::FullMatch(file, name);
}

} // namespace

std::optional<Cause> faultOfLoader(const LoaderLog& log, const Checkpoint& checkpoint, const Examination& examination)
{
    std::string fit;
    if (containerOf(checkpoint).runtime == Runtime::LlamaCpp) {
        if (hasOnlyNotes(examination) && llama_cpp::architectureOf(llama_cpp::Metadata(checkpoint))) {
            fit = "Its tensors are those that its metadata calls for.";
        }
    } else if (examination.verdict.answer == Verdict::Answer::Loads) {
        // A serving loader builds a language model, also from the config of a classifier.
        const bool isClassifier = checkpoint.config() && model_classes::predictsLabels(*checkpoint.config());
        const bool buildsFromConfig =
            (isServingLoader(log.loader) && !isClassifier) || log.modelClass == identify(checkpoint).className;
        // The verdict passes over spare tensors and an absent head, since they stop no load.
        const auto isForgiven = [&](const Diagnosis& each) {
            const Finding& finding = each.finding;
            if (finding.id == "missing-tensor") {
                const bool isOfWholeHead = finding.tensors.empty() && !log.missing.keys.empty();
                return isOfWholeHead ||
                       std::ranges::find_first_of(finding.tensors, log.missing.keys) != finding.tensors.end();
            }
            return finding.id == "unexpected-tensor";
        };
        if (buildsFromConfig && std::ranges::none_of(examination.diagnoses, isForgiven)) {
            fit = examination.verdict.reason;
        }
    }
    if (fit.empty()) {
        return std::nullopt;
    }
    // The sizes of a class are those of its config, unless the call overrides them.
    if (log.loader.name == transformersLoaderName && log.missing.keys.empty() && log.unexpected.keys.empty()) {
        return Cause{
            .id = cause_ids::script,
            .message = "The file fits its own config, and the model was built with other sizes.",
            .remedy =
                fit +
                " To load it whole, pass from_pretrained no sizes and no config of your own. If you pass none, update "
                "transformers."};
    }
    return Cause{.id = cause_ids::loaderTooOld,
                 .message = "The file is right, and this version of the loader builds the model in another way.",
                 .remedy = fit + " Update the loader, and pass it no config of your own."};
}

std::optional<Cause> likelyFaultOfLoader(const LoaderLog& log, const Checkpoint& checkpoint,
                                         const Examination& examination)
{
    // mlx-lm saves the modules of its own version of the model, and those change from one release to another.
    const bool isMlxsOwn = log.loader.name == mlxLoaderName && mlx_layout::isDeclared(checkpoint);
    if (isMlxsOwn && hasOnlyNotes(examination) && !log.unexpected.keys.empty()) {
        return Cause{.id = cause_ids::loaderTooOld,
                     .message =
                         "Probably another version of MLX's library converted the model, which it builds of other "
                         "modules than this one does.",
                     .remedy = "Update the loader. If it is current, convert the original again with it. A model that "
                               "mlx-vlm converted needs that library."};
    }

    if (bringsOwnCode(checkpoint) && isServingLoader(log.loader) && hasOnlyNotes(examination) &&
        !log.unexpected.keys.empty()) {
        return Cause{.id = cause_ids::loaderTooOld,
                     .message = "Probably the loader does not know this model, which brings its own code, and builds "
                                "another in its place.",
                     .remedy = "Update the loader, and look for the model among those that it supports."};
    }

    // These nodes work the model out from the file, so there is no config or class to get wrong.
    const auto ofNode = std::ranges::find(log.complaints, "denoiser-built-from-file", &Complaint::symptom);
    if (ofNode != log.complaints.end() && hasOnlyNotes(examination) && !log.mismatches.empty()) {
        return symptomOf(*ofNode).usual;
    }

    const bool isInLayersOfGguf = log.loader.name == llamaCppLoaderName && !log.mismatches.empty() &&
                                  !roles::layerOf(log.mismatches.front().key).empty();
    if (isInLayersOfGguf && hasOnlyNotes(examination)) {
        return Cause{.id = cause_ids::loaderTooOld,
                     .message = "Probably this version of the loader reads the metadata otherwise than the converter "
                                "meant it, and so expects another shape.",
                     .remedy = "Update the loader. If it is current, convert the original again with its converter. "
                               "What this model needs is not known here, so that could not be checked."};
    }

    const bool onlyMisses = log.unexpected.keys.empty() && log.mismatches.empty();
    if (!buildsFromFileAlone(log.loader) || !hasOnlyNotes(examination) || !onlyMisses) {
        return std::nullopt;
    }
    return Cause{.id = cause_ids::loaderTooOld,
                 .message = "Probably this version of the loader builds the model otherwise than the one that the file "
                            "was made for.",
                 .remedy = "Update the loader, or go back one release. If no version reads it, the conversion lost "
                           "these tensors. What this model needs is not known here, so that could not be checked."};
}

std::optional<Cause> causeOfOtherComponent(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const std::string ownClass = description::architectureName(checkpoint);
    const FileKind kind = fileKindOf(checkpoint);
    if (kind.name == kind_names::projector && !log.missing.keys.empty()) {
        return Cause{.id = cause_ids::wrongComponent,
                     .message = fmt::format("{} is {}.", checkpoint.name, kind.what),
                     .remedy = "Load the model that it was trained in, and then the projector with strict=False."};
    }
    if (kind.name == kind_names::oneShard) {
        return Cause{.id = cause_ids::wrongFormat,
                     .message = fmt::format("{} is {}.", checkpoint.name, kind.what),
                     .remedy = std::string(kind.where)};
    }
    const bool isModelOrPart = kind.group == FileKind::Group::Whole || kind.group == FileKind::Group::Component;
    const std::vector<std::string>& refused = log.unexpected.keys;
    const bool wasReadAsAdapter = log.loader.loadsAdapters && !refused.empty() && checkpoint.find(refused.front());
    if (isModelOrPart && wasReadAsAdapter && std::ranges::none_of(refused, roles::belongsToAdapter)) {
        Cause cause;
        settleAsNoLora(checkpoint, cause);
        return cause;
    }
    if (kind.group != FileKind::Group::Component || ownClass.empty() || log.modelClass.empty() ||
        log.modelClass == ownClass || log.missing.keys.empty()) {
        return std::nullopt;
    }
    return Cause{
        .id = cause_ids::wrongComponent,
        .message = fmt::format("{} is {}, and the loader built a {}.", checkpoint.name, kind.what, log.modelClass),
        .remedy = fmt::format("Load it as {}, which its config names, or give this loader the other part.", ownClass)};
}

Cause causeOfOtherClass(const LoaderLog& log, const Checkpoint& checkpoint)
{
    if (std::optional<Cause> ofPart = causeOfOtherComponent(log, checkpoint)) {
        return std::move(*ofPart);
    }
    const std::string own = identify(checkpoint).className;
    Cause cause{.id = cause_ids::differentArchitecture,
                .message =
                    fmt::format("The script builds a {}, and the checkpoint is a sound {}.", log.modelClass, own),
                .remedy = fmt::format("Load it with {} or an Auto class. Under other names its weights would load, and "
                                      "that model may compute something else with them.",
                                      own)};
    addEvidence(cause, "unexpected", log.unexpected.keys);
    return cause;
}

std::optional<Cause> findClassOfOtherTask(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const std::vector<std::string>& missed = log.missing.keys;
    if (log.loader.name != transformersLoaderName || missed.empty() ||
        log.missing.extent != LoggedKeys::Extent::Whole || !log.mismatches.empty() || !checkpoint.config()) {
        return std::nullopt;
    }
    const std::string own = identify(checkpoint).className;
    const catalogue::Catalogue& all = catalogue::Catalogue::builtIn();
    if (log.modelClass == own || all.entryOf(log.modelClass) != all.entryOf(own)) {
        return std::nullopt;
    }
    const KnownClassPtr built = KnownClass::of(log.modelClass, *checkpoint.config());
    if (!built || 2 * missed.size() >= built->parameters().size()) {
        return std::nullopt;
    }
    // A class without a head, and some with one, have the body's modules at the top.
    const std::string prefix = built->bodyPrefix() + ".";
    const bool hasPrefixedBody =
        std::ranges::any_of(built->parameters(), [&](const Parameter& each) { return each.name.starts_with(prefix); });
    const auto isOfBody = [&](const std::string& key) {
        if (contains(key, "attn") || contains(key, "attention")) {
            return true;
        }
        if (roles::isTaskHead(key) || lastSegment(key) == "mask_token") {
            return false;
        }
        if (hasPrefixedBody) {
            return key.starts_with(prefix);
        }
        return splitSegments(key).size() > 2;
    };
    if (std::ranges::any_of(missed, isOfBody)) {
        return std::nullopt;
    }
    Cause cause{.id = cause_ids::differentHead,
                .message = fmt::format("The body has loaded: the checkpoint is a {}, and the script builds a {}, whose "
                                       "head is new.",
                                       own, log.modelClass),
                .remedy = fmt::format("That is as it should be if you train the new head, which is random until then. "
                                      "To use the model as it is, load it as {}.",
                                      own)};
    addEvidence(cause, "missing", missed);
    addEvidence(cause, "unexpected", log.unexpected.keys);
    return cause;
}

std::optional<Cause> findFillerBiases(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const std::vector<std::string>& refused = log.unexpected.keys;
    if (refused.empty() || !std::ranges::all_of(refused, roles::isBias) || !log.missing.keys.empty()) {
        return std::nullopt;
    }
    const KnownClassPtr known = identify(checkpoint).known;
    if (!known) {
        return std::nullopt;
    }
    const auto fillers = fillerBiasesOf(checkpoint, *known, BiasReading::All);
    if (!std::ranges::all_of(refused, [&](const std::string& name) { return fillers.contains(name); })) {
        return std::nullopt;
    }
    Cause cause{.id = cause_ids::staleBuffers,
                .message = "AutoGPTQ stores a bias of zeros for each layer that has none, and the model has no place "
                           "for those.",
                .remedy = "transformers and today's vLLM pass over them. For a loader that fails, drop them."};
    addEvidence(cause, "unexpected", refused);
    const std::vector<std::string> all(fillers.begin(), fillers.end());
    cause.fixes.push_back(suggestDroppingStored(all, "tensor", "The model does not use them."));
    return cause;
}

std::optional<Cause> findQuantizedTiedHead(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    const std::vector<std::string>& refused = log.unexpected.keys;
    const auto isPartOfHead = [&](const std::string& key) {
        const std::string_view module = roles::quantizedModule(key);
        return !module.empty() && isOutputHead(roles::weightOf(module)) && checkpoint.find(key);
    };
    // mlx-lm ties the head of a Llama whose config does not say.
    const bool isTied = config && config->boolean("tie_word_embeddings").value_or(log.loader.name == mlxLoaderName);
    if (!isTied || !log.missing.keys.empty() || refused.empty() || !std::ranges::all_of(refused, isPartOfHead)) {
        return std::nullopt;
    }
    Cause cause{.id = cause_ids::tied,
                .message = "The config ties the output head to the embedding, and the file has a quantized head too.",
                .remedy = "Set tie_word_embeddings to false, so that the loader uses the stored head."};
    addEvidence(cause, "unexpected", refused);
    cause.fixes.push_back({.kind = Suggestion::Kind::Fix,
                           .title = "Use the stored head",
                           .reason = "No weight has to change.",
                           .steps = {setConfigStep("tie_word_embeddings", "false")}});
    return cause;
}

std::optional<Cause> findWronglyGuessedConfig(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const bool isOfDiffusers = log.loader.name == diffusersLoaderName && !log.loader.loadsAdapters;
    if (!isOfDiffusers || log.mismatches.empty() || checkpoint.under("model.diffusion_model").empty()) {
        return std::nullopt;
    }
    Cause cause{.id = cause_ids::loaderTooOld,
                .message = "Probably from_single_file took this file for a model of another family, and built that.",
                .remedy = "Update diffusers, and use the pipeline's class for this family. You can also pass the "
                          "repository of the model that it was made from as config."};
    addEvidence(cause, log.mismatches);
    return cause;
}

std::optional<Cause> findMissedKeysBeside(const LoaderLog& log, const Checkpoint& checkpoint, const Monitor& monitor)
{
    const std::vector<std::string>& missed = log.missing.keys;
    const auto isStored = [&](const std::string& key) { return checkpoint.find(key) != nullptr; };
    if (missed.empty() || log.unexpected.keys.empty() || !std::ranges::all_of(log.unexpected.keys, isStored)) {
        return std::nullopt;
    }
    for (const std::string& file : checkpoint.otherWeights) {
        if (!isFurtherModelOfAccelerate(file)) {
            continue;
        }
        CheckpointPtr other;
        try {
            other = openCheckpoint(checkpoint.folder / file, monitor);
        } catch (const Error& error) {
            rethrowUnlessDamage(error);
        }
        if (other && std::ranges::all_of(missed, [&](const std::string& key) { return other->find(key); })) {
            Cause cause{.id = cause_ids::script,
                        .message = fmt::format("The keys that the model misses are in {}, and it was given {}.", file,
                                               checkpoint.entryFile),
                        .remedy = "accelerate numbers its files by the order in which the models are prepared. Pass "
                                  "them to prepare in the same order as the run that saved them."};
            addEvidence(cause, "missing", missed);
            return cause;
        }
    }
    return std::nullopt;
}

} // namespace shardwright::logs
