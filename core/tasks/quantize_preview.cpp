#include "shardwright/analysis/quantize_preview.h"

#include "core/quant/family.h"
#include "core/quant/gguf/gguf.h"
#include "core/tasks/weight_sample.h"
#include "shardwright/analysis/summary.h"
#include "shardwright/analysis/value_diff.h"
#include "shardwright/base/error.h"
#include "shardwright/base/parallel.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/numeric/values.h"
#include "shardwright/quant/quantized.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <unordered_set>

namespace shardwright {
namespace {

/// The weights that are quantized in `after`, and were not so in `before`.
std::vector<QuantizedWeight> newlyQuantized(const Checkpoint& before, const Checkpoint& after)
{
    std::vector<QuantizedWeight> weights = findQuantized(after);
    std::erase_if(weights, [&](const QuantizedWeight& weight) {
        const TensorPtr& codes = weight.parts.front();
        const bool isUntouched = before.find(codes->name) == codes.get();
        return isUntouched || std::ranges::count(schemes(), weight.scheme, &Scheme::name) == 0;
    });
    return weights;
}

/// A conversion renames, fuses or stacks first, and then this is the first of the weight's sources. It may be null.
const Tensor* sourceOf(const Checkpoint& before, const QuantizedWeight& weight)
{
    if (const Tensor* source = before.find(weight.name())) {
        return source;
    }
    return weight.parts.front()->original.get();
}

QuantizePreview::Row rowOfQuantized(const Checkpoint& before, const QuantizedWeight& weight)
{
    QuantizePreview::Row row{
        .name = weight.name(), .shape = weight.shape.value_or(Shape()), .scheme = weight.scheme, .bytesAfter = 0};
    const Tensor* source = sourceOf(before, weight);
    if (source && (source->name == row.name || source->elements() == elementCount(row.shape))) {
        row.bytesBefore = source->bytes();
    }
    for (const TensorPtr& part : weight.parts) {
        row.bytesAfter = checkedAdd(row.bytesAfter, part->bytes());
    }
    return row;
}

QuantizePreview::Row rowOfSkipped(const SkippedWeight& skipped)
{
    const Tensor& tensor = *skipped.tensor;
    return {.name = tensor.name,
            .shape = tensor.shape.value_or(Shape()),
            .reason = skipped.reason,
            .bytesBefore = tensor.bytes(),
            .bytesAfter = tensor.bytes()};
}

/// The values that a weight is made from. Null if they cannot be read.
DataPtr valuesToSample(const Checkpoint& before, const QuantizedWeight& weight)
{
    const Tensor* source = sourceOf(before, weight);
    if (!source || !source->data || source->data->shape().size() < 2) {
        return nullptr;
    }
    if (!holdsNumbers(source->data->dtype())) {
        return quant::decodedBlocks(source->data);
    }
    return source->data;
}

/// Gives the rows their errors. `rows` has one for each of the weights.
void sampleErrors(const Checkpoint& before, std::span<const QuantizedWeight> weights,
                  std::span<QuantizePreview::Row> rows, const Monitor& monitor)
{
    if (weights.empty()) {
        return;
    }

    // The samples together take a second or two, however many weights there are.
    constexpr std::size_t mostSamples = 2000;
    constexpr std::uint64_t elementsInAll = 64 << 20;
    constexpr std::uint64_t mostElementsInOne = 1 << 18;
    const std::uint64_t elements = std::min<std::uint64_t>(elementsInAll / weights.size(), mostElementsInOne);
    const std::size_t stride = weights.size() / mostSamples + 1;
    const std::size_t samples = (weights.size() + stride - 1) / stride;

    std::atomic<std::uint64_t> done = 0;
    parallelFor(samples, [&](std::size_t turn) {
        const std::uint64_t doneSoFar = done.fetch_add(stride) + stride;
        monitor.report({"Sampling", doneSoFar, weights.size()});

        const std::size_t index = turn * stride;
        const QuantizedWeight& weight = weights[index];
        if (const DataPtr values = valuesToSample(before, weight)) {
            const WeightSample sample(values, elements);
            rows[index].error = sample.errorOf(schemeNamed(weight.scheme), weight.layout.group);
        }
    });
}

Recipe stepsOfPlan(std::span<const QuantizeOptions> plan)
{
    Recipe steps;
    for (const QuantizeOptions& options : plan) {
        // The user's exceptions can take all that a preset's later step was for.
        const bool mayMatchNothing = !steps.empty() && !options.skip.empty();
        steps.push_back(quantizeStep(options, mayMatchNothing));
    }
    return steps;
}

} // namespace

std::string QuantizePreview::describeSizes() const
{
    if (!bytesBefore || !bytesAfter) {
        return {};
    }
    std::string text = fmt::format("{} → {}", formatBytes(*bytesBefore), formatBytes(*bytesAfter));
    if (const std::uint64_t count = parameters.value_or(0); count > 0) {
        constexpr double bitsPerByte = 8;
        const double bitsBefore = bitsPerByte * static_cast<double>(*bytesBefore) / static_cast<double>(count);
        const double bitsAfter = bitsPerByte * static_cast<double>(*bytesAfter) / static_cast<double>(count);
        text += fmt::format(", {:.2f} → {:.2f} bits per weight", bitsBefore, bitsAfter);
    }
    return text;
}

QuantizePreview previewQuantizing(const CheckpointPtr& checkpoint, std::span<const QuantizeOptions> plan,
                                  const Monitor& monitor)
{
    QuantizePreview preview{.steps = stepsOfPlan(plan)};
    const StepResult result = applyRecipe(preview.steps, checkpoint, monitor);
    preview.warnings = result.warnings;
    std::ranges::move(loaderWarnings(*result.checkpoint), std::back_inserter(preview.warnings));
    for (const std::string& note : result.notes) {
        if (std::ranges::count(result.routineNotes, note) == 0) {
            preview.notes.push_back(note);
        }
    }

    const Summary before = summarize(*checkpoint);
    const Summary after = summarize(*result.checkpoint);
    preview.parameters = after.parameters;
    preview.bytesBefore = before.bytes;
    preview.bytesAfter = after.bytes;

    const std::vector<QuantizedWeight> weights = newlyQuantized(*checkpoint, *result.checkpoint);
    std::unordered_set<std::string> quantized;
    for (const QuantizedWeight& weight : weights) {
        preview.rows.push_back(rowOfQuantized(*checkpoint, weight));
        quantized.insert(weight.name());
    }
    sampleErrors(*checkpoint, weights, preview.rows, monitor);
    std::ranges::stable_sort(preview.rows, std::greater(), &QuantizePreview::Row::error);

    if (result.checkpoint->format != checkpoint->format && containerOf(*result.checkpoint).hasBlockTypes) {
        return preview; // The weights have other names now.
    }
    // A later step of the plan may have taken a weight that the first one skips.
    for (const SkippedWeight& skipped : chooseForQuantizing(*checkpoint, plan.front()).skipped) {
        if (!quantized.contains(skipped.tensor->name)) {
            preview.rows.push_back(rowOfSkipped(skipped));
        }
    }
    return preview;
}

} // namespace shardwright
