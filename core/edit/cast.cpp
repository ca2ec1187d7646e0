#include "shardwright/edit/cast.h"

#include "core/edit/declarations.h"
#include "core/edit/float_types.h"
#include "core/edit/overflows.h"
#include "core/edit/surgery.h"
#include "core/model/key_roles.h"
#include "core/model/model.h"
#include "core/quant/config_block.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/numeric/values.h"

#include <fmt/format.h>

#include <unordered_set>

namespace shardwright {
namespace {

/// Whether more than half of the model's plain floats are of this dtype once the tensors in `casted` are.
bool becomesUsualType(Surgery& surgery, const std::unordered_set<const Tensor*>& casted, DType dtype)
{
    std::uint64_t ofThisType = 0;
    std::uint64_t ofOthers = 0;
    for (const TensorPtr& tensor : surgery.before().tensors) {
        if (tensor->dtype && (tensor->dtype->kind() != DType::Kind::Float || surgery.weightOf(*tensor))) {
            continue;
        }
        const std::uint64_t elements = tensor->elements().value_or(1);
        if (casted.contains(tensor.get()) || tensor->dtype == dtype) {
            ofThisType += elements;
        } else {
            ofOthers += elements;
        }
    }
    return ofThisType > ofOthers;
}

/// Whether each value is a float in bytes of its own. A tensor of unknown dtype may be one.
bool mayBePlainFloat(const Tensor& tensor)
{
    return !tensor.dtype || (tensor.dtype->kind() == DType::Kind::Float && tensor.dtype->blockElements() <= 1);
}

void noteKeptInF32(Surgery& surgery, const Model& model, const std::vector<std::string_view>& names)
{
    if (names.empty()) {
        return;
    }
    std::string reason = "by their names, the model seems to need them in F32";
    if (model.placeOf(names.front())) {
        reason = model.classOf(names.front())->name() + " keeps them in F32";
    }
    surgery.note(
        fmt::format("Left as they are: {} ({}). To cast them too, match them.", listSome(foldKeys(names)), reason));
}

void cast(Surgery& surgery, const CastOptions& options, DType dtype)
{
    const Model model(surgery.before());
    OverflowWatch overflows(dtype);
    std::size_t floats = 0;
    std::size_t quantized = 0;
    std::size_t ofOptimizer = 0;
    std::vector<std::string_view> keptInF32;
    const bool sparesF32 = options.match.empty() && dtype.blockBytes() < sizeof(float);
    std::vector<std::string_view> tables;
    const bool sparesTables = options.match.empty() && dtype.blockBytes() == 1;
    std::unordered_set<const Tensor*> selected;
    for (const TensorPtr& tensor : surgery.select(options.match, options.skip)) {
        if (surgery.weightOf(*tensor) || quant::hasNoPlaceInPlainModel(tensor->name)) {
            ++quantized;
            continue;
        }
        // Adam's second moments are far smaller than the least F16, and training could not resume from them.
        if (options.match.empty() && model.isOptimizerState(*tensor)) {
            ++ofOptimizer;
            continue;
        }
        const bool staysF32 = options.match.empty() && model.mustStayF32(*tensor);
        if (!mayBePlainFloat(*tensor) || staysF32) {
            continue;
        }
        ++floats;
        if (sparesTables && roles::isComputedBuffer(tensor->name)) {
            tables.emplace_back(tensor->name);
            continue;
        }
        if (sparesF32 && tensor->dtype != dtype && model.isKeptInF32(*tensor)) {
            keptInF32.emplace_back(tensor->name);
            continue;
        }
        selected.insert(tensor.get());
        if (tensor->dtype && tensor->dtype != dtype) {
            Tensor result = reshaped(*tensor, tensor->name, tensor->shape,
                                     [&] { return overflows.cast(tensor->name, tensor->data); });
            result.dtype = dtype;
            surgery.change(tensor, std::move(result));
        }
    }

    if (floats == 0) {
        const char* remedy = "Only floating tensors are cast.";
        if (quantized > 0) {
            remedy = "For quantized weights, use dequantize.";
        }
        throwNothingToDo("None of the tensors is a plain floating one.", remedy);
    }
    if (quantized > 0) {
        surgery.note(fmt::format("Left as they are: {} of quantized weights.", countOf(quantized, "tensor")));
    }
    if (ofOptimizer > 0) {
        surgery.note(
            fmt::format("Left as they are: {} of the optimizer, which needs its precision. To cast them too, match **.",
                        countOf(ofOptimizer, "tensor")));
    }
    if (!tables.empty()) {
        surgery.note(fmt::format("Left as they are: {} (one byte is too coarse for positions and frequencies).",
                                 listSome(foldKeys(tables))));
    }
    noteKeptInF32(surgery, model, keptInF32);
    surgery.after().checks.push_back(overflows.check());

    // The config names the type that most of the model has. No loader computes in a type of one byte.
    if (dtype.blockBytes() > 1 && becomesUsualType(surgery, selected, dtype)) {
        declareDType(surgery, dtype);
        if (quantized == 0) {
            declareFileType(surgery, dtype);
        }
    }
}

StepPtr makeCast(const StepFields& fields)
{
    const CastOptions options{fields.text("dtype"), fields.texts("match"), fields.texts("skip")};
    return surgeryStep(fields, fmt::format("{} to {}", withPatterns("Cast", options.match), options.dtype),
                       [options](Surgery& surgery) { cast(surgery, options, DType::named(options.dtype)); });
}

} // namespace

const StepType& castType()
{
    static const StepType type{
        .op = "cast",
        .title = "&Cast",
        .remark =
            "Floating tensors are rounded as torch rounds them. Quantized weights and their scales stay as they are.",
        .group = StepGroup::Types,
        .isInTreeMenu = true,
        .runsOnEachComponent = true,
        .fields =
            {
                {.key = "dtype",
                 .label = "&Dtype",
                 .isRequired = true,
                 .choices = floatTypeChoices(),
                 .canonical = canonicalFloatType},
                {.key = "match",
                 .label = "&Only",
                 .kind = FieldKind::Patterns,
                 .example = "all tensors",
                 .takesSelection = true},
                {.key = "skip", .label = "&Except", .kind = FieldKind::Patterns, .example = "**.*norm.*"},
            },
        .make = makeCast,
    };
    return type;
}

StepPtr castStep(CastOptions options, bool optional)
{
    return makeStep(castType(), {{"dtype", std::move(options.dtype)}, {"match", options.match}, {"skip", options.skip}},
                    optional);
}

} // namespace shardwright
