#include "core/tasks/destinations.h"

#include "core/edit/gguf_steps.h"
#include "core/formats/container.h"
#include "core/llama_cpp/meta_layout.h"
#include "core/model/sections.h"
#include "core/model/tied_weights.h"
#include "core/quant/family.h"
#include "shardwright/analysis/health.h"
#include "shardwright/analysis/quantize_preview.h"
#include "shardwright/base/error.h"
#include "shardwright/edit/quantize.h"
#include "shardwright/edit/ties.h"
#include "shardwright/edit/to_mlc.h"
#include "shardwright/quant/quantized.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace shardwright {
namespace {

struct ExportDestination {
    std::string_view name;
    /// Adds the steps that the program needs after the weights that it cannot read have been made plain.
    void (*addSteps)(Recipe& steps, const Checkpoint& checkpoint, bool staysQuantized) = nullptr;
    std::string_view remark;
    /// A checkpoint that is laid out for this needs no steps of the program's own.
    std::optional<Runtime> runtime = {};
    /// It has its own ways with names and quantized weights, so only faults are mended for it.
    bool takesFileAsItIs = false;
};

constexpr auto allExportDestinations = std::to_array<ExportDestination>({
    {"transformers", nullptr, "Save it as safetensors."},
    {"vLLM", nullptr, "Save it as safetensors. The names are checked against transformers' class, and not vLLM's own."},
    {"llama.cpp, Ollama, LM Studio",
     [](Recipe& steps, const Checkpoint&, bool) { steps.push_back(toGgufStep({.scheme = "q4_k_m"})); },
     "Save it as one GGUF file. Quantize offers the other schemes, and can fit a size.", Runtime::LlamaCpp},
    {"MLX",
     [](Recipe& steps, const Checkpoint&, bool staysQuantized) {
         if (!staysQuantized) {
             steps.push_back(quantizeStep({.scheme = "mlx-4bit"}));
         }
     },
     "Save it as safetensors. Quantize offers MLX's other schemes."},
    {"MLC", [](Recipe& steps, const Checkpoint&, bool) { steps.push_back(mlcStep({.scheme = "q4f16_1"})); },
     "Save it as MLC. Edit the step to choose another scheme or a conversation template."},
    {.name = "ComfyUI", .remark = "Save it as one safetensors file.", .takesFileAsItIs = true},
    {"load_state_dict",
     [](Recipe& steps, const Checkpoint& checkpoint, bool) {
         const bool lacksHead = tied::isHeadDeclared(checkpoint) && tied::isHeadImplied(checkpoint);
         if (lacksHead || !checkpoint.ties.empty()) {
             steps.push_back(untieStep(/*optional=*/true));
         }
     },
     "Save it as one PyTorch or safetensors file. A strict load wants every tied name stored."},
});

/// No program runs a training checkpoint, so its model is taken out of it first.
Recipe stepsToMend(const CheckpointPtr& checkpoint, const Monitor& monitor)
{
    std::vector<Diagnosis> diagnoses = checkHealth(*checkpoint, monitor);
    const auto nested = std::ranges::find(diagnoses, "nested", [](const Diagnosis& each) { return each.finding.id; });
    if (nested == diagnoses.end() || !sections::holdWholeModelInOne(*checkpoint)) {
        return losslessFixes(checkpoint, diagnoses, monitor);
    }
    Recipe steps = nested->fix;
    const CheckpointPtr model = applyRecipe(steps, checkpoint, monitor).checkpoint;
    std::ranges::copy(losslessFixes(model, checkHealth(*model, monitor), monitor), std::back_inserter(steps));
    return steps;
}

bool isReadBy(const QuantizedWeight& weight, std::string_view destination)
{
    const auto scheme = std::ranges::find(schemes(), weight.scheme, &Scheme::name);
    return scheme != schemes().end() && std::ranges::count(scheme->loaders, destination) > 0;
}

std::optional<double> overallError(const QuantizePreview& preview)
{
    double squares = 0;
    double elements = 0;
    for (const QuantizePreview::Row& row : preview.rows) {
        if (row.error) {
            const auto count = static_cast<double>(elementCount(row.shape).value_or(0));
            squares += *row.error * *row.error * count;
            elements += count;
        }
    }
    if (elements == 0) {
        return std::nullopt;
    }
    return std::sqrt(squares / elements);
}

} // namespace

std::vector<std::string> quantizedDestinationsOf(const Checkpoint& checkpoint)
{
    std::vector<std::string> names;
    for (const Scheme& scheme : schemes()) {
        if (!quant::suitsCheckpoint(scheme, checkpoint)) {
            continue;
        }
        for (const std::string_view loader : scheme.loaders) {
            if (std::ranges::count(names, loader) == 0) {
                names.emplace_back(loader);
            }
        }
    }
    return names;
}

SchemeOutcome tryScheme(const CheckpointPtr& checkpoint, const std::string& scheme, const Monitor& monitor)
{
    try {
        const QuantizePreview preview =
            previewQuantizing(checkpoint, planQuantizing(*checkpoint, {.scheme = scheme}), monitor);
        SchemeOutcome outcome{scheme, preview.bytesAfter, overallError(preview)};
        if (!preview.warnings.empty()) {
            outcome.remark = preview.warnings.front();
        }
        return outcome;
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return {.scheme = scheme, .remark = error.problem().cause};
    }
}

std::vector<std::string> exportDestinations()
{
    std::vector<std::string> names;
    for (const ExportDestination& destination : allExportDestinations) {
        names.emplace_back(destination.name);
    }
    return names;
}

ExportPlan planExport(const CheckpointPtr& checkpoint, std::string_view destination, const Monitor& monitor)
{
    const auto found = std::ranges::find(allExportDestinations, destination, &ExportDestination::name);
    const Runtime runtime = containerOf(*checkpoint).runtime;
    if (found == allExportDestinations.end() || (runtime != Runtime::Python && runtime != Runtime::LlamaCpp)) {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "Its tensors have names that cannot be converted for " + std::string(destination) + ".",
                     .remedy = "Start from the model as transformers saves it."});
    }
    ExportPlan plan{stepsToMend(checkpoint, monitor), std::string(found->remark)};
    if (found->takesFileAsItIs && runtime == Runtime::LlamaCpp) {
        plan.remark = "Its GGUF nodes read the file as it is.";
    } else if (runtime != found->runtime) {
        plan.format = usualContainer().id;
    }
    if (found->takesFileAsItIs) {
        return plan;
    }
    if (llama_cpp::hasMetaLayout(*checkpoint)) {
        plan.steps.push_back(toTransformersStep());
    }
    if (runtime == found->runtime) {
        return plan;
    }
    if (runtime == Runtime::LlamaCpp) {
        plan.steps.push_back(toTransformersStep());
    }
    const CheckpointPtr mended = applyRecipe(plan.steps, checkpoint, monitor).checkpoint;
    if (const Verdict verdict = examine(*mended, monitor).verdict; verdict.answer != Verdict::Answer::Loads) {
        plan.remark += " " + verdict.reason;
    }

    const std::vector<QuantizedWeight> weights = findQuantized(*mended);
    const bool readsAll = std::ranges::all_of(weights, [&](const auto& each) { return isReadBy(each, destination); });
    if (!readsAll) {
        plan.steps.push_back(dequantizeStep());
    }
    if (found->addSteps) {
        found->addSteps(plan.steps, *mended, readsAll && !weights.empty());
    }
    if (!readsAll) {
        plan.remark +=
            fmt::format(" Its scheme is not one for {}, and what that lost stays lost. If you have the plain "
                        "model, or can undo the quantizing, start from there.",
                        destination);
    }
    return plan;
}

} // namespace shardwright
