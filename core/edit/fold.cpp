#include "core/edit/fold.h"

#include "core/edit/fold_arithmetic.h"
#include "core/edit/surgery.h"
#include "core/model/reparametrizations.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace shardwright {

namespace {

using reparametrizations::Formula;
using reparametrizations::Kind;

[[noreturn]] void throwUnfitPart(const Tensor& part, const Tensor& values, const Kind& kind)
{
    throwUnfit(part,
               fmt::format("It is {}, which {} does not give for a weight of {}.", formatShape(knownShape(part)),
                           kind.name, formatShape(knownShape(values))),
               folding::leaveLayerOut);
}

/// The one axis along which the lengths differ. Any will do if there is a single length.
std::size_t axisOfLengths(const Tensor& values, const Tensor& lengths, const Kind& kind)
{
    const Shape& shape = knownShape(values);
    if (lengths.elements() == 1U) {
        return 0;
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        Shape wanted(shape.size(), 1);
        wanted[axis] = shape[axis];
        if (knownShape(lengths) == wanted) {
            return axis;
        }
    }
    throwUnfitPart(lengths, values, kind);
}

/// The outputs lie along the first axis, or along the second as in a transposed convolution.
std::vector<std::size_t> axesOfOutputs(std::span<const TensorPtr> parts, const Kind& kind)
{
    const Shape& shape = knownShape(*parts[0]);
    const std::uint64_t count = parts[0]->elements().value_or(0);
    const std::size_t candidates = std::min<std::size_t>(shape.size(), 2);
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < candidates; ++axis) {
        if (knownShape(*parts[1]) == Shape{shape[axis]} && knownShape(*parts[2]) == Shape{count / shape[axis]}) {
            axes.push_back(axis);
        }
    }
    if (axes.empty()) {
        throwUnfitPart(*parts[1], *parts[0], kind);
    }
    return axes;
}

/// Checks the parts' shapes now, and gives the function that makes the weight from their data.
std::function<DataPtr()> formulaFor(const std::vector<TensorPtr>& parts, const Kind& kind)
{
    const Tensor& values = *parts[0];
    if (knownShape(values).empty() || values.elements().value_or(0) == 0 || !values.holdsWideFloats()) {
        throwUnfit(values, fmt::format("It is {}, and so holds no weight's values.", describeForm(values)),
                   "Leave this layer out.");
    }
    if (kind.formula == Formula::WeightNorm) {
        const std::size_t axis = axisOfLengths(values, *parts[1], kind);
        return [parts, axis] { return folding::weightNormed(parts[0]->data, parts[1]->data, axis); };
    }
    if (kind.formula == Formula::SpectralNorm) {
        const std::vector<std::size_t> axes = axesOfOutputs(parts, kind);
        return [parts, axes] { return folding::spectralNormed(*parts[0], parts[1]->data, parts[2]->data, axes); };
    }
    if (knownShape(*parts[1]) != knownShape(values)) {
        throwUnfitPart(*parts[1], values, kind);
    }
    return [parts] { return folding::masked(parts[0]->data, parts[1]->data); };
}

/// In the kind's order. `stored` has every tensor that helps to compute the weight.
std::vector<TensorPtr> orderedParts(const std::string& weight, std::span<const TensorPtr> stored, const Kind& kind)
{
    std::vector<TensorPtr> parts;
    for (const std::string& key : reparametrizations::partsOf(weight, kind)) {
        const auto part = std::ranges::find(stored, key, &Tensor::name);
        if (part == stored.end()) {
            throwUnfit(*stored.front(), fmt::format("It belongs to a layer with {}, which lacks {}.", kind.name, key),
                       "Get the complete checkpoint, or leave this layer out.");
        }
        parts.push_back(*part);
    }
    if (stored.size() != parts.size()) {
        throwUnfit(*stored.front(), fmt::format("Its layer has more parts than {} gives.", kind.name),
                   folding::leaveLayerOut);
    }
    return parts;
}

void foldWeight(Surgery& surgery, const std::string& weight, std::span<const TensorPtr> stored, const Kind& kind)
{
    const std::vector<TensorPtr> parts = orderedParts(weight, stored, kind);
    surgery.requirePlain(parts, "folded");
    const std::function<DataPtr()> makeData = formulaFor(parts, kind);

    Tensor folded = *parts[0];
    folded.name = weight;
    folded.data = nullptr;
    if (std::ranges::all_of(parts, [](const TensorPtr& part) { return part->data != nullptr; })) {
        folded.data = makeData();
    }
    surgery.replace(parts, {std::move(folded)});
}

void foldWeights(Surgery& surgery, std::span<const std::string> match)
{
    std::set<std::string> selected;
    for (const TensorPtr& tensor : surgery.select(match)) {
        selected.insert(reparametrizations::weightComputedFrom(tensor->name));
    }
    std::map<std::string, std::vector<TensorPtr>> partsByWeight;
    for (const TensorPtr& tensor : surgery.before().tensors) {
        std::string weight = reparametrizations::weightComputedFrom(tensor->name);
        if (!weight.empty() && selected.contains(weight)) {
            partsByWeight[std::move(weight)].push_back(tensor);
        }
    }
    if (partsByWeight.empty()) {
        throwNothingToDo("No layer there has weight norm, spectral norm or pruning.", "Leave this step out.");
    }

    for (const auto& [weight, stored] : partsByWeight) {
        const Kind* kind = nullptr;
        for (const TensorPtr& part : stored) {
            if (const Kind* shown = reparametrizations::kindShownBy(part->name)) {
                kind = shown;
            }
        }
        if (!kind) {
            throwUnfit(*stored.front(), "Its layer's parts do not show how its weight is computed.",
                       folding::leaveLayerOut);
        }
        foldWeight(surgery, weight, stored, *kind);
    }
}

StepPtr makeFold(const StepFields& fields)
{
    const std::vector<std::string> match = fields.texts("match");
    return surgeryStep(fields, withPatterns("Fold", match), [match](Surgery& surgery) { foldWeights(surgery, match); });
}

} // namespace

const StepType& foldType()
{
    static const StepType type{
        .op = "fold",
        .title = "Fold weight norm or pruning",
        .remark = "A layer with weight norm, spectral norm or pruning gets the plain weight that torch computes from "
                  "its parts in eval mode. The parts are left out.",
        .group = StepGroup::Shapes,
        .fields = {{.key = "match",
                    .label = "&Tensors",
                    .kind = FieldKind::Patterns,
                    .example = "every such layer",
                    .takesSelection = true}},
        .make = makeFold,
    };
    return type;
}

StepPtr foldStep(std::vector<std::string> match)
{
    return makeStep(foldType(), {{"match", std::move(match)}});
}

} // namespace shardwright
