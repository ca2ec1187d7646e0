#include "core/edit/permute.h"

#include "core/checkpoint/tensor_errors.h"
#include "core/edit/surgery.h"
#include "shardwright/base/error.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/checkpoint/views.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace shardwright {
namespace {

/// Reads a tile of the tensor that `data` becomes with its axes in this order.
void readPermuted(const TensorData& data, const Shape& axes, const Tile& tile, std::span<std::byte> out)
{
    Tile stored = tile;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
        stored.start[axes[axis]] = tile.start[axis];
        stored.extent[axes[axis]] = tile.extent[axis];
    }
    const std::vector<std::byte> in = readTile(data, stored);
    const Shape strides = permuted(rowMajorStrides(data.dtype(), stored.extent), axes);

    const std::size_t elementBytes = data.dtype().blockBytes();
    Shape index(axes.size());
    std::uint64_t source = 0;
    for (std::size_t at = 0; at < out.size(); at += elementBytes) {
        std::memcpy(&out[at], &in[source * elementBytes], elementBytes);
        for (std::size_t axis = axes.size(); axis-- > 0;) {
            source += strides[axis];
            ++index[axis];
            if (index[axis] < tile.extent[axis]) {
                break;
            }
            source -= strides[axis] * tile.extent[axis];
            index[axis] = 0;
        }
    }
}

DataPtr permutedData(const DataPtr& data, const Shape& axes)
{
    return generatedData(
        data->dtype(), permuted(data->shape(), axes),
        [data, axes](const Tile& tile, std::span<std::byte> out) { readPermuted(*data, axes, tile, out); });
}

void permuteAxes(Surgery& surgery, std::span<const std::string> match, const Shape& axes)
{
    const std::vector<TensorPtr> selected = surgery.select(match);
    surgery.requireLooseElements(selected, "permuted");
    for (const TensorPtr& tensor : selected) {
        std::optional<Shape> shape = tensor->shape;
        if (shape && shape->size() != axes.size()) {
            throwUnfit(*tensor, fmt::format("It is {}, and the step orders {} axes.", formatShape(*shape), axes.size()),
                       "Narrow the pattern, and take one step for each number of axes.");
        }
        if (shape) {
            shape = permuted(*shape, axes);
        }
        surgery.change(tensor,
                       reshaped(*tensor, tensor->name, shape, [&] { return permutedData(tensor->data, axes); }));
    }
}

StepPtr makePermute(const StepFields& fields)
{
    const std::vector<std::string> match = fields.texts("match");
    requirePatterns(match);
    const Shape axes = fields.sizes("axes");
    Shape inOrder(axes.size());
    std::iota(inOrder.begin(), inOrder.end(), 0);
    if (axes.size() < 2 || !std::ranges::is_permutation(axes, inOrder)) {
        throw Error({.code = ErrorCode::BadRecipe,
                     .cause = fmt::format("The axes ({}) are no order of two axes or more.", fmt::join(axes, ", ")),
                     .remedy = "Name each axis once, counting from 0, as in 0, 2, 3, 1."});
    }

    std::string description = fmt::format("{} to ({})", withPatterns("Permute", match), fmt::join(axes, ", "));
    return surgeryStep(fields, std::move(description),
                       [match, axes](Surgery& surgery) { permuteAxes(surgery, match, axes); });
}

} // namespace

const StepType& permuteType()
{
    static const StepType type{
        .op = "permute",
        .title = "Permute the a&xes",
        .remark = "The axes take the order that you give, as with torch's permute. From torch to MLX, a 2-D "
                  "convolution takes 0, 2, 3, 1.",
        .group = StepGroup::Shapes,
        .isInTreeMenu = true,
        .fields =
            {{.key = "match",
              .label = "&Tensors",
              .kind = FieldKind::Patterns,
              .isRequired = true,
              .example = "**.conv.weight",
              .takesSelection = true},
             {.key = "axes", .label = "A&xes", .kind = FieldKind::Sizes, .isRequired = true, .example = "0, 2, 3, 1"}},
        .make = makePermute,
    };
    return type;
}

StepPtr permuteStep(std::vector<std::string> match, const std::vector<std::uint64_t>& axes)
{
    return makeStep(permuteType(), {{"match", std::move(match)}, {"axes", axes}});
}

Shape permuted(const Shape& shape, std::span<const std::uint64_t> axes)
{
    Shape result;
    for (const std::uint64_t axis : axes) {
        result.push_back(shape[axis]);
    }
    return result;
}

} // namespace shardwright
