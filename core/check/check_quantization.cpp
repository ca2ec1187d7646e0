#include "core/check/checks.h"
#include "core/fit/misstatements.h"
#include "core/model/key_roles.h"
#include "core/quant/config_block.h"
#include "core/quant/part_names.h"
#include "shardwright/base/text.h"
#include "shardwright/edit/set_values.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::checks {
namespace {

void reportIncompleteWeights(const Checkpoint& checkpoint, std::span<const QuantizedWeight> weights, Diagnoses& found)
{
    std::vector<std::string> absent;
    const QuantizedWeight* last = nullptr;
    for (const QuantizedWeight& weight : weights) {
        for (const std::string_view ending : weight.missing) {
            absent.push_back(part_names::keyOf(weight, ending));
            last = &weight;
        }
    }
    if (!last) {
        return;
    }

    std::string message = fmt::format("A weight that is quantized as {} lacks a part: there is no {}. Its codes mean "
                                      "nothing without it, and a loader fails or computes with random numbers.",
                                      last->scheme, listSome(absent));
    found.push_back({{.id = "incomplete-quantization",
                      .severity = Severity::Error,
                      .message = std::move(message),
                      .remedy = "Get the complete checkpoint, or quantize the original again.",
                      .file = std::string(checkpoint.fileOf(*last->parts.front())),
                      .tensors = std::move(absent)}});
}

/// These weights have all their parts and data, but no decoder understands them.
void reportUndecodedWeights(const Checkpoint& checkpoint, std::span<const QuantizedWeight> weights, Diagnoses& found)
{
    std::vector<std::string> names;
    const QuantizedWeight* first = nullptr;
    for (const QuantizedWeight& weight : weights) {
        const bool isUndecoded = weight.missing.empty() && !weight.decode && weight.parts.front()->data;
        if (!isUndecoded) {
            continue;
        }
        names.push_back(weight.parts.front()->name);
        if (!first) {
            first = &weight;
        }
    }
    if (!first) {
        return;
    }

    found.push_back(
        {{.id = "undecoded-quantization",
          .severity = Severity::Note,
          .message = fmt::format("The values of {} cannot be read. {}", listSome(names), first->whyUndecoded),
          .remedy = "Nothing, if their own loader reads them. They can still be renamed, dropped and copied.",
          .file = fileOfFirst(checkpoint, names),
          .tensors = names}});
}

void reportStaleSettings(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config();
    if (!config || !config->has(quant::usualBlock)) {
        return;
    }
    // Other methods may quantize while they load, or quantize only the cache.
    const std::string method = quant::Settings(checkpoint, {}).method;
    const auto isPlain = [](const TensorPtr& tensor) {
        return roles::isComputedBuffer(tensor->name) ||
               (tensor->holdsWideFloats() && roles::quantizedModule(tensor->name).empty());
    };
    if (!vocabulary::isListed("methods_that_store_codes", method) ||
        !std::ranges::all_of(checkpoint.tensors, isPlain)) {
        return;
    }
    found.push_back({{.id = "stale-quantization",
                      .message = fmt::format("It says that the model is quantized with {}, and every weight is plain. "
                                             "Loaders look for codes and scales that are not there.",
                                             method),
                      .remedy = "Remove quantization_config. Merging or dequantizing often leaves it behind.",
                      .file = config->file()},
                     "Remove quantization_config…",
                     {setConfigStep(quant::usualBlock, "null")},
                     /*isFixLossless=*/true});
}

Diagnosis diagnosisOf(const Misstatement& misstatement)
{
    Diagnosis diagnosis{{.id = "quantization-mismatch",
                         .message = misstatement.fault + " Loaders fail, or leave those layers at random.",
                         .remedy = "Use the config that was saved with these weights. Their shapes do not tell all of "
                                   "its settings.",
                         .file = "config.json",
                         .tensors = misstatement.tensors}};
    if (!misstatement.whichFail.empty()) {
        diagnosis.finding.severity = Severity::Warning;
        diagnosis.finding.message = misstatement.fault + " " + misstatement.whichFail;
    }
    for (const auto& [key, value] : misstatement.corrections) {
        diagnosis.fix.push_back(setConfigStep(key, value));
    }
    if (!diagnosis.fix.empty()) {
        diagnosis.finding.remedy = "Write the settings that the tensors show. No weight has to change.";
        diagnosis.fixLabel = "Correct the quantization settings…";
        diagnosis.isFixLossless = misstatement.assumption.empty();
    }
    if (!misstatement.assumption.empty()) {
        diagnosis.finding.remedy += " " + misstatement.assumption;
    }
    return diagnosis;
}

} // namespace

std::optional<Diagnosis> quantization(const Checkpoint& checkpoint, Diagnoses& found)
{
    if (!listsWholeModel(checkpoint)) {
        return std::nullopt;
    }
    const std::vector<QuantizedWeight> weights = findQuantized(checkpoint);
    reportStaleSettings(checkpoint, found);
    if (weights.empty()) {
        return std::nullopt;
    }
    // Read with the wrong settings, sound weights would seem to lack parts or to be of an unknown kind.
    if (const std::optional<Misstatement> misstatement = findMisstatement(checkpoint, weights)) {
        return found.emplace_back(diagnosisOf(*misstatement));
    }
    reportIncompleteWeights(checkpoint, weights, found);
    reportUndecodedWeights(checkpoint, weights, found);
    return std::nullopt;
}

} // namespace shardwright::checks
