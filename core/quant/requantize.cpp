#include "core/quant/requantize.h"

#include "core/quant/family.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/keys/key.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::quant {
namespace {

/// Encoders give their scales the dtype of the values.
DType workingTypeOf(const QuantizedWeight& weight)
{
    for (const TensorPtr& part : weight.parts) {
        if (part->dtype && part->dtype->kind() == DType::Kind::Float && part->dtype->blockBytes() == 2) {
            return *part->dtype;
        }
    }
    return DType::named("F32");
}

/// Whether a loader reads the parts as it reads the weight's own.
bool haveLayoutOf(const QuantizedWeight& weight, std::span<const EncodedPart> parts, const Scheme& scheme,
                  std::uint64_t group)
{
    Checkpoint alone;
    if (const std::string config = familyOf(scheme).configToRead(scheme, group); !config.empty()) {
        alone.configs.emplace_back("config.json", config);
    }
    for (const EncodedPart& part : parts) {
        alone.tensors.push_back(std::make_shared<Tensor>(tensorOf(fmt::format("w.{}", part.ending), part.data)));
    }
    sortTensors(alone.tensors);
    const std::vector<QuantizedWeight> found = findQuantized(alone);
    const auto essence = [](const QuantizedWeight::Layout& layout) {
        return std::tuple(layout.bits, layout.groupRows, layout.group, layout.zeroOffset, layout.isTransposed);
    };
    return found.size() == 1 && essence(found.front().layout) == essence(weight.layout);
}

/// The data in the form of the part that it replaces. Null if it has another.
DataPtr inFormOf(const Tensor& part, DataPtr data)
{
    // One scale for a whole tensor is stored with or without axes, and in any float type.
    if (part.elements() == 1U && elementCount(data->shape()) == 1U && data->shape() != part.shape) {
        data = generatedData(data->dtype(), part.data->shape(), [data](const Tile&, std::span<std::byte> out) {
            data->read(wholeTile(data->shape()), out);
        });
    }
    if (data->dtype().blockBytes() == 2 && data->dtype().kind() == DType::Kind::Float &&
        part.dtype == DType::named("F32")) {
        data = castData(data, *part.dtype);
    }
    if (data->dtype() != part.dtype || data->shape() != part.shape) {
        return nullptr;
    }
    return data;
}

} // namespace

std::optional<Requantized> requantize(const QuantizedWeight& weight, const DataPtr& values)
{
    const Scheme* scheme = writtenSchemeOf(weight);
    if (!scheme || !weight.values() || weight.isOfConv1d) {
        return std::nullopt;
    }
    const bool hasChoiceOfGroups = std::ranges::count(scheme->groups, weight.layout.group) > 0;
    const std::uint64_t group = hasChoiceOfGroups ? weight.layout.group : 0;
    if (!whyUnfit(*scheme, values->shape(), group).empty()) {
        return std::nullopt;
    }
    std::vector<EncodedPart> encoded = quantize(*scheme, castData(values, workingTypeOf(weight)), group, weight.name());
    if (!haveLayoutOf(weight, encoded, *scheme, group)) {
        return std::nullopt;
    }

    Requantized result;
    QuantizedWeight changed = weight;
    for (TensorPtr& part : changed.parts) {
        std::string_view ending = lastSegment(part->name);
        if (ending == "comfy_quant") { // It only names the format.
            result.parts.push_back(*part);
            continue;
        }
        if (ending == "scale_weight") { // ComfyUI's name for it.
            ending = "weight_scale";
        }
        const auto fresh = std::ranges::find(encoded, ending, &EncodedPart::ending);
        const DataPtr data = fresh == encoded.end() ? nullptr : inFormOf(*part, fresh->data);
        if (!data) {
            return std::nullopt;
        }
        encoded.erase(fresh);
        part = std::make_shared<Tensor>(result.parts.emplace_back(tensorOf(part->name, data)));
    }
    // compressed-tensors keeps the shape in a tensor, which stays as it is.
    std::erase_if(encoded, [](const EncodedPart& part) { return part.ending == "weight_shape"; });
    if (!encoded.empty()) {
        return std::nullopt;
    }
    result.values = changed.values();
    return result;
}

} // namespace shardwright::quant
