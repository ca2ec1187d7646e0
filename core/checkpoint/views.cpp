#include "shardwright/checkpoint/views.h"

#include "shardwright/checkpoint/tiling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <mutex>

namespace shardwright {
namespace {

using TileReader = std::function<void(const Tile&, std::span<std::byte>)>;

class GeneratedData final : public TensorData {
public:
    GeneratedData(DType dtype, Shape shape, TileReader reader)
        : TensorData(dtype, std::move(shape)), m_reader(std::move(reader))
    {
    }

    void read(const Tile& tile, std::span<std::byte> out) const override
    {
        if (!out.empty()) {
            m_reader(tile, out);
        }
    }

private:
    TileReader m_reader;
};

/// Rows of a plain tensor are plain too, and so can be copied by the kernel. Null if `data` is not plain.
DataPtr plainRows(const TensorData& data, std::uint64_t first, Shape shape)
{
    const auto range = data.plainRange();
    if (!range || data.shape().size() < 2 || range->size == 0) {
        return nullptr;
    }
    const std::uint64_t rowBytes = range->size / data.shape().front();
    return plainData(data.dtype(), std::move(shape), range->source, range->offset + rowBytes * first);
}

/// Whether the part is cut on the first axis only.
bool takesWholeRows(const Tile& part, const Shape& shape)
{
    return !part.extent.empty() && std::equal(part.extent.begin() + 1, part.extent.end(), shape.begin() + 1);
}

Shape withoutFirstAxis(const Shape& axes)
{
    return {axes.begin() + 1, axes.end()};
}

Shape withLastAxesSwapped(Shape axes)
{
    std::swap(axes.back(), axes[axes.size() - 2]);
    return axes;
}

template <std::size_t Bytes>
void transposeMatrix(const std::byte* in, std::byte* out, std::size_t rows, std::size_t columns)
{
    constexpr std::size_t side = 32; // Both sides of a square this size stay in the cache.
    for (std::size_t top = 0; top < rows; top += side) {
        for (std::size_t column = 0; column < columns; ++column) {
            for (std::size_t row = top; row < std::min(rows, top + side); ++row) {
                std::memcpy(out + (column * rows + row) * Bytes, in + (row * columns + column) * Bytes, Bytes);
            }
        }
    }
}

/// Reads a tile of the tensor that `data` becomes when its last two axes are exchanged.
void readTransposed(const TensorData& data, const Tile& tile, std::span<std::byte> out)
{
    const Tile stored{withLastAxesSwapped(tile.start), withLastAxesSwapped(tile.extent)};
    const std::vector<std::byte> in = readTile(data, stored);
    const std::size_t rows = stored.extent[stored.extent.size() - 2];
    const std::size_t columns = stored.extent.back();

    const std::size_t elementBytes = data.dtype().blockBytes();
    constexpr std::array byWidth{transposeMatrix<1>, transposeMatrix<2>, transposeMatrix<4>, transposeMatrix<8>};
    const auto transpose = byWidth.at(static_cast<std::size_t>(std::countr_zero(elementBytes)));
    for (std::size_t at = 0; at < out.size(); at += rows * columns * elementBytes) {
        transpose(in.data() + at, out.data() + at, rows, columns);
    }
}

/// Many columns of a tensor, read at once for the narrow tiles that lie in them.
struct Band {
    std::weak_ptr<const TensorData> owner;
    Tile tile;
    std::mutex mutex;
    std::vector<std::byte> bytes;
};

/// Finds the band, or adds an empty one. All tensors share one small cache, so that none has to say when it is done.
std::shared_ptr<Band> findBand(const DataPtr& data, const Tile& tile)
{
    constexpr std::size_t mostBands = 8;
    static std::mutex mutex;
    static std::deque<std::shared_ptr<Band>> bands;
    const std::scoped_lock lock(mutex);
    for (const std::shared_ptr<Band>& band : bands) {
        const bool isSameTile = band->tile.start == tile.start && band->tile.extent == tile.extent;
        if (isSameTile && band->owner.lock() == data) {
            return band;
        }
    }

    if (bands.size() == mostBands) {
        bands.pop_front();
    }
    auto added = std::make_shared<Band>();
    added->owner = data;
    added->tile = tile;
    bands.push_back(added);
    return added;
}

/// The band with its bytes, which the first thread to need them reads.
std::shared_ptr<const Band> loadBand(const DataPtr& data, const Tile& tile)
{
    std::shared_ptr<Band> band = findBand(data, tile);
    const std::scoped_lock lock(band->mutex);
    if (band->bytes.empty()) {
        band->bytes = readTile(*data, tile);
    }
    return band;
}

void readThroughBands(const DataPtr& data, const Tile& tile, std::span<std::byte> out)
{
    constexpr std::uint64_t bandBytes = 3 << 20;
    const std::uint64_t allColumns = data->shape().back();
    const std::uint64_t left = tile.start.back();
    const std::uint64_t width = tile.extent.back();
    const std::uint64_t widestBand = width * (bandBytes / out.size());
    if (widestBand <= width || width == allColumns) {
        data->read(tile, out);
        return;
    }

    // Tiles of one walk differ in width only at its end, and a power of two gives them the same bands.
    const std::uint64_t step = std::bit_floor(widestBand);
    const std::uint64_t elementBytes = data->dtype().blockBytes();
    for (std::uint64_t bandLeft = left / step * step; bandLeft < left + width; bandLeft += step) {
        const std::uint64_t bandWidth = std::min(step, allColumns - bandLeft);
        Tile wide = tile;
        wide.start.back() = bandLeft;
        wide.extent.back() = bandWidth;
        const std::shared_ptr<const Band> band = loadBand(data, wide);

        const std::uint64_t begin = std::max(bandLeft, left);
        const std::uint64_t end = std::min(bandLeft + step, left + width);
        for (std::uint64_t row = 0; row * width * elementBytes < out.size(); ++row) {
            const std::uint64_t inTile = row * width + begin - left;
            const std::uint64_t inBand = row * bandWidth + begin - bandLeft;
            std::memcpy(&out[inTile * elementBytes], &band->bytes[inBand * elementBytes], (end - begin) * elementBytes);
        }
    }
}

/// The axes whose size is not 1.
std::vector<std::size_t> longAxesOf(const Shape& shape)
{
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != 1) {
            axes.push_back(axis);
        }
    }
    return axes;
}

} // namespace

DataPtr generatedData(DType dtype, Shape shape, TileReader read)
{
    return std::make_shared<GeneratedData>(dtype, std::move(shape), std::move(read));
}

DataPtr slicedData(DataPtr data, Tile part)
{
    if (takesWholeRows(part, data->shape())) {
        if (DataPtr rows = plainRows(*data, part.start.front(), part.extent)) {
            return rows;
        }
    }

    const DType dtype = data->dtype();
    auto read = [data = std::move(data), start = std::move(part.start)](Tile tile, std::span<std::byte> out) {
        for (std::size_t axis = 0; axis < tile.start.size(); ++axis) {
            tile.start[axis] += start[axis];
        }
        data->read(tile, out);
    };
    return generatedData(dtype, std::move(part.extent), std::move(read));
}

DataPtr indexedData(DataPtr data, std::uint64_t index)
{
    Shape shape = withoutFirstAxis(data->shape());
    if (DataPtr rows = plainRows(*data, index, shape)) {
        return rows;
    }
    const DType dtype = data->dtype();
    return generatedData(dtype, std::move(shape), [data = std::move(data), index](Tile tile, std::span<std::byte> out) {
        tile.start.insert(tile.start.begin(), index);
        tile.extent.insert(tile.extent.begin(), 1);
        data->read(tile, out);
    });
}

DataPtr dataWithUnitAxes(DataPtr data, Shape shape)
{
    const DType dtype = data->dtype();
    if (const std::optional<ByteRange> range = data->plainRange()) {
        return plainData(dtype, std::move(shape), range->source, range->offset);
    }
    const std::vector<std::size_t> from = longAxesOf(shape);
    const std::vector<std::size_t> to = longAxesOf(data->shape());
    auto read = [from, to, data = std::move(data)](const Tile& tile, std::span<std::byte> out) {
        Tile stored = wholeTile(data->shape());
        for (std::size_t i = 0; i < from.size(); ++i) {
            stored.start[to[i]] = tile.start[from[i]];
            stored.extent[to[i]] = tile.extent[from[i]];
        }
        data->read(stored, out);
    };
    return generatedData(dtype, std::move(shape), std::move(read));
}

DataPtr stackedData(std::vector<DataPtr> parts)
{
    const DType dtype = parts.front()->dtype();
    Shape shape = parts.front()->shape();
    shape.insert(shape.begin(), parts.size());
    auto read = [parts = std::move(parts)](const Tile& tile, std::span<std::byte> out) {
        const Tile inner{withoutFirstAxis(tile.start), withoutFirstAxis(tile.extent)};
        const std::size_t partBytes = out.size() / tile.extent.front();
        for (std::uint64_t i = 0; i < tile.extent.front(); ++i) {
            parts[tile.start.front() + i]->read(inner, out.subspan(i * partBytes, partBytes));
        }
    };
    return generatedData(dtype, std::move(shape), std::move(read));
}

DataPtr transposedData(DataPtr data)
{
    const DType dtype = data->dtype();
    Shape shape = withLastAxesSwapped(data->shape());
    auto read = [banded = columnBandedData(std::move(data))](const Tile& tile, std::span<std::byte> out) {
        readTransposed(*banded, tile, out);
    };
    return generatedData(dtype, std::move(shape), std::move(read));
}

DataPtr columnBandedData(DataPtr data)
{
    const DType dtype = data->dtype();
    Shape shape = data->shape();
    return generatedData(dtype, std::move(shape), [data = std::move(data)](const Tile& tile, std::span<std::byte> out) {
        readThroughBands(data, tile, out);
    });
}

} // namespace shardwright
