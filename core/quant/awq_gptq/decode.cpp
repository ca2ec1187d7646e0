// Reads AWQ and GPTQ. Both store the weight transposed, with a zero point and an F16 scale for each group of inputs.
#include "core/quant/awq_gptq/awq_gptq.h"
#include "core/quant/groups.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/numeric/bit_stream.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::quant {
namespace {

/// The zero points of a tile's rows: for each row, one for every group. `packed` has a row of words for each group.
Buffer<float> readZeroPoints(const TensorData& packed, const Tile& tile, std::uint64_t groups,
                             const QuantizedWeight::Layout& layout, bool isAwq)
{
    // Whatever their width, 32 codes end at the end of a word.
    const std::uint64_t begin = tile.start[0] / wordBits * wordBits;
    const std::uint64_t width = dividedUp(tile.start[0] + tile.extent[0], wordBits) * wordBits - begin;
    const std::uint64_t firstWord = begin * layout.bits / wordBits;
    const std::uint64_t words = std::min(width * layout.bits / wordBits, packed.shape()[1] - firstWord);
    const std::uint64_t bytesInRow = words * sizeof(std::uint32_t);
    const auto stored = readStored<std::byte>(packed, {{0, firstWord}, {groups, words}});

    std::vector<std::byte> padded(width * layout.bits / 8);
    std::vector<std::uint8_t> codes(width);
    Buffer<float> zeros(tile.extent[0] * groups);
    for (std::uint64_t group = 0; group < groups; ++group) {
        std::copy_n(&stored[group * bytesInRow], bytesInRow, padded.begin());
        unpackCodes(padded.data(), layout.bits, codes);
        for (std::uint64_t row = 0; row < tile.extent[0]; ++row) {
            std::uint64_t at = tile.start[0] + row - begin;
            if (isAwq) {
                at = at / nibblesInWord * nibblesInWord + awqNibbles[at % nibblesInWord];
            }
            const int code = codes[at] + layout.zeroOffset;
            zeros[row * groups + group] = static_cast<float>(code % (1 << layout.bits));
        }
    }
    return zeros;
}

/// `words` is [out / 8, in].
Buffer<std::uint8_t> readAwqCodes(const TensorData& words, const Tile& tile)
{
    const std::uint64_t endRow = tile.start[0] + tile.extent[0];
    const std::uint64_t first = tile.start[0] / nibblesInWord;
    const std::uint64_t end = dividedUp(endRow, nibblesInWord);
    const std::size_t width = tile.extent[1];
    const auto packed = readStored<std::uint32_t>(words, {{first, tile.start[1]}, {end - first, width}});

    Buffer<std::uint8_t> codes(elementsIn(tile));
    for (std::uint64_t row = tile.start[0]; row < endRow; ++row) {
        const std::uint32_t* from = &packed[(row / nibblesInWord - first) * width];
        std::uint8_t* to = &codes[(row - tile.start[0]) * width];
        const unsigned shift = 4 * awqNibbles[row % nibblesInWord];
        for (std::size_t i = 0; i < width; ++i) {
            to[i] = static_cast<std::uint8_t>(from[i] >> shift & 15);
        }
    }
    return codes;
}

DataPtr decodeAwqOrGptq(const QuantizedWeight& weight)
{
    const Shape shape = weight.shape.value_or(Shape());
    const bool isAwq = weight.scheme == "awq";
    const DataPtr words = transposedData(weight.part("qweight"));
    const DataPtr points = columnBandedData(weight.part("qzeros"));
    const DataPtr scales = transposedData(weight.part("scales"));
    const GroupOrder order(weight, weight.part("g_idx"), scales->shape()[1]);
    // Tiles are whole rows: with act-order, any input can belong to any group.
    return decodedData(shape, shape[1], [=, layout = weight.layout](const Tile& tile) {
        const std::uint64_t groups = scales->shape()[1];
        const Buffer<float> factors = readFloats(*scales, {{tile.start[0], 0}, {tile.extent[0], groups}});
        const Buffer<float> zeros = readZeroPoints(*points, tile, groups, layout, isAwq);
        if (isAwq) {
            return order.decode(readAwqCodes(*words, tile), factors.data(), zeros.data());
        }
        return order.decode(readCodes(*words, tile, layout.bits), factors.data(), zeros.data());
    });
}

/// Works out the bits and the groups from the shapes, and checks them against the config.
QuantizedWeight withTransposedLayout(QuantizedWeight weight, const Module& module, bool isGptq)
{
    const Settings& settings = module.settings;
    const Shape& words = module.shapeOf("qweight");
    const Shape& points = module.shapeOf("qzeros");
    const Shape& scales = module.shapeOf("scales");
    if (words.size() != 2 || points.size() != 2 || scales.size() != 2) {
        return undecoded(std::move(weight), partsDoNotFit);
    }

    const std::uint64_t groups = scales[0];
    const std::uint64_t outputs = scales[1];
    const auto bits = static_cast<unsigned>(wordBits * points[1] / outputs);
    const bool isOtherGptqWidth = bits == 2 || bits == 3 || bits == 8;
    const bool isKnownWidth = bits == 4 || (isGptq && isOtherGptqWidth);
    if (!isKnownWidth || module.dtypeOf("qweight") != "I32" || module.dtypeOf("qzeros") != "I32") {
        return undecoded(std::move(weight), unknownPacking);
    }

    // AWQ packs neighbouring outputs into a word, and GPTQ neighbouring inputs.
    bool wordsFit = words[1] == points[1];
    std::uint64_t inputs = words[0];
    if (isGptq) {
        wordsFit = words[0] * wordBits % bits == 0;
        inputs = words[0] * wordBits / bits;
    }
    if (!wordsFit || points != withLast(scales, bits, wordBits)) {
        return undecoded(std::move(weight), partsDoNotFit);
    }

    const bool isGroupDeclared = settings.group > 0 && dividedUp(inputs, settings.group) == groups;
    weight.shape = Shape{outputs, inputs};
    weight.layout.bits = bits;
    weight.layout.group = settings.group;
    if (!isGroupDeclared) {
        weight.layout.group = dividedUp(inputs, groups);
    }
    if (isGptq && !settings.isGptqV2.value_or(false)) {
        weight.layout.zeroOffset = 1;
    }
    if (settings.bits > 0 && settings.bits != bits) {
        return undecoded(std::move(weight),
                         fmt::format("Its config says {} bits, and its shapes say {}.", settings.bits, bits));
    }

    bool areGroupsKnown = isGroupDeclared || inputs % groups == 0;
    if (module.find("g_idx")) {
        areGroupsKnown = module.shapeOf("g_idx") == Shape{inputs} && module.dtypeOf("g_idx") == "I32";
    }
    const bool inputsFit = !isGptq || inputs % 8 == 0;
    if (!areGroupsKnown || !inputsFit || !module.holdsFloats("scales")) {
        return undecoded(std::move(weight), partsDoNotFit);
    }
    weight.decode = decodeAwqOrGptq;
    return weight;
}

} // namespace

std::optional<QuantizedWeight> recogniseAwqOrGptq(const Module& module)
{
    if (!module.find("qweight") && !module.find("qzeros")) {
        return std::nullopt;
    }
    const Settings& settings = module.settings;
    const Shape& words = module.shapeOf("qweight");
    const Shape& scales = module.shapeOf("scales");
    bool isGptq = module.find("g_idx") || settings.method == "gptq";
    if (words.size() == 2 && scales.size() == 2 && settings.method != "awq") {
        isGptq = words[1] == scales[1];
    }

    QuantizedWeight weight;
    if (!isGptq) {
        weight = module.gather("awq", {"qweight", "qzeros", "scales"});
    } else if (settings.hasActOrder) {
        weight = module.gather("gptq", {"qweight", "qzeros", "scales", "g_idx"});
    } else {
        weight = module.gather("gptq", {"qweight", "qzeros", "scales"}, {"g_idx"});
    }
    weight = withTransposedLayout(std::move(weight), module, isGptq);
    weight.layout.mayHaveActOrder = settings.hasActOrder || settings.method.empty();
    if (isGptq && settings.method.empty()) {
        weight.assumption = "No config says which of GPTQ's two formats it has. It is read as the first, whose zero "
                            "points are stored less one.";
    }
    module.requireMethod(weight, {isGptq ? "gptq" : "awq"});
    return weight;
}

} // namespace shardwright::quant
