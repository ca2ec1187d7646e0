#include "core/fit/misstatements.h"
#include "core/fit/mlx_layout.h"
#include "core/quant/config_block.h"
#include "core/quant/mlx/mlx.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace shardwright {
namespace {

struct Packing {
    std::uint64_t bits = 0;
    std::uint64_t group = 0;

    auto operator<=>(const Packing&) const = default;
    /// This much the shapes of the codes and the scales show by themselves.
    std::uint64_t bitsInGroup() const { return bits * group; }
    OrderedJson json() const { return {{"group_size", group}, {"bits", bits}}; }
};

Packing statedFor(const QuantizedWeight& weight, const quant::Settings& settings)
{
    const quant::Settings::Mlx& stated = settings.mlxOf(weight.module);
    if (!settings.mlxOverrides.contains(weight.module)) {
        return {stated.bits, stated.group};
    }
    // What a module's own entry leaves out is MLX's default, and not the model's setting.
    constexpr Packing usual{.bits = 4, .group = 64};
    return {stated.bits > 0 ? stated.bits : usual.bits, stated.group > 0 ? stated.group : usual.group};
}

/// The width of the rows that the class wants tells the groups from the bits. Nothing if the class does not know the
/// weight, or wants a shape that no packing gives.
std::optional<Packing> packingByClass(const QuantizedWeight& weight, const Model& model)
{
    if (!model.classOf() || !weight.shape || weight.shape->size() < 2) {
        return std::nullopt;
    }
    const Shape* wanted = mlx_layout::shapeWantedOf(weight.name(), *model.classOf());
    const Shape& read = *weight.shape;
    if (!wanted || wanted->size() != 2 || wanted->front() != read[read.size() - 2]) {
        return std::nullopt;
    }
    const std::uint64_t groups = read.back() / weight.layout.group;
    const std::uint64_t bitsInGroup = weight.layout.bits * weight.layout.group;
    if (groups == 0 || wanted->back() % groups != 0 ||
        !quant::isMlxAffinePacking(bitsInGroup, wanted->back() / groups)) {
        return std::nullopt;
    }
    const std::uint64_t group = wanted->back() / groups;
    return Packing{bitsInGroup / group, group};
}

/// The commonest packing, and an entry for each module that has another.
OrderedJson blockFor(std::span<const QuantizedWeight> weights, std::span<const Packing> packings)
{
    std::map<Packing, std::size_t> counts;
    for (const Packing& packing : packings) {
        ++counts[packing];
    }
    const Packing usual = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;

    // An ordered object searches its keys at each insertion, so the entries are put together as a list.
    OrderedJson block = usual.json();
    auto& entries = block.get_ref<OrderedJson::object_t&>();
    for (std::size_t position = 0; position < weights.size(); ++position) {
        if (packings[position] != usual) {
            entries.push_back({std::string(weights[position].module), packings[position].json()});
        }
    }
    return block;
}

/// A config that gives the model another width makes the class want other rows too. The norms show that.
bool doPlainVectorsFit(const Model& model)
{
    return std::ranges::all_of(model.checkpoint().tensors, [&](const TensorPtr& tensor) {
        const bool isVector = tensor->shape && tensor->shape->size() == 1;
        const Place place = isVector ? model.placeOf(tensor->name) : Place();
        return !place || place.accepts(*tensor->shape);
    });
}

} // namespace

std::optional<Misstatement> findMlxMisstatement(const Model& model, const quant::Settings& settings,
                                                std::span<const QuantizedWeight> weights)
{
    const Config& config = *model.checkpoint().config();
    const bool hasBlock = settings.method == "mlx";
    const auto isAffine = [](const QuantizedWeight& weight) { return weight.part("biases") != nullptr; };
    const bool namesOtherMethod = !hasBlock && !settings.method.empty() && settings.method != "unknown";
    if (namesOtherMethod || !std::ranges::all_of(weights, isAffine)) {
        return std::nullopt;
    }

    std::vector<Packing> packings;
    for (const QuantizedWeight& weight : weights) {
        if (const std::optional<Packing> packing = packingByClass(weight, model)) {
            packings.push_back(*packing);
        }
    }
    const bool areAllKnown = packings.size() == weights.size() && doPlainVectorsFit(model);

    Misstatement found;
    for (std::size_t position = 0; position < weights.size(); ++position) {
        const QuantizedWeight& weight = weights[position];
        const Packing stated = statedFor(weight, settings);
        const Packing read{weight.layout.bits, weight.layout.group};
        const bool isRight = areAllKnown ? stated == packings[position] : stated.bitsInGroup() == read.bitsInGroup();
        if (isRight) {
            continue;
        }
        found.tensors.push_back(weight.parts.front()->name);
        if (found.fault.empty() && stated.group == 0) {
            found.fault = fmt::format("It gives no group_size for {}.", weight.module);
        } else if (found.fault.empty()) {
            found.fault = fmt::format("It gives {} bits in groups of {} for {}, which is packed otherwise.",
                                      stated.bits, stated.group, weight.module);
        }
    }
    if (found.tensors.empty()) {
        return std::nullopt;
    }
    if (hasBlock) {
        found.whichFail = "Loaders fail on that, unless they go by the shapes as the latest mlx-lm does.";
    } else {
        found.fault = "It has no quantization settings under MLX's key, and the weights are quantized for MLX.";
    }

    if (areAllKnown) {
        const std::string block = dumpJson(blockFor(weights, packings));
        found.corrections.emplace_back(quant::mlxBlock, block);
        if (config.has(quant::usualBlock)) { // mlx-lm writes the same under both names.
            found.corrections.emplace_back(quant::usualBlock, block);
        }
    }
    return found;
}

} // namespace shardwright
