#include "core/quant/groups.h"
#include "core/quant/mlx/mlx.h"
#include "shardwright/base/text.h"
#include "shardwright/numeric/bit_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace shardwright::quant {
namespace {

DataPtr decodeAffine(const QuantizedWeight& weight)
{
    const auto decode = [parts = weight.parts, layout = weight.layout](const Tile& tile) {
        const Tile groups = tileOfPart(tile, 1, layout.group);
        const Buffer<std::uint8_t> codes = readCodes(*parts[0]->data, tile, layout.bits);
        const Buffer<float> scales = readFloats(*parts[1]->data, groups);
        const Buffer<float> biases = readFloats(*parts[2]->data, groups);
        Buffer<float> values(elementsIn(tile));
        kernels().decode(codes.data(), values.data(), values.size(), layout.group,
                         {.scales = scales.data(), .biases = biases.data()});
        return values;
    };
    return decodedData(weight.shape.value_or(Shape()), weight.layout.group, decode);
}

DataPtr decodeFloats(const QuantizedWeight& weight)
{
    const auto decode = [parts = weight.parts, layout = weight.layout](const Tile& tile) {
        const auto scales = readStored<std::uint8_t>(*parts[1]->data, tileOfPart(tile, 1, layout.group));
        return decodeMicroscaled(readCodes(*parts[0]->data, tile, layout.bits), layout.bits, scales);
    };
    return decodedData(weight.shape.value_or(Shape()), weight.layout.group, decode);
}

/// A scheme that we can read.
struct MlxScheme {
    std::string_view name;
    std::string_view mode;
    unsigned bits;
    /// Zero if the config chooses it.
    std::uint64_t group = 0;
};

constexpr auto mlxSchemes = std::to_array<MlxScheme>({{"mlx-2bit", "affine", 2},
                                                      {"mlx-3bit", "affine", 3},
                                                      {"mlx-4bit", "affine", 4},
                                                      {"mlx-5bit", "affine", 5},
                                                      {"mlx-6bit", "affine", 6},
                                                      {"mlx-8bit", "affine", 8},
                                                      {"mlx-mxfp4", "mxfp4", 4, 32},
                                                      {"mlx-mxfp8", "mxfp8", 8, 32},
                                                      {"mlx-nvfp4", "nvfp4", 4, 16}});

/// One way to read an affine weight.
struct AffineReading {
    const MlxScheme* scheme;
    std::uint64_t group;
};

/// Headers give only the bits in a group, which is the product of the width and the group size. The config's group size
/// is the likeliest, and then MLX's default.
std::vector<AffineReading> affineReadings(std::uint64_t bitsInGroup, std::uint64_t declaredGroup)
{
    const std::array<std::uint64_t, 4> groups{declaredGroup, 64, 32, 128};
    std::vector<AffineReading> readings;
    for (const std::uint64_t group : groups) {
        for (const MlxScheme& scheme : mlxSchemes) {
            const bool isAffine = scheme.group == 0;
            if (isAffine && group % wordBits == 0 && scheme.bits * group == bitsInGroup) {
                readings.push_back({&scheme, group});
            }
        }
    }
    return readings;
}

QuantizedWeight withAffineLayout(QuantizedWeight weight, const Module& module, std::uint64_t bitsInGroup)
{
    const Settings::Mlx& declared = module.settings.mlxOf(module.name);
    const std::vector<AffineReading> readings = affineReadings(bitsInGroup, declared.group);
    const bool holdsFloats = module.holdsFloats("scales") && module.holdsFloats("biases");
    if (readings.empty() || module.shapeOf("biases") != module.shapeOf("scales") || !holdsFloats) {
        return undecoded(std::move(weight), partsDoNotFit);
    }

    const AffineReading& best = readings.front();
    const AffineReading& other = readings.back();
    const bool isDeclared = best.scheme->bits == declared.bits && best.group == declared.group;
    if (!isDeclared && other.scheme != best.scheme) {
        weight.assumption =
            fmt::format("No config gives settings that fit it. It is read as {} bits in groups of {}, though "
                        "{} bits in groups of {} look the same.",
                        best.scheme->bits, best.group, other.scheme->bits, other.group);
    }
    weight.scheme = best.scheme->name;
    weight.layout = {.bits = best.scheme->bits, .group = best.group};
    weight.decode = decodeAffine;
    return weight;
}

QuantizedWeight withFloatLayout(QuantizedWeight weight, std::uint64_t bitsInGroup)
{
    for (const MlxScheme& scheme : mlxSchemes) {
        if (scheme.bits * scheme.group == bitsInGroup) {
            weight.scheme = scheme.name;
            weight.layout = {.bits = scheme.bits, .group = scheme.group};
            weight.decode = decodeFloats;
            return weight;
        }
    }
    return undecoded(std::move(weight), partsDoNotFit);
}

QuantizedWeight withMlxLayout(QuantizedWeight weight, const Module& module, bool isAffine)
{
    const Shape& words = module.shapeOf("weight");
    const Shape& scales = module.shapeOf("scales");
    const bool hasSameRows =
        !words.empty() && scales.size() == words.size() && std::equal(words.begin(), words.end() - 1, scales.begin());
    if (!hasSameRows || words.back() % scales.back() != 0) {
        return undecoded(std::move(weight), partsDoNotFit);
    }
    const std::string& mode = module.settings.mlxOf(module.name).mode;
    if (!mode.empty() && std::ranges::count(mlxSchemes, mode, &MlxScheme::mode) == 0) {
        return undecoded(std::move(weight), "Shardwright does not decode MLX's mode " + abbreviated(mode, 40) + ".");
    }

    const std::uint64_t bitsInGroup = wordBits * words.back() / scales.back();
    if (isAffine) {
        weight = withAffineLayout(std::move(weight), module, bitsInGroup);
    } else {
        weight = withFloatLayout(std::move(weight), bitsInGroup);
    }
    if (weight.decode) {
        weight.shape = withLast(scales, weight.layout.group, 1);
        weight.isRowWise = true;
    }
    return weight;
}

bool looksLikeMlx(const Module& module)
{
    const bool hasScales = module.find("scales") != nullptr;
    const bool hasOtherSign = module.find("biases") || module.settings.method == "mlx";
    if (!module.find("weight")) {
        return hasScales && hasOtherSign;
    }
    const std::string_view dtype = module.dtypeOf("weight");
    if (dtype.empty()) {
        return hasScales;
    }
    return dtype == "U32" && (hasScales || hasOtherSign);
}

/// The exponents that a scale of one byte can have, in either direction. It stores them with this added.
constexpr int largestExponent = 127;

/// The exponent of the power of two that MLX takes for a scale.
int nearestExponent(float scale, Precision precision)
{
    if (scale == 0) {
        return 0;
    }
    const float exponent = std::rint(roundTo(precision, std::log2(scale)));
    return std::clamp(static_cast<int>(exponent), -largestExponent, largestExponent);
}

} // namespace

bool isMlxAffinePacking(std::uint64_t bitsInGroup, std::uint64_t group)
{
    return std::ranges::count(affineReadings(bitsInGroup, 0), group, &AffineReading::group) > 0;
}

std::optional<QuantizedWeight> recogniseMlx(const Module& module)
{
    if (!looksLikeMlx(module)) {
        return std::nullopt;
    }
    const std::string_view scaleType = module.dtypeOf("scales");
    const bool isAffine = module.find("biases") || (!scaleType.empty() && scaleType != "U8");
    QuantizedWeight weight = module.gather("mlx", {"weight", "scales"});
    if (isAffine) {
        weight = module.gather("mlx", {"weight", "scales", "biases"});
    }
    weight = withMlxLayout(std::move(weight), module, isAffine);
    module.requireMethod(weight, {"mlx"});
    return weight;
}

std::vector<EncodedPart> encodeMlxAffine(const Encoding& job)
{
    const DType dtype = job.source->dtype();
    const unsigned bits = job.scheme->bits;
    const auto encode = [dtype, bits](Groups& groups, Computation::Buffers& out) {
        constexpr float leastStep = 1e-7F;
        const auto top = static_cast<float>((1U << bits) - 1);
        std::vector<float> scales(groups.count());
        std::vector<float> biases(groups.count());
        for (std::size_t i = 0; i < scales.size(); ++i) {
            // The grid is laid from the larger extreme, so that both it and zero are exact.
            const float low = groups.lows[i];
            const float high = groups.highs[i];
            const bool isFromLow = std::abs(low) > std::abs(high);
            const float edge = isFromLow ? low : high;
            const float direction = isFromLow ? 1.0F : -1.0F;
            const float step = std::max((high - low) / top, leastStep) * direction;
            const float stepsToZero = std::rint(edge / step);
            scales[i] = stepsToZero != 0 ? edge / stepsToZero : step;
            biases[i] = stepsToZero != 0 ? edge : 0;
        }

        packCodes(groups.quantize({scales.data(), biases.data()}, {.most = top}), bits, out[0].data());
        narrow(scales, dtype, out[1]);
        narrow(biases, dtype, out[2]);
    };
    const std::vector<RowPart> parts{{"weight", DType::named("U32"), bits, wordBits},
                                     {"scales", dtype, 1, job.group},
                                     {"biases", dtype, 1, job.group}};
    return encodeRows(job, parts, Precision::F32, encode);
}

std::vector<EncodedPart> encodeMlxFloat(const Encoding& job)
{
    const unsigned bits = job.scheme->bits;
    const auto encode = [bits, precision = job.precision()](Groups& groups, Computation::Buffers& out) {
        const float largestCode = bits == 4 ? largestE2M1 : largestE4M3;
        std::vector<float> scales(groups.count());
        for (std::size_t i = 0; i < scales.size(); ++i) {
            const float ideal = roundTo(precision, groups.peak(i) / largestCode);
            const auto stored = static_cast<std::uint8_t>(nearestExponent(ideal, precision) + largestExponent);
            out[1][i] = std::byte{stored};
            scales[i] = roundTo(precision, minifloat::fromE8M0(stored));
        }

        groups.scale({.factors = scales.data(), .precision = precision});
        const Buffer<std::uint8_t> codes(groups.values.size());
        if (bits == 4) {
            kernels().narrowE2M1(groups.values.data(), codes.data(), codes.size());
        } else {
            kernels().narrowE4M3(groups.values.data(), codes.data(), codes.size());
        }
        packCodes(codes, bits, out[0].data());
    };
    const std::vector<RowPart> parts{{"weight", DType::named("U32"), bits, wordBits},
                                     {"scales", DType::named("U8"), 1, job.group}};
    return encodeRows(job, parts, Precision::F32, encode);
}

} // namespace shardwright::quant
