#include "shardwright/checkpoint/tiling.h"

#include <algorithm>
#include <cstring>

namespace shardwright {
namespace {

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
            forEachRun(dtype(), *shared, tile,
                       [&](auto from, auto to, auto bytes) { std::memcpy(&out[to], &buffer[from], bytes); });
        }
    }

private:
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
    if (!covered || covered != elementCount(shape) || std::ranges::any_of(pieces, [&](const Piece& piece) {
            return !shape.empty() && (piece.start.back() % dtype.blockElements() != 0 ||
                                      piece.data->shape().back() % dtype.blockElements() != 0);
        })) {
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
