#include "core/edit/merge_quantized.h"

#include "core/quant/requantize.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/edit/quantize.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace shardwright::lora {

void Requantizer::prepare(std::span<const std::string> modules)
{
    for (const std::string& module : modules) {
        const QuantizedWeight* weight = m_surgery.weightOfModule(module);
        const bool hasOnlyNames = weight && !weight->parts.front()->data;
        if (!weight || hasOnlyNames || (weight->values() && quant::requantize(*weight, weight->values()))) {
            continue;
        }
        const std::string scheme(weight->scheme);
        m_surgery.runFirst(*dequantizeStep());
        m_surgery.warn(
            fmt::format("The model is quantized as {}, in a layout that Shardwright reads and does not write. "
                        "So the merged model is plain, and larger. Add a quantize step to shrink it again.",
                        scheme));
        return;
    }
}

void Requantizer::store(const QuantizedWeight& weight, const DataPtr& merged)
{
    std::optional<quant::Requantized> again;
    if (merged) {
        again = quant::requantize(weight, merged);
    }
    for (std::size_t i = 0; i < weight.parts.size(); ++i) {
        m_surgery.change(weight.parts[i], again ? again->parts[i] : *weight.parts[i]);
    }
    if (again) {
        m_changes.push_back({weight.values(), merged, again->values});
    }
    if (std::ranges::count(m_schemes, weight.scheme) == 0) {
        m_schemes.emplace_back(weight.scheme);
    }
}

void Requantizer::finish()
{
    constexpr std::size_t mostSampled = 8;
    const std::size_t sampled = std::min(mostSampled, m_changes.size());
    double updateSquares = 0;
    double errorSquares = 0;
    double keptProducts = 0;
    for (std::size_t turn = 0; turn < sampled; ++turn) {
        m_surgery.monitor().throwIfCancelled();
        const Change& change = m_changes[turn * m_changes.size() / sampled];
        const Tile tile = Tiling(change.wanted->shape())[0];
        const Buffer<float> before = readFloats(*change.before, tile);
        const Buffer<float> wanted = readFloats(*change.wanted, tile);
        const Buffer<float> stored = readFloats(*change.stored, tile);
        for (std::size_t i = 0; i < before.size(); ++i) {
            const double update = static_cast<double>(wanted[i]) - before[i];
            const double error = static_cast<double>(stored[i]) - wanted[i];
            updateSquares += update * update;
            errorSquares += error * error;
            keptProducts += update * (update + error);
        }
    }
    if (updateSquares == 0) {
        return;
    }

    // The old values lie on the scheme's grid, so a small update is rounded back to where it started.
    const double kept = std::clamp(keptProducts / updateSquares, 0.0, 1.0);
    const double error = std::sqrt(errorSquares / updateSquares);
    const std::string cost = fmt::format(
        "The merged weights are quantized as {} again. In a sample of {}, that keeps {:.0f}% of the adapter's change, "
        "with a rounding error of {:.2g} times its size.",
        listSome(m_schemes), countOf(sampled, "weight"), 100 * kept, error);
    constexpr double enough = 0.9;
    if (kept < enough || error > 1) {
        m_surgery.warn(cost + " To keep all of it, put a dequantize step first, or merge into the unquantized model.");
    } else {
        m_surgery.note(cost);
    }
}

} // namespace shardwright::lora
