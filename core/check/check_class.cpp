// The verdict: whether the class that a config names would take the tensors.

#include "core/check/checks.h"
#include "core/check/fit_report.h"
#include "core/checkpoint/components.h"
#include "core/fit/logical_weights.h"
#include "core/fit/mlx_layout.h"
#include "core/formats/container.h"
#include "core/formats/pipeline/pipeline.h"
#include "core/model/catalogue/catalogue.h"
#include "core/model/config_keys.h"
#include "core/model/model_classes.h"
#include "core/quant/config_block.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

namespace shardwright::checks {
namespace {

using Answer = Verdict::Answer;

/// diffusers builds the class that a pipeline's index names. A text encoder's own config often names the whole model
/// that it was cut from.
Judgement judgeAsBuilt(const Checkpoint& model, const std::string& builtClass)
{
    Judgement own = judge(model);
    if (builtClass.empty() || !own.fit || own.fit->faultCount() == 0) {
        return own;
    }
    Judgement built = judge(model, identify(*model.config(), builtClass));
    if (built.fit && built.fit->faultCount() == 0) {
        return built;
    }
    return own;
}

bool fitsClass(const Checkpoint& model, const std::string& className)
{
    const std::optional<Fit> fit = judge(model, identify(*model.config(), className)).fit;
    return fit && fit->faultCount() == 0 && fit->withoutShape == 0 && !fit->isBodyAlone;
}

/// For a config that names no class of the library's, or brings its own code. Empty if no class of its type fits.
std::string describeClassOfType(const Checkpoint& model)
{
    const Config* config = model.config();
    if (!config || containerOf(model).runtime != Runtime::Python) {
        return {};
    }
    const std::string type = config->string("model_type").value_or("");
    const char* autoClass = model_classes::predictsTokens(*config) ? "AutoModelForCausalLM" : "AutoModel";
    const std::string picked(catalogue::Catalogue::builtIn().classPickedBy(autoClass, type));
    if (picked.empty() || !fitsClass(model, picked)) {
        return {};
    }
    const char* condition = model_classes::hasCustomCode(*config) ? "Without trust_remote_code" : "By its model_type";
    return fmt::format(" {}, {} builds a {}, which the tensors fit.", condition, autoClass, picked);
}

/// The tensors show no fault, and what that proves depends on the files.
Verdict verdictOnSoundFit(const Checkpoint& model, const KnownClass& known, const Fit& fit, const std::string& prefix)
{
    if (fit.withoutShape > 0) {
        return {.reason = fmt::format("The names are those that {} wants, but no file gives the shapes.", known.name()),
                .loader = known.loader(),
                .namesFit = true};
    }
    if (const std::string method = quant::Settings(model, {}).method;
        vocabulary::isListed("methods_of_other_loaders", method) && declaresQuantization(model)) {
        return {.reason = fmt::format("Every name and shape is what {} has with this config. The weights are quantized "
                                      "with {}, which is for other loaders than transformers.",
                                      known.name(), method),
                .loader = known.loader(),
                .namesFit = true};
    }
    if (prefix.empty() && isNamedForOtherLibrary(model.entryFile, known)) {
        return {.reason =
                    fmt::format("Every name and shape is what {} wants, but {} does not look for a file named {}.",
                                known.name(), known.loader(), model.entryFile),
                .loader = known.loader(),
                .namesFit = true};
    }
    if (const bool isQuantized = quant::declaresMlx(*model.config()); isQuantized || mlx_layout::hasOwnStacks(model)) {
        return {Answer::Loads,
                fmt::format("Every name and shape is what {} has with this config, as mlx-lm lays it out. "
                            "transformers does not read MLX's {}.",
                            known.name(), isQuantized ? "quantized weights" : "stacks of experts"),
                known.loader(), /*namesFit=*/true};
    }
    if (fit.isBodyAlone) {
        return {Answer::Loads,
                fmt::format("Every name and shape is what the body of {} wants from this config in {}. It has no head.",
                            known.name(), known.loader()),
                known.loader(), /*namesFit=*/true};
    }
    if (!fit.ofUnknownShape.empty()) {
        return {Answer::Loads,
                fmt::format("Every name is what {} wants from this config in {}. So is every shape, except that those "
                            "of {} could not be checked.",
                            known.name(), known.loader(), listSome(fit.ofUnknownShape)),
                known.loader(), /*namesFit=*/true};
    }
    return {Answer::Loads,
            fmt::format("Every name and shape is what {} wants from this config in {}.", known.name(), known.loader()),
            known.loader(), /*namesFit=*/true};
}

/// `part` is empty unless the model is one of a pipeline's.
Verdict judgeModel(const Checkpoint& model, const PipelinePart& part, Diagnoses& found, const Monitor& monitor)
{
    const std::string prefix = part.folder.empty() ? "" : part.folder + "/";
    if (!listsWholeModel(model)) {
        return {.reason = isAdapter(model) ? "It is an adapter, and whether it loads depends on its base model."
                                           : "It is not the whole of a model."};
    }
    const Judgement judgement = judgeAsBuilt(model, part.className);
    if (!judgement.identity.known) {
        return {.reason = judgement.whyNot + describeClassOfType(model)};
    }
    if (!judgement.fit) {
        return {.reason = judgement.whyNot};
    }
    const KnownClass& known = *judgement.identity.known;
    const Fit& fit = *judgement.fit;
    reportFit(model, judgement, prefix, found, monitor);

    if (fit.faultCount() > 0) {
        return {Answer::WillNotLoad,
                fmt::format("As {}, {} would {}.", known.name(), known.loader(), describeFaults(fit))};
    }
    if (const std::string fault = config_keys::whyListsMislead(known.settings()); !fault.empty()) {
        found.push_back(misleadingLists(model, known, fault, prefix));
        return {Answer::WillNotLoad, fault};
    }
    return verdictOnSoundFit(model, known, fit, prefix);
}

/// It has no class if the index does not list it.
PipelinePart partOf(const Checkpoint& pipeline, const std::string& component)
{
    if (const Config* index = pipeline.config(pipelineIndex)) {
        for (const PipelinePart& part : partsIn(*index)) {
            if (part.folder == component) {
                return part;
            }
        }
    }
    return {.folder = component};
}

} // namespace

Verdict againstClass(const Checkpoint& checkpoint, Diagnoses& found, const Monitor& monitor)
{
    if (checkpoint.components.empty()) {
        return judgeModel(checkpoint, {}, found, monitor);
    }

    // Its class is not in the catalogue, and the pipeline runs without it.
    constexpr std::string_view safetyChecker = "safety_checker";
    std::vector<std::string> judged = checkpoint.components;
    const bool skipsChecker = judged.size() > 1 && std::erase(judged, safetyChecker) > 0;
    Verdict whole{Answer::Loads,
                  fmt::format("Every name and shape in {} is what its class wants.", listSome(judged, judged.size()))};
    if (skipsChecker) {
        whole.reason += " The safety_checker was not checked.";
    }
    for (const std::string& component : judged) {
        const Verdict part =
            judgeModel(componentOf(checkpoint, component), partOf(checkpoint, component), found, monitor);
        if (part.answer != Answer::Loads && whole.answer != Answer::WillNotLoad) {
            whole = {part.answer, component + ": " + part.reason};
        }
    }
    return whole;
}

} // namespace shardwright::checks
