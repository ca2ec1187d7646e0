#include "shardwright/base/error.h"
#include "shardwright/quant/internal/groups.h"

#include <algorithm>

namespace shardwright::quant {
namespace {

/// The state is JSON, stored as a tensor of bytes. It has no values if it cannot be read.
Config stateIn(const TensorPtr& tensor)
{
    constexpr std::uint64_t mostBytes = 4096;
    std::string text;
    try {
        if (tensor->data && tensor->bytes().value_or(UINT64_MAX) <= mostBytes) {
            const auto bytes = readStored<char>(*tensor->data, wholeTile(tensor->data->shape()));
            text.assign(bytes.begin(), bytes.end());
        }
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        text.clear(); // Whoever reads the values meets the same fault, and reports it.
    }
    return {tensor->name, text};
}

/// Elements of a tensor of one axis, or of one column.
Tile flatRange(const TensorData& data, std::uint64_t first, std::uint64_t end)
{
    Tile tile = wholeTile(data.shape());
    tile.start[0] = first;
    tile.extent[0] = end - first;
    return tile;
}

DataPtr decodeFourBits(const QuantizedWeight& weight)
{
    const Shape shape = weight.shape.value_or(Shape());
    const auto offset = static_cast<float>(stateIn(weight.parts[3]).number("nested_offset").value_or(0));
    return decodedData(
        shape, shape[1],
        [=, parts = weight.parts, layout = weight.layout, nestedPeaks = weight.part("weight.nested_absmax"),
         nestedBook = weight.part("weight.nested_quant_map")](const Tile& tile) {
            // Blocks run on from one row into the next.
            const std::uint64_t first = tile.start[0] * shape[1];
            const std::uint64_t end = first + elementsIn(tile);
            const std::uint64_t firstBlock = first / layout.group;
            const std::uint64_t endBlock = dividedUp(end, layout.group);
            const Buffer<float> peaks = readFloats(*parts[1]->data, flatRange(*parts[1]->data, firstBlock, endBlock));
            if (nestedPeaks) {
                const Buffer<float> book = readFloats(*nestedBook, wholeTile({256}));
                const Buffer<float> outer =
                    readFloats(*nestedPeaks, flatRange(*nestedPeaks, firstBlock / layout.groupRows,
                                                       dividedUp(endBlock, layout.groupRows)));
                for (std::uint64_t block = firstBlock; block < endBlock; ++block) {
                    float& peak = peaks[block - firstBlock];
                    peak = book[static_cast<std::size_t>(peak)] *
                               outer[block / layout.groupRows - firstBlock / layout.groupRows] +
                           offset;
                }
            }
            const std::uint64_t perElement = std::uint64_t{2} * parts[0]->data->dtype().blockBytes();
            const auto bytes = readStored<std::uint8_t>(
                *parts[0]->data, flatRange(*parts[0]->data, first / perElement, dividedUp(end, perElement)));
            const std::uint64_t firstByte = first / perElement * perElement / 2;
            const Buffer<float> book = readFloats(*parts[2]->data, wholeTile({16}));
            Buffer<float> values(end - first);
            for (std::uint64_t block = firstBlock; block < endBlock; ++block) {
                for (std::uint64_t i = std::max(first, block * layout.group);
                     i < std::min(end, (block + 1) * layout.group); ++i) {
                    values[i - first] =
                        book[bytes[i / 2 - firstByte] >> (i % 2 == 0 ? 4 : 0) & 15] * peaks[block - firstBlock];
                }
            }
            return values;
        });
}

} // namespace

std::optional<QuantizedWeight> recogniseBitsAndBytes(const Module& module)
{
    const bool isFp4 = module.find("weight.quant_state.bitsandbytes__fp4") != nullptr;
    const std::string_view stateName =
        isFp4 ? "weight.quant_state.bitsandbytes__fp4" : "weight.quant_state.bitsandbytes__nf4";
    if (!module.find("weight.absmax") && !module.find(stateName)) {
        return std::nullopt;
    }
    const std::string_view scheme = isFp4 ? "bnb-fp4" : "bnb-nf4";
    const bool isNested = module.dtypeOf("weight.absmax") == "U8" || module.find("weight.nested_absmax");
    QuantizedWeight weight = isNested
                                 ? module.gather(scheme, {"weight", "weight.absmax", "weight.quant_map", stateName,
                                                          "weight.nested_absmax", "weight.nested_quant_map"})
                                 : module.gather(scheme, {"weight", "weight.absmax", "weight.quant_map", stateName});
    if (!weight.missing.empty()) {
        return weight;
    }
    const Config state = stateIn(weight.parts[3]);
    const auto size = [&](const char* key, std::int64_t usual) {
        return static_cast<std::uint64_t>(std::clamp<std::int64_t>(state.integer(key).value_or(usual), 1, 1 << 30));
    };
    const Shape shape = state.sizes("shape");
    const std::uint64_t count = elementCount(shape).value_or(0);
    if (shape.size() != 2 || count == 0 || weight.parts[0]->bytes() != dividedUp(count, 2)) {
        return weight;
    }
    weight.shape = shape;
    weight.layout = {.bits = 4, .groupRows = size("nested_blocksize", 256), .group = size("blocksize", 64)};
    const std::uint64_t blocks = dividedUp(count, weight.layout.group);
    const bool nestingFits =
        !isNested ||
        (module.dtypeOf("weight.absmax") == "U8" && module.shapeOf("weight.nested_quant_map") == Shape{256} &&
         module.shapeOf("weight.nested_absmax") == Shape{dividedUp(blocks, weight.layout.groupRows)});
    const Shape& codes = module.shapeOf("weight");
    const bool fits = module.shapeOf("weight.absmax") == Shape{blocks} &&
                      module.shapeOf("weight.quant_map") == Shape{16} && !codes.empty() &&
                      elementCount(codes) == codes[0];
    weight.decode = fits && nestingFits ? decodeFourBits : nullptr;
    return weight;
}

} // namespace shardwright::quant
