#include "core/formats/gguf/folded_shapes.h"

#include "core/base/numbers.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/tiling.h"

#include <algorithm>

namespace shardwright::gguf {
namespace {

constexpr std::string_view keyPrefix = "comfy.gguf.orig_shape.";

/// A matrix's elements in row-major order.
class MatrixBytes final : public ByteSource {
public:
    explicit MatrixBytes(DataPtr matrix) : m_matrix(std::move(matrix)) {}

    std::string name() const override { return "a folded tensor"; }
    std::uint64_t size() const override { return m_matrix->shape().front() * rowBytes(); }

private:
    std::uint64_t rowBytes() const { return m_matrix->shape().back() * m_matrix->dtype().blockBytes(); }

    void readInside(std::uint64_t offset, std::span<std::byte> out) const override
    {
        const std::uint64_t firstRow = offset / rowBytes();
        const std::uint64_t rows = dividedUp(offset + out.size(), rowBytes()) - firstRow;
        const std::vector<std::byte> bytes = readTile(*m_matrix, {{firstRow, 0}, {rows, m_matrix->shape().back()}});
        std::ranges::copy(std::span(bytes).subspan(offset % rowBytes(), out.size()), out.begin());
    }

    DataPtr m_matrix;
};

} // namespace

FoldedShapes::FoldedShapes(const Checkpoint& checkpoint)
{
    for (const MetadataEntry& entry : checkpoint.metadata) {
        if (!entry.items || !entry.key.starts_with(keyPrefix)) {
            continue;
        }
        Shape& shape = m_shapes[entry.key.substr(keyPrefix.size())];
        for (const std::string& size : *entry.items) {
            shape.push_back(parseUnsigned(size).value_or(0));
        }
    }
}

std::optional<Shape> FoldedShapes::trueShapeOf(const Tensor& tensor) const
{
    const Tensor& stored = tensor.original ? *tensor.original : tensor;
    const auto found = m_shapes.find(stored.name);
    if (found == m_shapes.end() || !tensor.shape || tensor.shape != stored.shape || tensor.shape == found->second) {
        return std::nullopt;
    }
    if (tensor.shape->size() != 2 || tensor.elements() == 0U || elementCount(found->second) != tensor.elements()) {
        return std::nullopt;
    }
    return found->second;
}

DataPtr unfoldedData(DataPtr folded, Shape shape)
{
    const DType dtype = folded->dtype();
    return plainData(dtype, std::move(shape), std::make_shared<MatrixBytes>(std::move(folded)), 0);
}

} // namespace shardwright::gguf
