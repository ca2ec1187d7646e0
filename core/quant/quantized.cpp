#include "shardwright/quant/quantized.h"

#include "shardwright/base/parallel.h"
#include "shardwright/keys/key.h"
#include "shardwright/numeric/values.h"
#include "shardwright/quant/internal/families.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_set>
#include <utility>

namespace shardwright {
namespace {

/// No module has more tensors than this on one side of any of them.
constexpr std::size_t reach = 24;

/// The module that a tensor shows to be quantized, or at least to be worth a look. Empty if it shows none.
std::string_view suspectedModule(const Tensor& tensor)
{
    const std::string_view ending = lastSegment(tensor.name);
    if (tensor.dtype && tensor.dtype->kind() == DType::Kind::Block) {
        return ending == "weight" ? parentKey(tensor.name) : tensor.name;
    }
    if (ending == "weight") {
        return tensor.dtype && (tensor.dtype->blockBytes() == 1 || tensor.dtype->name() == "U32")
                   ? parentKey(tensor.name)
                   : "";
    }
    if (ending == "absmax" || ending.starts_with("bitsandbytes__")) {
        return std::string_view(tensor.name).substr(0, tensor.name.rfind(".weight."));
    }
    if (ending.ends_with("_proj_blocks") || ending.ends_with("_proj_scales")) {
        return std::string_view(tensor.name).substr(0, tensor.name.rfind('_'));
    }
    constexpr std::array<std::string_view, 10> signs{"weight_scale_inv", "weight_scale", "scales",   "biases",
                                                     "qweight",          "qzeros",       "q_weight", "q_scale",
                                                     "weight_packed",    "SCB"};
    return std::ranges::find(signs, ending) != signs.end() ? parentKey(tensor.name) : "";
}

/// The neighbours of a tensor that lie in its module. Searching the whole checkpoint for each would take far longer.
std::span<const TensorPtr> neighboursIn(std::string_view module, std::span<const TensorPtr> tensors,
                                        std::size_t position)
{

    std::size_t first = position;
    std::size_t last = position;
    while (first > 0 && position - first < reach && tensors[first - 1]->name.starts_with(module)) {
        --first;
    }
    while (last + 1 < tensors.size() && last - position < reach && tensors[last + 1]->name.starts_with(module)) {
        ++last;
    }
    return tensors.subspan(first, last - first + 1);
}

/// The weights whose first telling tensor lies from `begin` to before `end`.
std::vector<QuantizedWeight> findBetween(std::span<const TensorPtr> tensors, std::size_t begin, std::size_t end,
                                         const quant::Settings& settings)
{
    std::vector<QuantizedWeight> weights;
    std::string_view last;
    for (std::size_t position = begin - std::min(begin, reach); position < end; ++position) {
        const std::string_view name = suspectedModule(*tensors[position]);
        if (name.empty() || name == std::exchange(last, name) || position < begin) {
            continue;
        }
        const quant::Module module{name, neighboursIn(name, tensors, position), settings};
        for (const auto recognise :
             {quant::recogniseGguf, quant::recogniseBitsAndBytes, quant::recogniseGptOss, quant::recognisePacked,
              quant::recogniseAwqOrGptq, quant::recogniseMlc, quant::recogniseMlx, quant::recogniseScaled}) {
            if (auto weight = recognise(module); weight && !weight->parts.empty()) {
                weight->position = position;
                weights.push_back(std::move(*weight));
                break;
            }
        }
    }
    return weights;
}

} // namespace

std::size_t QuantizedWeight::positionOf(const TensorPtr& part, const Checkpoint& checkpoint) const
{
    const auto first = checkpoint.tensors.begin() + static_cast<std::ptrdiff_t>(position - std::min(position, reach));
    return static_cast<std::size_t>(std::find(first, checkpoint.tensors.end(), part) - checkpoint.tensors.begin());
}

std::string QuantizedWeight::name() const
{
    return std::string(module) + (isBare ? "" : ".weight");
}

DataPtr QuantizedWeight::part(std::string_view ending) const
{
    const auto found = std::ranges::find_if(parts, [&](const TensorPtr& each) {
        return std::string_view(each->name).substr(std::min(module.size() + 1, each->name.size())) == ending;
    });
    return found == parts.end() ? nullptr : (*found)->data;
}

DataPtr QuantizedWeight::values() const
{
    const bool hasData = std::ranges::all_of(parts, [](const TensorPtr& each) { return each->data != nullptr; });
    return decode && shape && missing.empty() && hasData ? decode(*this) : nullptr;
}

std::vector<QuantizedWeight> findQuantized(const Checkpoint& checkpoint)
{
    constexpr std::size_t batch = 2048;
    const quant::Settings settings(checkpoint);
    const std::size_t count = checkpoint.tensors.size();
    std::vector<std::vector<QuantizedWeight>> batches((count + batch - 1) / batch);
    parallelFor(batches.size(), [&](std::size_t i) {
        batches[i] = findBetween(checkpoint.tensors, i * batch, std::min(count, (i + 1) * batch), settings);
    });
    std::vector<QuantizedWeight> weights;
    weights.reserve(
        std::transform_reduce(batches.begin(), batches.end(), std::size_t{0}, std::plus(), std::ranges::size));
    for (std::vector<QuantizedWeight>& found : batches) {
        std::ranges::move(found, std::back_inserter(weights));
    }
    return weights;
}

std::vector<LogicalTensor> logicalTensors(const Checkpoint& checkpoint)
{
    std::vector<LogicalTensor> tensors;
    std::unordered_set<const Tensor*> taken;
    for (const QuantizedWeight& weight : findQuantized(checkpoint)) {
        // What cannot be decoded is shown as the tensors that are stored.
        if (DataPtr values = weight.values();
            values || (weight.shape && weight.missing.empty() && !weight.parts.front()->data)) {
            tensors.push_back({weight.name(), weight.shape, weight.parts.front(), weight.scheme, std::move(values)});
            std::ranges::transform(weight.parts, std::inserter(taken, taken.end()), &TensorPtr::get);
        }
    }
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (!taken.contains(tensor.get())) {
            tensors.push_back({tensor->name,
                               tensor->shape,
                               tensor,
                               {},
                               tensor->data && holdsNumbers(tensor->data->dtype()) ? tensor->data : nullptr});
        }
    }
    if (!taken.empty()) {
        std::ranges::sort(tensors, naturalLess, &LogicalTensor::name);
    }
    return tensors;
}

} // namespace shardwright
