#include "core/fit/mlx_layout.h"

#include "core/fit/logical_weights.h"
#include "core/model/key_roles.h"
#include "core/quant/config_block.h"
#include "shardwright/base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::mlx_layout {
namespace {

constexpr std::string_view stackSegment = ".switch_mlp.";

/// The slot of the experts in a stack. Null if the name is no stack's.
const Slot* slotOfStack(std::string_view name, const KnownClass& known)
{
    const std::size_t start = name.find(stackSegment);
    if (start == std::string_view::npos) {
        return nullptr;
    }
    const std::string firstExpert =
        fmt::format("{}.experts.0.{}", name.substr(0, start), name.substr(start + stackSegment.size()));
    return known.placeOf(firstExpert).slot;
}

} // namespace

bool isDeclared(const Checkpoint& checkpoint)
{
    const auto saysMlx = [](const MetadataEntry& entry) { return entry.key == "format" && entry.value == "mlx"; };
    const Config* config = checkpoint.config();
    return (config && quant::declaresMlx(*config)) || std::ranges::any_of(checkpoint.metadata, saysMlx);
}

bool hasOwnStacks(const Checkpoint& checkpoint)
{
    const auto isStack = [](const TensorPtr& tensor) { return contains(tensor->name, stackSegment); };
    return isDeclared(checkpoint) && std::ranges::any_of(checkpoint.tensors, isStack);
}

Checkpoint asTransformers(const Checkpoint& checkpoint, const KnownClass& known)
{
    Checkpoint plain;
    forEachLogicalWeight(checkpoint, [&](const LogicalWeight& weight) {
        Tensor tensor{.name = std::string(weight.name)};
        if (weight.shape) {
            tensor.shape = *weight.shape;
        }
        const Slot* slot = slotOfStack(weight.name, known);
        if (!slot || !weight.shape || weight.shape->empty() || weight.shape->front() != slot->members) {
            plain.tensors.push_back(std::make_shared<const Tensor>(std::move(tensor)));
            return;
        }
        tensor.shape = Shape(weight.shape->begin() + 1, weight.shape->end());
        for (std::uint64_t expert = 0; expert < slot->members; ++expert) {
            tensor.name = slot->nameOf(expert);
            plain.tensors.push_back(std::make_shared<const Tensor>(tensor));
        }
    });
    sortTensors(plain.tensors);
    return plain;
}

const Shape* shapeWantedOf(std::string_view name, const KnownClass& known)
{
    const Slot* stack = slotOfStack(name, known);
    if (stack && stack->shape) {
        return &*stack->shape;
    }
    return known.placeOf(name).shape;
}

bool followsTransformers(const Fit& fit)
{
    const auto isConvolution = [](const Misshapen& each) { return each.wanted.size() > 2; };
    const auto isOfTower = [](const NamedShape& each) { return roles::isVisionOrAudio(each.name); };
    return fit.unexpected.empty() && std::ranges::none_of(fit.misshapen, isConvolution) &&
           std::ranges::none_of(fit.missing, isOfTower);
}

} // namespace shardwright::mlx_layout
