// transformers' Auto classes go by a config's model_type, and vLLM, llama.cpp and Ollama by its architectures.

#include "core/check/checks.h"
#include "core/fit/fit.h"
#include "core/model/catalogue/catalogue.h"
#include "core/model/model_classes.h"
#include "shardwright/edit/set_values.h"

#include <fmt/format.h>

namespace shardwright::checks {
namespace {

bool fitsExactly(const Checkpoint& checkpoint, const KnownClassPtr& known)
{
    if (!known) {
        return false;
    }
    const Fit fit = fitOf(checkpoint, *known);
    return fit.faultCount() == 0 && fit.spare.empty() && !fit.isBodyAlone && fit.withoutShape == 0;
}

/// The class of this model_type that has the same head as the named one. Null if there is none.
KnownClassPtr counterpartOf(const std::string& named, const std::string& type, const Config& config)
{
    const std::size_t head = named.rfind("For");
    const catalogue::Entry* family = catalogue::Catalogue::builtIn().entryOf(type);
    if (!family || head == std::string::npos) {
        return nullptr;
    }
    for (const auto& [name, model] : family->models) {
        if (name.ends_with(named.substr(head)) && modelTypeOfClass(name, config) == type) {
            return identify(config, name).known;
        }
    }
    return nullptr;
}

/// The fix is a guess: a later release, or the code that trained the model, may have a class of its own for the type.
Diagnosis unknownType(const Config& config, const KnownClass& named)
{
    const std::string ownType = modelTypeOfClass(named.name(), config);
    return {{.id = "unknown-model-type",
             .severity = Severity::Warning,
             .message = fmt::format("Its model_type is {}, which {} does not have, and the tensors are those of {}. "
                                    "The Auto classes refuse it.",
                                    config.json("model_type"), named.loader(), named.name()),
             .remedy = fmt::format("If it is a plain {}, set model_type to {}. Otherwise load it with the code that "
                                   "trained it, or with a later transformers.",
                                   named.name(), ownType),
             .file = config.file()},
            "Correct the config…",
            {setConfigStep("model_type", fmt::format(R"("{}")", ownType))}};
}

} // namespace

void modelType(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config();
    if (!config || model_classes::hasCustomCode(*config) || !listsWholeModel(checkpoint)) {
        return;
    }
    const Identity declared = identify(*config);
    if (declared.known || declared.className.empty()) {
        return;
    }
    const KnownClassPtr named = identify(*config, declared.className).known;
    if (!named || hasTypeOfClass(*config, *named)) {
        return;
    }

    const std::string type = config->string("model_type").value_or("");
    // Others, such as SpeechT5's vocoder, are published with a stale type, and loaded by their own class.
    const bool isLoadedByAutoClass = model_classes::predictsTokens(*config);
    if (isLoadedByAutoClass && !catalogue::Catalogue::builtIn().entryOf(type) && fitsExactly(checkpoint, named)) {
        found.push_back(unknownType(*config, *named));
        return;
    }

    // If both fit, the tensors do not tell which field is wrong.
    const KnownClassPtr ofType = counterpartOf(declared.className, type, *config);
    const bool doesNamedFit = fitsExactly(checkpoint, named);
    if (!ofType || doesNamedFit == fitsExactly(checkpoint, ofType)) {
        return;
    }

    std::string key = "architectures";
    std::string value = fmt::format(R"(["{}"])", ofType->name());
    std::string consequence = "Loaders that go by architectures, such as vLLM and llama.cpp, build the wrong model.";
    if (doesNamedFit) {
        key = "model_type";
        value = fmt::format(R"("{}")", modelTypeOfClass(named->name(), *config));
        consequence = "transformers' Auto classes go by model_type, and build the wrong model.";
    }
    const std::string fitting = doesNamedFit ? named->name() : ofType->name();
    found.push_back({{.id = "config-mismatch",
                      .message = fmt::format("It names the class {} and the model_type {}, and the tensors fit only "
                                             "{}. {}",
                                             declared.className, type, fitting, consequence),
                      .remedy = fmt::format("Set {} to {}. No weight has to change.", key, value),
                      .file = config->file()},
                     "Correct the config…",
                     {setConfigStep(key, value)},
                     /*isFixLossless=*/true});
}

} // namespace shardwright::checks
