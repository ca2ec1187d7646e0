#include "shardwright/checkpoint/tensor_data.h"

#include <algorithm>
#include <cstring>

namespace shardwright {
namespace {

/// The part that two boxes share. Nothing if they do not meet.
std::optional<Tile> overlapOf(const Tile& a, const Tile& b)
{
    Tile shared = a;
    for (std::size_t axis = 0; axis < a.start.size(); ++axis) {
        const std::uint64_t end = std::min(a.start[axis] + a.extent[axis], b.start[axis] + b.extent[axis]);
        shared.start[axis] = std::max(a.start[axis], b.start[axis]);
        if (end <= shared.start[axis]) {
            return std::nullopt;
        }
        shared.extent[axis] = end - shared.start[axis];
    }
    return shared;
}

Tile boxOf(const Piece& piece)
{
    return {piece.start, piece.data->shape()};
}

class JoinedData final : public TensorData {
public:
    JoinedData(DType dtype, Shape shape, std::vector<Piece> pieces)
        : TensorData(dtype, std::move(shape)), m_pieces(std::move(pieces))
    {
    }

    void read(const Tile& tile, std::span<std::byte> out) const override
    {
        std::vector<std::byte> buffer;
        for (const Piece& piece : m_pieces) {
            const auto shared = overlapOf(tile, boxOf(piece));
            if (!shared) {
                continue;
            }
            Tile inside = *shared;
            std::ranges::transform(shared->start, piece.start, inside.start.begin(), std::minus());
            if (shared->extent == tile.extent) {
                piece.data->read(inside, out);
                return;
            }
            buffer.resize(byteCount(dtype(), shared->extent).value_or(0));
            piece.data->read(inside, buffer);
            scatter(buffer, *shared, tile, out);
        }
    }

private:
    /// Copies the rows of `part` to their places in `whole`.
    void scatter(std::span<const std::byte> rows, const Tile& part, const Tile& whole, std::span<std::byte> out) const
    {
        const std::uint64_t unit = dtype().blockBytes();
        const std::uint64_t rowBytes = part.extent.back() * unit;
        const Shape strides = rowMajorStrides(dtype(), whole.extent);
        for (std::uint64_t row = 0; row * rowBytes < rows.size(); ++row) {
            std::uint64_t at = part.start.back() - whole.start.back();
            std::uint64_t rest = row;
            for (std::size_t axis = strides.size() - 1; axis-- > 0; rest /= part.extent[axis]) {
                at += (part.start[axis] - whole.start[axis] + rest % part.extent[axis]) * strides[axis];
            }
            std::memcpy(out.data() + at * unit, rows.data() + row * rowBytes, rowBytes);
        }
    }

    std::vector<Piece> m_pieces;
};

bool liesInside(const Piece& piece, const Shape& shape)
{
    bool inside = piece.start.size() == shape.size() && piece.data->shape().size() == shape.size();
    for (std::size_t axis = 0; inside && axis < shape.size(); ++axis) {
        inside = piece.start[axis] <= shape[axis] && piece.data->shape()[axis] <= shape[axis] - piece.start[axis];
    }
    return inside;
}

} // namespace

DataPtr joinedData(DType dtype, Shape shape, std::vector<Piece> pieces)
{
    std::erase_if(pieces, [](const Piece& piece) { return elementCount(piece.data->shape()) == 0U; });
    std::ranges::sort(pieces, {}, &Piece::start);
    MaybeSize covered = 0;
    for (const Piece& piece : pieces) {
        covered = liesInside(piece, shape) ? checkedAdd(covered, elementCount(piece.data->shape())) : std::nullopt;
    }
    if (!covered || covered != elementCount(shape) || dtype.blockElements() != 1) {
        return nullptr;
    }
    for (auto piece = pieces.begin(); piece != pieces.end() && !shape.empty(); ++piece) {
        const Tile box = boxOf(*piece);
        for (auto later = piece + 1; later != pieces.end() && later->start[0] < box.start[0] + box.extent[0]; ++later) {
            if (overlapOf(box, boxOf(*later))) {
                return nullptr;
            }
        }
    }
    return std::make_shared<JoinedData>(dtype, std::move(shape), std::move(pieces));
}

} // namespace shardwright
