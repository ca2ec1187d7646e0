#include "shardwright/base/internal/json.h"
#include "shardwright/quant/internal/families.h"

#include <algorithm>

namespace shardwright::quant {
namespace {

std::uint64_t positive(std::optional<std::int64_t> number)
{
    return static_cast<std::uint64_t>(std::clamp<std::int64_t>(number.value_or(0), 0, 1 << 30));
}

Settings::Mlx mlxSettingsIn(const Json& object)
{
    const auto number = [&](const char* key) {
        return object.contains(key) && object.at(key).is_number_integer() ? positive(object.at(key).get<std::int64_t>())
                                                                          : 0;
    };
    return {static_cast<unsigned>(number("bits")), number("group_size")};
}

} // namespace

Settings::Settings(const Checkpoint& checkpoint)
{
    for (const Config& config : checkpoint.configs) {
        std::string scope = config.has("text_config.quantization_config") ? "text_config.quantization_config." : "";
        scope = config.has("quantization_config") ? "quantization_config." : scope;
        if (config.file() == "mlc-chat-config.json") {
            mlcScheme = config.string("quantization").value_or("");
        } else if (config.has("quantization.bits")) {
            const Json all = Json::parse(strictJson(config.json("quantization")));
            mlx = mlxSettingsIn(all);
            for (const auto& item : all.items()) {
                mlxOverrides[item.key()] = item.value().is_object() ? mlxSettingsIn(item.value()) : Mlx();
            }
        } else if (method.empty() && (!scope.empty() || config.file().starts_with("quant"))) {
            method = config.string(scope + "quant_method").value_or("");
            version = config.string(scope + "version").value_or("");
            const std::vector<std::string> groups = config.keys(scope + "config_groups");
            bits = static_cast<unsigned>(positive(config.integer(
                scope + (groups.size() == 1 ? "config_groups." + groups.front() + ".weights.num_bits" : "bits"))));
            group = positive(config.integer(scope + "group_size"));
            isGptqV2 = config.string(scope + "checkpoint_format") == "gptq_v2";
            hasActOrder = config.boolean(scope + "desc_act").value_or(false);
            block = config.sizes(scope + "weight_block_size");
        }
    }
}

const TensorPtr* Module::find(std::string_view ending) const
{
    const auto found = std::ranges::find_if(tensors, [&](const TensorPtr& tensor) {
        return tensor->name.size() == name.size() + 1 + ending.size() && tensor->name.ends_with(ending) &&
               (tensor->name[name.size()] == '.' ||
                (name.ends_with("_proj") && (ending == "blocks" || ending == "scales")));
    });
    return found == tensors.end() ? nullptr : &*found;
}

const Shape& Module::shapeOf(std::string_view ending) const
{
    static const Shape unknown;
    const TensorPtr* tensor = find(ending);
    if (!tensor) {
        return unknown;
    }
    const std::optional<Shape>& shape = (*tensor)->shape;
    return shape && elementCount(*shape).value_or(0) > 0 ? *shape : unknown;
}

std::string_view Module::dtypeOf(std::string_view ending) const
{
    const TensorPtr* tensor = find(ending);
    const std::optional<DType> dtype = tensor ? (*tensor)->dtype : std::nullopt;
    return dtype ? dtype->name() : "";
}

QuantizedWeight Module::gather(std::string_view scheme, std::initializer_list<std::string_view> needed,
                               std::initializer_list<std::string_view> optional) const
{
    QuantizedWeight weight{.module = name, .scheme = scheme};
    weight.parts.reserve(needed.size());
    for (const std::string_view ending : needed) {
        if (const TensorPtr* part = find(ending)) {
            weight.parts.push_back(*part);
        } else {
            weight.missing.push_back(ending);
        }
    }
    for (const std::string_view ending :
         tensors.size() > weight.parts.size() ? optional : std::initializer_list<std::string_view>()) {
        if (const TensorPtr* part = find(ending)) {
            weight.parts.push_back(*part);
        }
    }
    return weight;
}

} // namespace shardwright::quant
