#include "shardwright/base/text.h"
#include "shardwright/edit/internal/no_match.h"
#include "shardwright/edit/internal/quantization_config.h"
#include "shardwright/edit/quantize.h"
#include "shardwright/formats/dtype_names.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

DType plainTypeOf(const Checkpoint& checkpoint)
{
    for (const char* key : {"dtype", "torch_dtype", "text_config.dtype", "text_config.torch_dtype"}) {
        const auto dtype =
            dtypeFromPythonName(checkpoint.config() ? checkpoint.config()->string(key).value_or("") : "");
        if (dtype && dtype->blockBytes() > 1 && std::ranges::count(castTargets(), *dtype) > 0) {
            return *dtype;
        }
    }
    const bool hasBf16 = std::ranges::count(checkpoint.tensors, DType::named("BF16"), &Tensor::dtype) > 0;
    return DType::named(hasBf16 ? "BF16" : "F16");
}

void dequantizeWeights(Surgery& surgery, std::optional<DType> wanted, std::span<const std::string> match)
{
    const Checkpoint& before = surgery.before();
    const DType dtype = wanted.value_or(plainTypeOf(before));
    const std::vector<Pattern> patterns(match.begin(), match.end());
    const std::vector<QuantizedWeight> weights = findQuantized(before);
    std::vector<std::string> modules;
    for (const QuantizedWeight& weight : weights) {
        const auto matches = [&](const TensorPtr& part) { return matchesAny(patterns, part->name); };
        if (!patterns.empty() && !matchesAny(patterns, weight.name()) && std::ranges::none_of(weight.parts, matches)) {
            continue;
        }
        const DataPtr values = weight.values();
        if (!weight.missing.empty()) {
            throwUnfit(*weight.parts.front(),
                       fmt::format("It lacks its {}, so its values are lost.", fmt::join(weight.missing, " and ")),
                       "Get a complete copy of the checkpoint.");
        }
        if (!weight.decode && weight.parts.front()->shape) {
            throwUnfit(*weight.parts.front(),
                       fmt::format("It is quantized as {} in a layout that Shardwright does not decode, or its parts "
                                   "do not fit each other.",
                                   weight.scheme),
                       "Leave it out with match, or dequantize with the tool that wrote it.");
        }
        surgery.replace(weight.parts, {{.name = weight.name(),
                                        .dtype = dtype,
                                        .shape = weight.shape,
                                        .data = values ? castData(values, dtype) : nullptr}});
        modules.emplace_back(weight.module);
    }
    if (modules.empty()) {
        throwNothingToDo(weights.empty() ? "No weight is quantized." : "No quantized weight matches.",
                         weights.empty() ? "To change the dtype, use cast."
                                         : "Match a name such as " + weights.front().name() + ".");
    }
    const bool areAll = modules.size() == weights.size();
    for (const TensorPtr& tensor : areAll ? before.tensors : std::vector<TensorPtr>()) {
        if (const std::string_view ending = lastSegment(tensor->name);
            ending == "k_scale" || ending == "v_scale" || ending == "kv_scale") {
            surgery.replace({&tensor, 1}, {}); // The scales of a quantized cache have no place in a plain model.
        }
    }
    surgery.changesTiesApart();
    declareDequantized(surgery, modules, areAll);
    if (areAll) {
        declareDType(surgery, dtype);
        declareGgufType(surgery, dtype);
        for (MetadataEntry& entry : surgery.after().metadata) {
            entry.value = entry.key == "format" && entry.value == "mlx" ? "pt" : entry.value;
        }
    }
    if (areAll && surgery.config("mlc-chat-config.json")) {
        surgery.setConfig("quantization", dtype.name() == "F16" ? "\"q0f16\"" : "\"q0f32\"", "mlc-chat-config.json");
    }
}

} // namespace

StepPtr dequantizeStep(std::string dtype, std::vector<std::string> match, bool optional)
{
    const auto wanted = dtype.empty() ? std::nullopt : std::optional(floatTypeNamed(dtype));
    OrderedJson fields{{"op", "dequantize"}};
    if (wanted) {
        dtype = wanted->name();
        fields["dtype"] = dtype;
    }
    putPatterns(fields, "match", match);
    std::string description =
        "Dequantize" + (match.empty() ? "" : " " + listSome(match, 2)) + (wanted ? " to " + dtype : "");
    return surgeryStep(
        std::move(description), std::move(fields), optional,
        [wanted, match = std::move(match)](Surgery& surgery) { dequantizeWeights(surgery, wanted, match); });
}

StepPtr readDequantizeStep(StepFields& fields)
{
    return dequantizeStep(fields.textOr("dtype"), fields.textsOrNone("match"), fields.flag("optional"));
}

} // namespace shardwright
