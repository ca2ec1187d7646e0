#include "core/model/mlx_adapter.h"

#include "core/model/key_roles.h"
#include "core/model/peft.h"
#include "shardwright/keys/key.h"

#include <algorithm>

namespace shardwright::mlx_adapter {
namespace {

/// llama.cpp has the same segment, after the whole name of the weight.
bool isFirstFactor(std::string_view key)
{
    return lastSegment(key) == downSegment && !roles::isWeight(parentKey(key));
}

} // namespace

bool isOne(const Checkpoint& checkpoint)
{
    const auto isOfAdapter = [](const std::string& key) {
        const std::string_view segment = lastSegment(key);
        return segment == downSegment || segment == upSegment || segment == magnitudeSegment;
    };
    return std::ranges::all_of(checkpoint.tensors, isOfAdapter, &Tensor::name) &&
           std::ranges::any_of(checkpoint.tensors, isFirstFactor, &Tensor::name);
}

std::optional<std::uint64_t> rankOf(const Tensor& tensor)
{
    if (!isFirstFactor(tensor.name) || !tensor.shape) {
        return std::nullopt;
    }
    // It is [in, rank] for a Linear, and [experts, rank, in] for a stack.
    const Shape& shape = *tensor.shape;
    if (shape.size() != 2 && shape.size() != 3) {
        return std::nullopt;
    }
    return shape[1];
}

Config makeConfig(const Settings& settings)
{
    const OrderedJson parameters{
        {"rank", settings.rank}, {"scale", settings.scale}, {"dropout", 0.0}, {"keys", settings.modules}};
    const OrderedJson config{{"fine_tune_type", "lora"}, {layersKey, -1}, {"lora_parameters", parameters}};
    return {peft::configFile, dumpJson(config, 2) + "\n"};
}

} // namespace shardwright::mlx_adapter
