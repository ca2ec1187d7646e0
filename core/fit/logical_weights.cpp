#include "core/fit/logical_weights.h"

#include "core/quant/companion_names.h"
#include "core/quant/config_block.h"
#include "core/quant/declared_schemes.h"
#include "shardwright/quant/quantized.h"

namespace shardwright {
namespace {

const Shape* shapeIfKnown(const std::optional<Shape>& shape)
{
    return shape ? &*shape : nullptr;
}

} // namespace

bool declaresQuantization(const Checkpoint& checkpoint)
{
    const Config* config = checkpoint.config();
    const bool hasBlock = config && (config->has(quant::usualBlock) || config->has(quant::mlxBlock));
    // Its file is often left beside a plain model.
    const auto isPlain = [](const TensorPtr& tensor) { return !tensor->name.ends_with("_scale"); };
    const bool isOfModelOpt =
        checkpoint.config("hf_quant_config.json") && !std::ranges::all_of(checkpoint.tensors, isPlain);
    return hasBlock || isOfModelOpt || !quant::declaredSchemes(checkpoint).empty();
}

void forEachLogicalWeight(const Checkpoint& checkpoint, const std::function<void(const LogicalWeight&)>& take)
{
    if (!declaresQuantization(checkpoint)) {
        for (const TensorPtr& tensor : checkpoint.tensors) {
            take({tensor->name, shapeIfKnown(tensor->shape)});
        }
        return;
    }

    std::vector<bool> isPart(checkpoint.tensors.size());
    for (const QuantizedWeight& weight : findQuantized(checkpoint)) {
        for (const TensorPtr& part : weight.parts) {
            isPart[weight.positionOf(part, checkpoint)] = true;
        }
        take({weight.name(), shapeIfKnown(weight.shape), true});
    }
    for (std::size_t position = 0; position < checkpoint.tensors.size(); ++position) {
        const Tensor& tensor = *checkpoint.tensors[position];
        if (isPart[position] || quant::isCacheScale(tensor.name) || quant::isNamedAsCompanion(tensor.name)) {
            continue;
        }
        take({tensor.name, shapeIfKnown(tensor.shape)});
    }
}

} // namespace shardwright
