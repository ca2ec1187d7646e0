#include "shardwright/checkpoint/tensor_data.h"

#include "shardwright/base/error.h"
#include "shardwright/checkpoint/tiling.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace shardwright {
namespace {

/// A shape or a tile's corner, with the last axis counted in the dtype's blocks.
Shape inBlocks(DType dtype, Shape elements)
{
    if (!elements.empty()) {
        elements.back() /= dtype.blockElements();
    }
    return elements;
}

/// Reads a box of a strided view with few calls: whole spans where they are dense, halves where they are not.
class StridedReader {
public:
    StridedReader(DType dtype, const ByteSource& source, const Shape& strides)
        : m_dtype(dtype), m_unit(dtype.blockBytes()), m_source(source), m_strides(strides)
    {
    }

    void read(std::uint64_t offset, const Tile& tile, std::span<std::byte> out)
    {
        if (out.empty()) {
            return;
        }
        if (!tile.extent.empty() &&
            (tile.extent.back() % m_dtype.blockElements() != 0 || tile.start.back() % m_dtype.blockElements() != 0)) {
            throw Error({.code = ErrorCode::Unsupported,
                         .cause = "Rows of this " + std::string(m_dtype.name()) + " tensor do not end on whole bytes.",
                         .file = m_source.name(),
                         .remedy = "It can be copied and renamed, but not cut."});
        }
        const Shape start = inBlocks(m_dtype, tile.start);
        for (std::size_t axis = 0; axis < start.size(); ++axis) {
            offset += start[axis] * m_strides[axis] * m_unit;
        }
        m_extent = inBlocks(m_dtype, tile.extent);
        m_outStrides = rowMajorStrides(m_dtype, tile.extent);
        readBox(offset, out.data());
    }

private:
    void readBox(std::uint64_t offset, std::byte* out)
    {
        std::uint64_t span = 1;
        std::uint64_t wanted = 1;
        std::size_t widest = 0;
        bool sameLayout = true;
        for (std::size_t axis = 0; axis < m_extent.size(); ++axis) {
            span += (m_extent[axis] - 1) * m_strides[axis];
            wanted *= m_extent[axis];
            if (m_extent[axis] > 1) {
                sameLayout = sameLayout && m_strides[axis] == m_outStrides[axis];
                widest = m_extent[widest] == 1 || m_strides[axis] > m_strides[widest] ? axis : widest;
            }
        }
        constexpr std::uint64_t cheapBytes = 4096; // Reading this much costs no more than a second call.
        if (sameLayout && span == wanted) {
            m_source.read(offset, {out, span * m_unit});
        } else if (span * m_unit <= std::max(cheapBytes, 4 * wanted * m_unit)) {
            m_buffer.resize(span * m_unit);
            m_source.read(offset, m_buffer);
            gather(0, m_buffer.data(), out);
        } else {
            const std::uint64_t whole = m_extent[widest];
            const std::uint64_t half = whole / 2;
            m_extent[widest] = half;
            readBox(offset, out);
            m_extent[widest] = whole - half;
            readBox(offset + half * m_strides[widest] * m_unit, out + half * m_outStrides[widest] * m_unit);
            m_extent[widest] = whole;
        }
    }

    void gather(std::size_t axis, const std::byte* in, std::byte* out) const
    {
        const bool isLast = axis + 1 == m_extent.size();
        if (isLast && m_strides[axis] == 1) {
            std::memcpy(out, in, m_extent[axis] * m_unit);
            return;
        }
        for (std::uint64_t i = 0; i < m_extent[axis]; ++i) {
            const std::byte* from = in + i * m_strides[axis] * m_unit;
            std::byte* to = out + i * m_outStrides[axis] * m_unit;
            if (isLast) {
                std::memcpy(to, from, m_unit);
            } else {
                gather(axis + 1, from, to);
            }
        }
    }

    DType m_dtype;
    std::uint64_t m_unit;
    const ByteSource& m_source;
    const Shape& m_strides;
    Shape m_extent;
    Shape m_outStrides;
    std::vector<std::byte> m_buffer;
};

class PlainData final : public TensorData {
public:
    PlainData(DType dtype, Shape shape, SourcePtr source, std::uint64_t offset)
        : TensorData(dtype, std::move(shape)), m_source(std::move(source)), m_offset(offset)
    {
    }

    void read(const Tile& tile, std::span<std::byte> out) const override
    {
        const Shape strides = rowMajorStrides(dtype(), shape());
        StridedReader(dtype(), *m_source, strides).read(m_offset, tile, out);
    }

    std::optional<ByteRange> plainRange() const override
    {
        return ByteRange{m_source, m_offset, byteCount(dtype(), shape()).value_or(0)};
    }

private:
    SourcePtr m_source;
    std::uint64_t m_offset;
};

class StridedData final : public TensorData {
public:
    StridedData(DType dtype, Shape shape, SourcePtr source, StridedLayout layout)
        : TensorData(dtype, std::move(shape)), m_source(std::move(source)), m_layout(std::move(layout))
    {
    }

    void read(const Tile& tile, std::span<std::byte> out) const override
    {
        StridedReader(dtype(), *m_source, m_layout.strides).read(m_layout.offset, tile, out);
        if (m_layout.bigEndian) {
            const std::size_t width = dtype().blockBytes() / (dtype().kind() == DType::Kind::Complex ? 2 : 1);
            for (std::size_t at = 0; at < out.size(); at += width) {
                std::ranges::reverse(out.subspan(at, width));
            }
        }
    }

private:
    SourcePtr m_source;
    StridedLayout m_layout;
};

} // namespace

DataPtr plainData(DType dtype, Shape shape, SourcePtr source, std::uint64_t offset)
{
    return std::make_shared<PlainData>(dtype, std::move(shape), std::move(source), offset);
}

Shape rowMajorStrides(DType dtype, const Shape& shape)
{
    Shape strides = inBlocks(dtype, shape);
    std::uint64_t stride = 1;
    for (std::size_t axis = strides.size(); axis-- > 0;) {
        stride *= std::exchange(strides[axis], stride);
    }
    return strides;
}

MaybeSize spannedBytes(DType dtype, const Shape& shape, const Shape& strides)
{
    const Shape blocks = inBlocks(dtype, shape);
    if (std::ranges::find(blocks, 0U) != blocks.end()) {
        return 0;
    }
    MaybeSize span = 1;
    for (std::size_t axis = 0; axis < blocks.size(); ++axis) {
        span = checkedAdd(span, checkedMultiply(blocks[axis] - 1, strides[axis]));
    }
    return checkedMultiply(span, dtype.blockBytes());
}

DataPtr stridedData(DType dtype, Shape shape, SourcePtr source, StridedLayout layout)
{
    const Shape contiguous = rowMajorStrides(dtype, shape);
    bool isPlain = !layout.bigEndian || dtype.blockBytes() == 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        isPlain = isPlain && (shape[axis] == 1 || layout.strides[axis] == contiguous[axis]);
    }
    if (isPlain) {
        return plainData(dtype, std::move(shape), std::move(source), layout.offset);
    }
    return std::make_shared<StridedData>(dtype, std::move(shape), std::move(source), std::move(layout));
}

void forEachTile(DType dtype, const Shape& shape, std::uint64_t blockBytes, const std::function<void(const Tile&)>& use)
{
    const Tiling tiles(shape, blockBytes / dtype.blockBytes() * dtype.blockElements(), dtype.blockElements());
    for (std::size_t index = 0; index < tiles.size(); ++index) {
        use(tiles[index]);
    }
}

void streamBytes(const TensorData& data, const std::function<void(std::span<const std::byte>)>& use)
{
    std::vector<std::byte> block;
    if (const auto range = data.plainRange()) {
        constexpr std::uint64_t blockBytes = 512ULL << 10;
        for (std::uint64_t done = 0; done < range->size; done += block.size()) {
            block.resize(std::min(blockBytes, range->size - done));
            range->source->read(range->offset + done, block);
            use(block);
        }
        return;
    }
    constexpr std::uint64_t tileBytes = 4ULL << 20; // A transposed view makes one call for each column of a tile.
    forEachTile(data.dtype(), data.shape(), tileBytes, [&](const Tile& tile) {
        block.resize(byteCount(data.dtype(), tile.extent).value_or(0));
        data.read(tile, block);
        use(block);
    });
}

} // namespace shardwright
