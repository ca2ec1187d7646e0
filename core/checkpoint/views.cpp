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
    return plainData(data.dtype(), std::move(shape), range->source,
                     range->offset + range->size / data.shape().front() * first);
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

struct Band {
    std::weak_ptr<const TensorData> owner;
    Tile tile;
    std::mutex mutex;
    std::vector<std::byte> bytes;
};

/// One small cache for all tensors, so that none has to say when it is done.
std::shared_ptr<Band> findBand(const DataPtr& data, const Tile& tile)
{
    constexpr std::size_t mostBands = 8;
    static std::mutex mutex;
    static std::deque<std::shared_ptr<Band>> bands;
    const std::scoped_lock lock(mutex);
    for (const std::shared_ptr<Band>& band : bands) {
        if (band->tile.start == tile.start && band->tile.extent == tile.extent && band->owner.lock() == data) {
            return band;
        }
    }
    if (bands.size() == mostBands) {
        bands.pop_front();
    }
    bands.push_back(std::make_shared<Band>());
    bands.back()->owner = data;
    bands.back()->tile = tile;
    return bands.back();
}

} // namespace

DataPtr generatedData(DType dtype, Shape shape, TileReader read)
{
    return std::make_shared<GeneratedData>(dtype, std::move(shape), std::move(read));
}

DataPtr slicedData(DataPtr data, Tile part)
{
    if (!part.extent.empty() && std::equal(part.extent.begin() + 1, part.extent.end(), data->shape().begin() + 1)) {
        if (DataPtr rows = plainRows(*data, part.start.front(), part.extent)) {
            return rows;
        }
    }
    const DType dtype = data->dtype();
    return generatedData(dtype, std::move(part.extent),
                         [data = std::move(data), start = std::move(part.start)](Tile tile, std::span<std::byte> out) {
                             std::ranges::transform(tile.start, start, tile.start.begin(), std::plus());
                             data->read(tile, out);
                         });
}

DataPtr indexedData(DataPtr data, std::uint64_t index)
{
    Shape shape(data->shape().begin() + 1, data->shape().end());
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

DataPtr stackedData(std::vector<DataPtr> parts)
{
    const DType dtype = parts.front()->dtype();
    Shape shape = parts.front()->shape();
    shape.insert(shape.begin(), parts.size());
    return generatedData(
        dtype, std::move(shape), [parts = std::move(parts)](const Tile& tile, std::span<std::byte> out) {
            const Tile inner{{tile.start.begin() + 1, tile.start.end()}, {tile.extent.begin() + 1, tile.extent.end()}};
            const std::size_t each = out.size() / tile.extent.front();
            for (std::uint64_t i = 0; i < tile.extent.front(); ++i) {
                parts[tile.start.front() + i]->read(inner, out.subspan(i * each, each));
            }
        });
}

DataPtr transposedData(DataPtr data)
{
    const auto swapLast = [](Shape axes) {
        std::swap(axes.back(), axes[axes.size() - 2]);
        return axes;
    };
    const DType dtype = data->dtype();
    Shape shape = swapLast(data->shape());
    return generatedData(
        dtype, std::move(shape),
        [data = columnBandedData(std::move(data)), swapLast](const Tile& tile, std::span<std::byte> out) {
            const std::vector<std::byte> in = readTile(*data, {swapLast(tile.start), swapLast(tile.extent)});
            const std::size_t rows = tile.extent.back();
            const std::size_t columns = tile.extent[tile.extent.size() - 2];
            const std::size_t unit = data->dtype().blockBytes();
            constexpr std::array byWidth{transposeMatrix<1>, transposeMatrix<2>, transposeMatrix<4>,
                                         transposeMatrix<8>};
            for (std::size_t at = 0; at < out.size(); at += rows * columns * unit) {
                byWidth.at(static_cast<std::size_t>(std::countr_zero(unit)))(in.data() + at, out.data() + at, rows,
                                                                             columns);
            }
        });
}

DataPtr columnBandedData(DataPtr data)
{
    const DType dtype = data->dtype();
    Shape shape = data->shape();
    return generatedData(dtype, std::move(shape), [data = std::move(data)](const Tile& tile, std::span<std::byte> out) {
        constexpr std::uint64_t bandBytes = 3 << 20;
        const std::uint64_t width = tile.extent.back() * (bandBytes / out.size());
        if (width <= tile.extent.back() || tile.extent.back() == data->shape().back()) {
            data->read(tile, out);
            return;
        }
        // Tiles of one walk differ in width only at its end, and a power of two gives them the same bands.
        const std::uint64_t step = std::bit_floor(width);
        for (std::uint64_t first = tile.start.back() / step * step; first < tile.start.back() + tile.extent.back();
             first += step) {
            Tile wide = tile;
            wide.start.back() = first;
            wide.extent.back() = std::min(step, data->shape().back() - first);
            const std::shared_ptr<Band> band = findBand(data, wide);
            if (const std::scoped_lock lock(band->mutex); band->bytes.empty()) {
                band->bytes = readTile(*data, wide);
            }
            const std::uint64_t unit = data->dtype().blockBytes();
            const std::uint64_t begin = std::max(first, tile.start.back());
            const std::uint64_t end = std::min(first + step, tile.start.back() + tile.extent.back());
            for (std::uint64_t row = 0; row * tile.extent.back() * unit < out.size(); ++row) {
                std::memcpy(&out[(row * tile.extent.back() + begin - tile.start.back()) * unit],
                            &band->bytes[(row * wide.extent.back() + begin - first) * unit], (end - begin) * unit);
            }
        }
    });
}

} // namespace shardwright
