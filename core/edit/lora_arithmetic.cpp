#include "core/edit/lora_arithmetic.h"

#include "core/checkpoint/tensor_errors.h"
#include "core/edit/float_types.h"
#include "shardwright/checkpoint/tiling.h"
#include "shardwright/numeric/values.h"

#include <Eigen/Core>
#include <mutex>

namespace shardwright::lora {
namespace {

using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<RowMatrix> asMatrix(const Buffer<float>& values, std::size_t rows)
{
    return {values.data(), static_cast<Eigen::Index>(rows), static_cast<Eigen::Index>(values.size() / rows)};
}

/// W + s·B·A, or with the product transposed, and then DoRA's scaling.
class MergedWeight {
public:
    MergedWeight(DataPtr base, const Module& module, float scale, bool isTransposed)
        : m_base(std::move(base)), m_down(finiteValuesOf(*module.down)), m_up(finiteValuesOf(*module.up)),
          m_scale(scale), m_isTransposed(isTransposed)
    {
        if (module.magnitude) {
            m_magnitude = finiteValuesOf(*module.magnitude);
        }
        // For an embedding, PEFT rounds the update to the weight's dtype before it adds it.
        if (module.isEmbedding && !m_magnitude) {
            m_deltaPrecision = precisionOf(m_base->dtype());
        }
    }

    Buffer<float> read(const Tile& tile)
    {
        Buffer<float> values = sum(tile);
        if (!m_magnitude) {
            return values;
        }

        std::call_once(m_once, [this] { findFactors(); });
        const auto firstOutput = static_cast<Eigen::Index>(tile.start[outputAxis()]);
        const auto outputs = static_cast<Eigen::Index>(tile.extent[outputAxis()]);
        const Eigen::VectorXf factors = m_factors.segment(firstOutput, outputs);
        Eigen::Map<RowMatrix> matrix = asMatrix(values, tile.extent[0]);
        if (m_isTransposed) {
            matrix.array().rowwise() *= factors.transpose().array();
        } else {
            matrix.array().colwise() *= factors.array();
        }
        return values;
    }

private:
    std::size_t outputAxis() const { return m_isTransposed ? 1 : 0; }

    /// A tile of W + s·B·A.
    Buffer<float> sum(const Tile& tile) const
    {
        const std::uint64_t rank = m_down->shape().front();
        Tile downTile = tile;
        if (m_isTransposed) {
            downTile = {{0, tile.start[0]}, {0, tile.extent[0]}};
        }
        downTile.start[0] = 0;
        downTile.extent[0] = rank;
        Tile upTile = wholeTile(m_up->shape());
        upTile.start[0] = tile.start[outputAxis()];
        upTile.extent[0] = tile.extent[outputAxis()];

        const Buffer<float> down = readFloats(*m_down, downTile);
        const Buffer<float> up = readFloats(*m_up, upTile);
        Buffer<float> delta(elementsIn(tile));
        if (m_isTransposed) {
            asMatrix(delta, tile.extent[0]).noalias() =
                asMatrix(down, rank).transpose() * asMatrix(up, upTile.extent[0]).transpose();
        } else {
            asMatrix(delta, tile.extent[0]).noalias() = asMatrix(up, upTile.extent[0]) * asMatrix(down, rank);
        }
        kernels().scale(delta.data(), delta.size(), delta.size(),
                        {.factors = &m_scale, .divides = false, .precision = m_deltaPrecision});
        asMatrix(delta, 1) += asMatrix(readFloats(*m_base, tile), 1);
        return delta;
    }

    /// DoRA scales the weights of each output so that their length is its magnitude.
    void findFactors()
    {
        const Buffer<float> magnitudes = readFloats(*m_magnitude, wholeTile(m_magnitude->shape()));
        Eigen::VectorXd squares = Eigen::VectorXd::Zero(static_cast<Eigen::Index>(magnitudes.size()));
        const Tiling tiles(m_base->shape());
        for (std::size_t index = 0; index < tiles.size(); ++index) {
            const Tile tile = tiles[index];
            const Eigen::MatrixXd values = asMatrix(sum(tile), tile.extent[0]).cast<double>();
            if (m_isTransposed) {
                squares.segment(static_cast<Eigen::Index>(tile.start[1]), values.cols()) +=
                    values.colwise().squaredNorm().transpose();
            } else {
                squares.segment(static_cast<Eigen::Index>(tile.start[0]), values.rows()) +=
                    values.rowwise().squaredNorm();
            }
        }
        m_factors = asMatrix(magnitudes, magnitudes.size()).array() / squares.array().sqrt().cast<float>();
    }

    DataPtr m_base;
    DataPtr m_down;
    DataPtr m_up;
    DataPtr m_magnitude;
    float m_scale;
    bool m_isTransposed;
    Precision m_deltaPrecision = Precision::F32;
    std::once_flag m_once;
    Eigen::VectorXf m_factors;
};

} // namespace

DataPtr finiteValuesOf(const Tensor& update)
{
    return computedData(floatTypeNamed("F32"), update.data->shape(), [update](const Tile& tile) {
        Buffer<float> values = readFloats(*update.data, tile);
        if (!asMatrix(values, 1).allFinite()) {
            throwUnfit(update, "It has NaN or infinite values in the adapter, which would ruin the merged weight.",
                       "The training has diverged. Merge an earlier checkpoint of the run.");
        }
        return values;
    });
}

DataPtr mergedWeight(const DataPtr& base, const Module& module, float scale, bool isTransposed)
{
    const auto merged = std::make_shared<MergedWeight>(base, module, scale, isTransposed);
    const DType dtype = floatTypeNamed(base->dtype().name());
    return computedData(dtype, base->shape(), [merged, base, dtype, up = module.up](const Tile& tile) {
        Buffer<float> values = merged->read(tile);
        constexpr float leastInfiniteInF16 = 65520;
        const bool overflows = dtype.name() == "F16" && asMatrix(values, 1).cwiseAbs().maxCoeff() >= leastInfiniteInF16;
        if (overflows && asMatrix(readFloats(*base, tile), 1).allFinite()) {
            throwUnfit(*up, "With its update, the weight has values that are too large for F16.",
                       "Check the strength. If that is right, cast the model to BF16 first.");
        }
        return values;
    });
}

DataPtr sumOf(const DataPtr& base, const DataPtr& added, float scale)
{
    return computedData(floatTypeNamed(base->dtype().name()), base->shape(), [=](const Tile& tile) {
        Buffer<float> values = readFloats(*base, tile);
        asMatrix(values, 1) += scale * asMatrix(readFloats(*added, tile), 1);
        return values;
    });
}

DataPtr updateOf(const Module& module, const Shape& shape, float scale, bool isTransposed)
{
    const std::uint64_t experts = shape.size() == 3 ? shape.front() : 1;
    const auto compute = [=, down = finiteValuesOf(*module.down), up = finiteValuesOf(*module.up)](const Tile& tile) {
        const std::uint64_t rank = down->shape().front() / experts;
        const std::size_t rowAxis = tile.start.size() - 2;
        const std::size_t outputAxis = rowAxis + (isTransposed ? 1 : 0);
        const std::size_t inputAxis = rowAxis + (isTransposed ? 0 : 1);
        const std::uint64_t firstExpert = rowAxis == 0 ? 0 : tile.start.front();
        const auto rows = static_cast<Eigen::Index>(tile.extent[rowAxis]);

        // An expert has neighbouring rows of `down`, and every `experts`-th column of `up`.
        const Buffer<float> ups =
            readFloats(*up, {{tile.start[outputAxis], 0}, {tile.extent[outputAxis], rank * experts}});
        Buffer<float> values(elementsIn(tile));
        Eigen::Map<RowMatrix> result = asMatrix(values, values.size() / tile.extent.back());
        for (Eigen::Index done = 0; done * rows < result.rows(); ++done) {
            const std::uint64_t expert = firstExpert + done;
            const Buffer<float> ownDown =
                readFloats(*down, {{expert * rank, tile.start[inputAxis]}, {rank, tile.extent[inputAxis]}});
            const RowMatrix ownUp = asMatrix(ups, tile.extent[outputAxis])(Eigen::seqN(0, tile.extent[outputAxis]),
                                                                           Eigen::seqN(expert, rank, experts)) *
                                    scale;
            if (isTransposed) {
                result.middleRows(done * rows, rows).noalias() =
                    asMatrix(ownDown, rank).transpose() * ownUp.transpose();
            } else {
                result.middleRows(done * rows, rows).noalias() = ownUp * asMatrix(ownDown, rank);
            }
        }
        return values;
    };
    return computedData(floatTypeNamed("F32"), shape, compute);
}

} // namespace shardwright::lora
