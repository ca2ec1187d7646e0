#include "core/checkpoint/no_match.h"
#include "core/edit/declarations.h"
#include "core/edit/float_types.h"
#include "core/edit/overflows.h"
#include "core/edit/surgery.h"
#include "core/fit/filler_biases.h"
#include "core/formats/gguf/folded_shapes.h"
#include "core/model/config_keys.h"
#include "core/model/identity.h"
#include "core/model/key_roles.h"
#include "core/model/model.h"
#include "core/quant/comfy.h"
#include "core/quant/config_block.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/quantize.h"
#include "shardwright/formats/dtype_names.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace shardwright {
namespace {

/// The dtype that the config names, or else that of the plain tensors.
DType plainTypeOf(const Surgery& surgery)
{
    for (const std::string& name : config_keys::declaredDTypes(surgery.configOrNew())) {
        const auto dtype = dtypeFromPythonName(name);
        if (dtype && dtype->blockBytes() > 1 && std::ranges::count(castTargets(), *dtype) > 0) {
            return *dtype;
        }
    }
    const bool hasBf16 = std::ranges::count(surgery.before().tensors, DType::named("BF16"), &Tensor::dtype) > 0;
    return DType::named(hasBf16 ? "BF16" : "F16");
}

void requireDecodable(const QuantizedWeight& weight)
{
    if (!weight.missing.empty()) {
        throwUnfit(*weight.parts.front(),
                   fmt::format("It lacks its {}, so its values are lost.", fmt::join(weight.missing, " and ")),
                   "Get a complete copy of the checkpoint.");
    }
    const bool hasOnlyNames = !weight.parts.front()->shape;
    if (!weight.decode && !hasOnlyNames) {
        throwUnfit(*weight.parts.front(),
                   fmt::format("It is quantized ({}), and cannot be decoded. {}", weight.scheme, weight.whyUndecoded),
                   "Leave it out with match, or dequantize with the tool that wrote it.");
    }
}

/// Once no weight is quantized, nothing else may say that the model is.
void makeModelPlain(Surgery& surgery, DType dtype)
{
    for (const TensorPtr& tensor : surgery.before().tensors) {
        if (quant::hasNoPlaceInPlainModel(tensor->name) && !surgery.weightOf(*tensor)) {
            surgery.replace({&tensor, 1}, {});
        }
    }
    quant::declareAllPlain(surgery, dtype);
    declareDType(surgery, dtype);
    declareFileType(surgery, dtype);
}

/// A plain model would report them as unexpected.
void dropFillerBiases(Surgery& surgery, std::span<const std::string> modules)
{
    const KnownClassPtr known = identify(surgery.before()).known;
    if (!known) {
        return;
    }
    const auto fillers = fillerBiasesOf(surgery.before(), *known, BiasReading::All);
    std::size_t dropped = 0;
    for (const std::string& module : modules) {
        if (const std::string bias = roles::biasOf(module); fillers.contains(bias)) {
            surgery.replace(surgery.before().under(bias).first(1), {});
            ++dropped;
        }
    }
    if (dropped > 0) {
        surgery.note(fmt::format("Dropped {} of zeros, which GPTQ stores as the bias of a layer that has none.",
                                 countOf(dropped, "tensor")));
    }
}

/// The weights' modules, under each name by which a loader may look for them in the config.
std::vector<std::string> withLoadedNames(const Checkpoint& checkpoint, std::span<const QuantizedWeight> weights)
{
    const Model model(checkpoint);
    std::vector<std::string> modules;
    for (const QuantizedWeight& weight : weights) {
        // A loader's module for all experts is not plain because one of them is.
        const Slot* slot = model.placeOf(weight.name()).slot;
        if (weight.isBare || (slot && slot->members > 0)) {
            modules.emplace_back(weight.module);
        } else {
            std::ranges::move(model.namesOfModule(weight.name()), std::back_inserter(modules));
        }
    }
    return modules;
}

void dequantizeWeights(Surgery& surgery, std::optional<DType> wanted, std::span<const std::string> match)
{
    const DType dtype = wanted.value_or(plainTypeOf(surgery));
    const PatternSet patterns(match);
    const auto isPartMatched = [&](const TensorPtr& part) { return patterns.matches(part->name); };
    const auto isMatched = [&](const QuantizedWeight& weight) {
        return patterns.isEmpty() || patterns.matches(weight.name()) ||
               std::ranges::any_of(weight.parts, isPartMatched);
    };

    const std::vector<QuantizedWeight> all = findQuantized(surgery.before());
    if (all.empty()) {
        throwNothingToDo("No weight is quantized.", "To change the dtype, use cast.");
    }
    std::vector<QuantizedWeight> chosen;
    std::ranges::copy_if(all, std::back_inserter(chosen), isMatched);
    if (chosen.empty()) {
        throwNothingToDo("No quantized weight matches.", "Match a name such as " + all.front().name() + ".");
    }

    OverflowWatch overflows(dtype);
    const gguf::FoldedShapes folded(surgery.before());
    std::vector<std::string> modules;
    for (const QuantizedWeight& weight : chosen) {
        requireDecodable(weight);
        Tensor plain{.name = weight.name(), .dtype = dtype, .shape = weight.shape};
        if (DataPtr values = weight.values()) {
            plain.data = overflows.cast(plain.name, std::move(values));
        }
        if (const std::optional<Shape> shape = folded.trueShapeOf(*weight.parts.front())) {
            plain = reshaped(plain, plain.name, shape, [&] { return gguf::unfoldedData(plain.data, *shape); });
        }
        surgery.replace(weight.parts, {std::move(plain)});
        modules.emplace_back(weight.module);
    }

    dropFillerBiases(surgery, modules);

    for (std::string& doubt : doubtsAbout(chosen)) {
        surgery.warn(std::move(doubt));
    }
    surgery.after().checks.push_back(overflows.check());
    surgery.breakTiesOfChanged();
    surgery.keepParameterCount();

    quant::forgetComfyLayers(surgery.after().metadata, modules);
    if (chosen.size() == all.size()) {
        makeModelPlain(surgery, dtype);
    } else {
        quant::declareSomePlain(surgery, withLoadedNames(surgery.before(), chosen));
    }
}

StepPtr makeDequantize(const StepFields& fields)
{
    const std::vector<std::string> match = fields.texts("match");
    std::string description = withPatterns("Dequantize", match);
    std::optional<DType> wanted;
    if (fields.has("dtype")) {
        wanted = DType::named(fields.text("dtype"));
        description += " to " + fields.text("dtype");
    }
    return surgeryStep(fields, std::move(description),
                       [=](Surgery& surgery) { dequantizeWeights(surgery, wanted, match); });
}

} // namespace

const StepType& dequantizeType()
{
    static const StepType type{
        .op = "dequantize",
        .title = "D&equantize",
        .remark = "The weights get their plain form back, but not the precision that quantizing took.",
        .group = StepGroup::Types,
        .isInTreeMenu = true,
        .runsOnEachComponent = true,
        .fields =
            {
                {.key = "dtype",
                 .label = "&Dtype",
                 .choices = {{"", "As the model"}, {"BF16"}, {"F16"}, {"F32"}},
                 .canonical = canonicalFloatType},
                {.key = "match",
                 .label = "&Only",
                 .kind = FieldKind::Patterns,
                 .example = "all quantized weights",
                 .takesSelection = true},
            },
        .make = makeDequantize,
    };
    return type;
}

StepPtr dequantizeStep(std::string dtype, std::vector<std::string> match, bool optional)
{
    return makeStep(dequantizeType(), {{"dtype", std::move(dtype)}, {"match", std::move(match)}}, optional);
}

} // namespace shardwright
