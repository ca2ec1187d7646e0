#include "core/edit/squeeze.h"

#include "core/checkpoint/tensor_errors.h"
#include "core/edit/surgery.h"
#include "shardwright/base/error.h"
#include "shardwright/base/limits.h"
#include "shardwright/checkpoint/views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace shardwright {
namespace {

using AxisSet = std::set<std::uint64_t>;

Shape withoutAxes(const Shape& shape, const AxisSet& axes)
{
    Shape result;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (!axes.contains(axis)) {
            result.push_back(shape[axis]);
        }
    }
    return result;
}

/// `axes` are positions in the result.
Shape withUnitAxes(Shape shape, const AxisSet& axes)
{
    for (const std::uint64_t axis : axes) {
        shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    }
    return shape;
}

void requireUnitAxes(const Tensor& tensor, const AxisSet& axes)
{
    const Shape& shape = *tensor.shape;
    for (const std::uint64_t axis : axes) {
        if (axis >= shape.size() || shape[axis] != 1) {
            throwUnfit(tensor, fmt::format("It is {}, which has no axis {} of size 1.", formatShape(shape), axis),
                       "Count the axes from 0, or narrow the pattern.");
        }
    }
}

void requireRoomForAxes(const Tensor& tensor, const AxisSet& axes)
{
    const std::size_t rank = tensor.shape->size() + axes.size();
    if (rank > limits::rank) {
        throwUnfit(tensor, fmt::format("It would have {} axes, and the limit is {}.", rank, limits::rank),
                   "Add fewer.");
    }
    if (!axes.empty() && *axes.rbegin() >= rank) {
        throwUnfit(
            tensor,
            fmt::format("It is {}, so the result would have no axis {}.", formatShape(*tensor.shape), *axes.rbegin()),
            "Count the axes of the result from 0, or narrow the pattern.");
    }
}

void changeUnitAxes(Surgery& surgery, std::span<const std::string> match, const AxisSet& removed, const AxisSet& added)
{
    const std::vector<TensorPtr> selected = surgery.select(match);
    surgery.requireLooseElements(selected, "given other axes");
    for (const TensorPtr& tensor : selected) {
        std::optional<Shape> shape;
        if (tensor->shape) {
            requireUnitAxes(*tensor, removed);
            requireRoomForAxes(*tensor, added);
            shape = withUnitAxes(withoutAxes(*tensor->shape, removed), added);
        }
        const auto makeData = [&] { return dataWithUnitAxes(tensor->data, *shape); };
        surgery.change(tensor, reshaped(*tensor, tensor->name, shape, makeData));
    }
}

AxisSet distinctAxesIn(const StepFields& fields)
{
    const Shape given = fields.sizes("axes");
    AxisSet axes(given.begin(), given.end());
    if (axes.empty() || axes.size() != given.size()) {
        throw Error({.code = ErrorCode::BadRecipe,
                     .cause = fmt::format("The axes ({}) are not one or more different ones.", fmt::join(given, ", ")),
                     .remedy = "Name each axis once, counting from 0, as in 2, 3."});
    }
    return axes;
}

StepPtr unitAxesStep(const StepFields& fields, std::string_view verb, const AxisSet& removed, const AxisSet& added)
{
    const std::vector<std::string> match = fields.texts("match");
    requirePatterns(match);
    std::string description =
        fmt::format("{} at ({})", withPatterns(verb, match), fmt::join(fields.sizes("axes"), ", "));
    return surgeryStep(fields, std::move(description),
                       [match, removed, added](Surgery& surgery) { changeUnitAxes(surgery, match, removed, added); });
}

StepPtr makeSqueeze(const StepFields& fields)
{
    return unitAxesStep(fields, "Squeeze", distinctAxesIn(fields), {});
}

StepPtr makeUnsqueeze(const StepFields& fields)
{
    return unitAxesStep(fields, "Unsqueeze", {}, distinctAxesIn(fields));
}

std::vector<Field> fieldsOfUnitAxes()
{
    return {{.key = "match",
             .label = "&Tensors",
             .kind = FieldKind::Patterns,
             .isRequired = true,
             .example = "**.proj_in.weight",
             .takesSelection = true},
            {.key = "axes", .label = "A&xes", .kind = FieldKind::Sizes, .isRequired = true, .example = "2, 3"}};
}

} // namespace

const StepType& squeezeType()
{
    static const StepType type{
        .op = "squeeze",
        .title = "Remove axes of size &1",
        .remark = "No value moves, as with torch's squeeze. Without its axes 2, 3, a 1 × 1 convolution is a Linear.",
        .group = StepGroup::Shapes,
        .fields = fieldsOfUnitAxes(),
        .make = makeSqueeze,
    };
    return type;
}

const StepType& unsqueezeType()
{
    static const StepType type{
        .op = "unsqueeze",
        .title = "Add axes of size 1",
        .remark = "No value moves, as with torch's unsqueeze. Give the places that the new axes have in the result: "
                  "with 2, 3, a Linear becomes a 1 × 1 convolution.",
        .group = StepGroup::Shapes,
        .fields = fieldsOfUnitAxes(),
        .make = makeUnsqueeze,
    };
    return type;
}

std::optional<UnitAxes> unitAxesBetween(const Shape& stored, const Shape& wanted)
{
    if (stored.size() == wanted.size()) {
        return std::nullopt;
    }

    UnitAxes axes;
    std::size_t from = 0;
    std::size_t to = 0;
    while (from < stored.size() || to < wanted.size()) {
        const bool hasStored = from < stored.size();
        const bool hasWanted = to < wanted.size();
        if (hasStored && hasWanted && stored[from] == wanted[to]) {
            ++from;
            ++to;
        } else if (hasStored && stored[from] == 1) {
            axes.removed.push_back(from++);
        } else if (hasWanted && wanted[to] == 1) {
            axes.added.push_back(to++);
        } else {
            return std::nullopt;
        }
    }
    return axes;
}

std::vector<StepPtr> unitAxesSteps(const std::vector<std::string>& match, const UnitAxes& axes)
{
    std::vector<StepPtr> steps;
    if (!axes.removed.empty()) {
        steps.push_back(makeStep(squeezeType(), {{"match", match}, {"axes", axes.removed}}));
    }
    if (!axes.added.empty()) {
        steps.push_back(makeStep(unsqueezeType(), {{"match", match}, {"axes", axes.added}}));
    }
    return steps;
}

} // namespace shardwright
