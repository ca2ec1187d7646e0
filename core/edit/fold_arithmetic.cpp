#include "core/edit/fold_arithmetic.h"

#include "core/checkpoint/tensor_errors.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/numeric/values.h"

#include <algorithm>
#include <cmath>
#include <mutex>

namespace shardwright::folding {
namespace {

/// Sees a tensor as a matrix whose rows are the indexes of one axis, and whose columns are all the others.
class MatrixView {
public:
    MatrixView(const Shape& shape, std::size_t axis) : m_shape(shape), m_rows(shape[axis])
    {
        for (std::size_t later = axis + 1; later < shape.size(); ++later) {
            m_inner *= shape[later];
        }
    }

    /// Calls `use(row, column, value)` for the tile's values, which are in row-major order.
    template <class Use>
    void forEach(const Tile& tile, std::span<float> values, const Use& use) const
    {
        Shape index = tile.start;
        for (float& value : values) {
            std::uint64_t offset = 0;
            for (std::size_t axis = 0; axis < m_shape.size(); ++axis) {
                offset = offset * m_shape[axis] + index[axis];
            }
            const std::uint64_t outer = offset / m_inner / m_rows;
            use(offset / m_inner % m_rows, outer * m_inner + offset % m_inner, value);
            advance(index, tile);
        }
    }

    template <class Use>
    void forEachIn(const TensorData& data, const Use& use) const
    {
        const Tiling tiling(m_shape);
        for (std::size_t position = 0; position < tiling.size(); ++position) {
            Buffer<float> values = readFloats(data, tiling[position]);
            forEach(tiling[position], values, use);
        }
    }

private:
    static void advance(Shape& index, const Tile& tile)
    {
        for (std::size_t axis = index.size(); axis-- > 0;) {
            ++index[axis];
            if (index[axis] < tile.start[axis] + tile.extent[axis]) {
                return;
            }
            index[axis] = tile.start[axis];
        }
    }

    Shape m_shape;
    std::uint64_t m_rows;
    std::uint64_t m_inner = 1;
};

using Factors = std::vector<double>;

/// The values times a factor for each row, or one for all. The factors take a pass over the tensor, which the first
/// reader makes.
DataPtr scaledByRow(const DataPtr& values, std::size_t axis, std::function<Factors()> findFactors)
{
    struct Shared {
        std::mutex mutex;
        Factors factors;
    };
    const auto scale = [values, axis, findFactors = std::move(findFactors),
                        shared = std::make_shared<Shared>()](const Tile& tile) {
        {
            const std::scoped_lock lock(shared->mutex);
            if (shared->factors.empty()) {
                shared->factors = findFactors();
            }
        }
        const Factors& factors = shared->factors;
        Buffer<float> result = readFloats(*values, tile);
        MatrixView(values->shape(), axis).forEach(tile, result, [&](std::uint64_t row, std::uint64_t, float& value) {
            value = static_cast<float>(value * factors[row % factors.size()]);
        });
        return result;
    };
    return computedData(values->dtype(), values->shape(), scale);
}

Buffer<float> allOf(const TensorData& data)
{
    return readFloats(data, wholeTile(data.shape()));
}

struct SingularValue {
    double value = 0;
    /// The cosine between the left vector, and the matrix times the right one. It is 1 for true singular vectors.
    double agreement = 0;
};

SingularValue singularValueOf(const TensorData& matrix, std::size_t axis, std::span<const float> left,
                              std::span<const float> right)
{
    std::vector<double> product(left.size());
    MatrixView(matrix.shape(), axis).forEachIn(matrix, [&](std::uint64_t row, std::uint64_t column, double value) {
        product[row] += value * right[column];
    });

    SingularValue result;
    double squares = 0;
    for (std::size_t row = 0; row < product.size(); ++row) {
        result.value += product[row] * left[row];
        squares += product[row] * product[row];
    }
    if (squares > 0) {
        result.agreement = result.value / std::sqrt(squares);
    }
    return result;
}

} // namespace

DataPtr weightNormed(const DataPtr& values, const DataPtr& lengths, std::size_t axis)
{
    return scaledByRow(values, axis, [values, lengths, axis] {
        const Buffer<float> wanted = allOf(*lengths);
        std::vector<double> squares(wanted.size());
        MatrixView(values->shape(), axis).forEachIn(*values, [&](std::uint64_t row, std::uint64_t, double value) {
            squares[row % squares.size()] += value * value;
        });

        Factors factors;
        for (std::size_t row = 0; row < squares.size(); ++row) {
            factors.push_back(wanted[row] / std::sqrt(squares[row]));
        }
        return factors;
    });
}

DataPtr spectralNormed(const Tensor& weight, const DataPtr& left, const DataPtr& right, std::vector<std::size_t> axes)
{
    return scaledByRow(weight.data, 0, [weight, left, right, axes = std::move(axes)] {
        const Buffer<float> u = allOf(*left);
        const Buffer<float> v = allOf(*right);
        std::vector<SingularValue> candidates;
        for (const std::size_t axis : axes) {
            candidates.push_back(singularValueOf(*weight.data, axis, u, v));
        }

        // The weights may have taken one step of training since the vectors were fitted.
        constexpr double leastAgreement = 0.9;
        const SingularValue best = std::ranges::max(candidates, {}, &SingularValue::agreement);
        if (axes.size() > 1 && best.agreement < leastAgreement) {
            throwUnfit(weight, "Its spectral norm has never run, so nothing shows which of its axes that is for.",
                       leaveLayerOut);
        }
        return Factors{1 / best.value};
    });
}

DataPtr masked(const DataPtr& values, const DataPtr& mask)
{
    return computedData(values->dtype(), values->shape(), [values, mask](const Tile& tile) {
        Buffer<float> result = readFloats(*values, tile);
        const Buffer<float> kept = readFloats(*mask, tile);
        for (std::size_t i = 0; i < result.size(); ++i) {
            result[i] *= kept[i];
        }
        return result;
    });
}

} // namespace shardwright::folding
