// Weights of one byte each, with a scale for the tensor, a row or a block.
#include "shardwright/base/parallel.h"
#include "shardwright/quant/internal/groups.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>

namespace shardwright::quant {
namespace {

constexpr float largestFp8 = 448;

DataPtr decodeScaled(const QuantizedWeight& weight)
{
    const DataPtr codes = weight.parts[0]->data;
    const DataPtr scales = weight.parts[1]->data;
    const bool isRowPeak = weight.scheme == "bnb-int8";
    return decodedData(codes->shape(), 1, [codes, scales, isRowPeak, layout = weight.layout](const Tile& tile) {
        Buffer<float> values = readFloats(*codes, tile);
        const std::size_t rank = tile.start.size();
        const std::uint64_t firstRow = tile.start[rank - 2];
        const std::uint64_t rows = tile.extent[rank - 2];
        const std::uint64_t firstGroup = tile.start.back() / layout.group;
        const std::uint64_t groups = dividedUp(tile.start.back() + tile.extent.back(), layout.group) - firstGroup;
        const std::uint64_t bands = dividedUp(firstRow + rows, layout.groupRows) - firstRow / layout.groupRows;

        Tile wanted = wholeTile(scales->shape());
        const bool isSingle = elementsIn(wanted) == 1;
        for (std::size_t axis = 0; axis < wanted.start.size() && !isSingle; ++axis) {
            const bool isLeading = axis + 2 < rank;
            wanted.start[axis] =
                isLeading ? tile.start[axis] : (axis + 1 == rank ? firstGroup : firstRow / layout.groupRows);
            wanted.extent[axis] = isLeading ? tile.extent[axis] : (axis + 1 == rank ? groups : bands);
        }
        const Buffer<float> factors = readFloats(*scales, wanted);
        float* next = values.data();
        for (std::uint64_t row = 0; row * tile.extent.back() < values.size(); ++row) {
            const std::uint64_t band =
                row / rows * bands + (firstRow + row % rows) / layout.groupRows - firstRow / layout.groupRows;
            for (std::uint64_t group = 0; group < groups; ++group) {
                const std::uint64_t begin = std::max(tile.start.back(), (firstGroup + group) * layout.group);
                const std::uint64_t end =
                    std::min(tile.start.back() + tile.extent.back(), (firstGroup + group + 1) * layout.group);
                const float factor = factors[isSingle ? 0 : band * groups + group] / (isRowPeak ? 127.0F : 1.0F);
                kernels().scale(next, end - begin, end - begin, {.factors = &factor, .divides = false});
                next += end - begin;
            }
        }
        return values;
    });
}

/// How many rows or columns share a scale. Zero if no number fits.
std::uint64_t blockLength(std::uint64_t length, std::uint64_t scales, std::uint64_t declared)
{
    for (const std::uint64_t block : {declared, scales == 1 ? length : std::uint64_t{128}, dividedUp(length, scales)}) {
        if (block > 0 && dividedUp(length, block) == scales) {
            return block;
        }
    }
    return 0;
}

/// Sets the layout if the scales fit the codes.
bool fitScales(QuantizedWeight& weight, const Shape& codes, const Tensor& scale, const Shape& block)
{
    Shape scales = scale.shape.value_or(Shape{0});
    const std::size_t rank = codes.size();
    if (elementCount(scales) == 1U) {
        scales.assign(rank, 1);
    } else if (scales.size() + 1 == rank) {
        scales.push_back(1);
    }
    if (rank < 2 || scales.size() != rank || elementCount(scales).value_or(0) == 0 ||
        (elementCount(scales) != 1U && !std::equal(codes.begin(), codes.end() - 2, scales.begin()))) {
        return false;
    }
    weight.layout = {.bits = 8,
                     .groupRows = blockLength(codes[rank - 2], scales[rank - 2], block.size() == 2 ? block[0] : 0),
                     .group = blockLength(codes.back(), scales.back(), block.size() == 2 ? block[1] : 0)};
    return weight.layout.groupRows > 0 && weight.layout.group > 0;
}

/// The product is taken as torch takes it, by way of the reciprocal.
float gainFor(float peak, Precision precision)
{
    return roundTo(precision, roundTo(precision, 1 / peak) * largestFp8);
}

} // namespace

std::optional<QuantizedWeight> recogniseScaled(const Module& module)
{
    const std::string_view dtype = module.dtypeOf("weight");
    const bool isFloat = dtype.starts_with("F8_");
    const bool isBlock =
        module.find("weight_scale_inv") || (!module.find("weight_scale") && !module.settings.block.empty());
    const std::string_view scale = module.find("SCB") ? "SCB" : (isBlock ? "weight_scale_inv" : "weight_scale");
    const bool expectsScale = (isFloat || dtype == "I8") &&
                              (module.settings.method == "fp8" || module.settings.method == "compressed-tensors");
    if (!module.find(scale) && !expectsScale) {
        return std::nullopt;
    }
    QuantizedWeight weight =
        module.gather(isBlock ? "fp8-block" : "fp8", {"weight", scale},
                      {"input_scale", "input_zero_point", "weight_zero_point", "weight_scale_2", "weight_format"});
    if (dtype == "U8") { // Two 4-bit floats in a byte, as ModelOpt stores them.
        weight.scheme = "nvfp4";
        weight.shape =
            module.shapeOf("weight").empty() ? std::nullopt : std::optional(withLast(module.shapeOf("weight"), 2, 1));
        return weight;
    }
    if (!dtype.empty() && !isFloat && dtype != "I8") { // A plain weight with a scale left over.
        return std::nullopt;
    }
    const Shape& codes = module.shapeOf("weight");
    weight.shape = codes.empty() ? std::nullopt : std::optional(codes);
    const bool fits = weight.missing.empty() && fitScales(weight, codes, *weight.parts[1], module.settings.block);
    weight.isRowWise = fits && weight.layout.groupRows == 1 && weight.parts.size() == 2 &&
                       module.shapeOf(scale).size() == codes.size();
    if (scale == "SCB" || dtype == "I8") {
        weight.scheme = scale == "SCB" ? "bnb-int8" : "w8a8";
    } else if (!isBlock && fits && !module.shapeOf(scale).empty() && weight.layout.groupRows == 1) {
        weight.scheme = "fp8-channel";
    } else if (!isBlock && fits && elementCount(module.shapeOf(scale)) != 1U) {
        weight.scheme = "fp8-block";
    }
    weight.decode = fits && !module.find("weight_zero_point") ? decodeScaled : nullptr;
    return weight;
}

std::vector<EncodedPart> encodeFp8(const Encoding& job)
{
    const Tiling tiles(job.source->shape());
    const auto peak = std::make_shared<std::atomic<float>>(-1);
    Computation computation{.outputs = {{DType::named("F8_E4M3"), job.source->shape()}, {DType::named("F32"), {}}},
                            .jobs = tiles.size()};
    computation.prepare = [job, tiles, peak] {
        if (*peak >= 0) {
            return;
        }
        std::atomic<float> largest = 0;
        parallelFor(tiles.size(), [&](std::size_t index) {
            const Tile tile = tiles[index];
            const float mine = Groups(job, readFloats(*job.source, tile), elementsIn(tile)).peak(0);
            for (float seen = largest; seen < mine && !largest.compare_exchange_weak(seen, mine);) {
            }
        });
        *peak = largest.load();
    };
    computation.tilesOf = [tiles](std::size_t index) {
        return std::vector<std::optional<Tile>>{tiles[index], index == 0 ? std::optional(Tile()) : std::nullopt};
    };
    computation.fill = [job, tiles, peak](std::size_t index, Computation::Buffers& out) {
        const auto gainIn = [&](Precision precision) {
            return gainFor(std::max(peak->load(), roundTo(precision, 1e-12F)), precision);
        };
        // In F16, the gain of a small tensor would be infinite.
        const Precision precision = std::isfinite(gainIn(job.precision())) ? job.precision() : Precision::F32;
        const float gain = gainIn(precision);
        const Buffer<float> values = readFloats(*job.source, tiles[index]);
        kernels().scale(values.data(), values.size(), values.size(),
                        {.factors = &gain, .divides = false, .precision = precision});
        kernels().narrowE4M3(values.data(), elementsAt<std::uint8_t>(out[0]), values.size());
        std::fill_n(elementsAt<float>(out[1]), out[1].size() / sizeof(float), 1 / gain);
    };
    return namedOutputs(std::move(computation), std::to_array<std::string_view>({"weight", "weight_scale"}));
}

std::vector<EncodedPart> encodeFp8Block(const Encoding& job)
{
    constexpr std::uint64_t side = 128;
    constexpr std::uint64_t blocksInJob = 64;
    const Shape shape = job.source->shape();
    const Shape blocks{dividedUp(shape[0], side), dividedUp(shape[1], side)};
    const std::uint64_t across = dividedUp(blocks[1], blocksInJob);
    const auto tileOf = [=](std::size_t index) {
        const Shape start{index / across * side, index % across * blocksInJob * side};
        return Tile{start, {std::min(side, shape[0] - start[0]), std::min(blocksInJob * side, shape[1] - start[1])}};
    };
    Computation computation{.outputs = {{DType::named("F8_E4M3"), shape}, {DType::named("F32"), blocks}},
                            .jobs = blocks[0] * across};
    computation.tilesOf = [tileOf](std::size_t index) {
        const Tile tile = tileOf(index);
        return std::vector<std::optional<Tile>>{
            tile, Tile{{tile.start[0] / side, tile.start[1] / side}, {1, dividedUp(tile.extent[1], side)}}};
    };
    computation.fill = [job, tileOf](std::size_t index, Computation::Buffers& out) {
        const Tile tile = tileOf(index);
        const std::size_t width = tile.extent[1];
        const std::size_t whole = width - width % side;
        const Buffer<float> values = readFloats(*job.source, tile);
        std::vector<float> gains(dividedUp(width, side));
        std::vector<float> lows(gains.size());
        std::vector<float> highs(gains.size());
        for (const float* row = values.begin(); row < values.end(); row += width) {
            if (!kernels().findExtremes(row, whole, side, lows.data(), highs.data()) ||
                (whole < width &&
                 !kernels().findExtremes(row + whole, width - whole, width - whole, &lows.back(), &highs.back()))) {
                throwNotFinite(job);
            }
            for (std::size_t block = 0; block < gains.size(); ++block) {
                gains[block] = std::max({gains[block], -lows[block], highs[block]});
            }
        }
        for (float& gain : gains) {
            gain = gain > 0 ? std::min(gainFor(gain, Precision::F32), std::numeric_limits<float>::max()) : 1;
        }
        for (float* row = values.begin(); row < values.end(); row += width) {
            kernels().scale(row, whole, side, {.factors = gains.data(), .divides = false});
            kernels().scale(row + whole, width - whole, std::max<std::size_t>(width - whole, 1),
                            {.factors = &gains.back(), .divides = false});
        }
        kernels().narrowE4M3(values.data(), elementsAt<std::uint8_t>(out[0]), values.size());
        std::ranges::transform(gains, elementsAt<float>(out[1]), [](float gain) { return 1 / gain; });
    };
    return namedOutputs(std::move(computation), std::to_array<std::string_view>({"weight", "weight_scale_inv"}));
}

} // namespace shardwright::quant
