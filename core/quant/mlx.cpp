#include "shardwright/numeric/bit_stream.h"
#include "shardwright/quant/internal/groups.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace shardwright::quant {
namespace {

DataPtr decodeAffine(const QuantizedWeight& weight)
{
    return decodedData(weight.shape.value_or(Shape()), weight.layout.group,
                       [parts = weight.parts, layout = weight.layout](const Tile& tile) {
                           const Tile groups = tileOfPart(tile, 1, layout.group);
                           Buffer<float> values(elementsIn(tile));
                           kernels().decode(readCodes(*parts[0]->data, tile, layout.bits).data(), values.data(),
                                            values.size(), layout.group,
                                            {.scales = readFloats(*parts[1]->data, groups).data(),
                                             .biases = readFloats(*parts[2]->data, groups).data()});
                           return values;
                       });
}

DataPtr decodeFloats(const QuantizedWeight& weight)
{
    return decodedData(weight.shape.value_or(Shape()), weight.layout.group,
                       [parts = weight.parts, layout = weight.layout](const Tile& tile) {
                           const auto scales =
                               readStored<std::uint8_t>(*parts[1]->data, tileOfPart(tile, 1, layout.group));
                           return decodeMicroscaled(readCodes(*parts[0]->data, tile, layout.bits), layout.bits, scales);
                       });
}

/// Headers give only the product of bits and group size. Without a config, MLX's default group is the best guess.
Settings::Mlx affineSettings(const Module& module, std::uint64_t product)
{
    const auto own = module.settings.mlxOverrides.find(module.name);
    const std::uint64_t usual = module.settings.mlx.group;
    for (const std::uint64_t group : {own == module.settings.mlxOverrides.end() ? 0 : own->second.group, usual,
                                      std::uint64_t{64}, std::uint64_t{32}, std::uint64_t{128}}) {
        if (group > 0 && group % 32 == 0 && product % group == 0 && product / group >= 2 && product / group <= 8 &&
            product / group != 7) {
            return {static_cast<unsigned>(product / group), group};
        }
    }
    return {};
}

} // namespace

std::optional<QuantizedWeight> recogniseMlx(const Module& module)
{
    const std::string_view dtype = module.dtypeOf("weight");
    const bool hasScales = module.find("scales") != nullptr;
    const bool isMlx = module.find("weight") ? dtype == "U32"
                                                   ? hasScales || module.find("biases") || module.settings.mlx.bits > 0
                                                   : dtype.empty() && hasScales
                                             : hasScales && (module.find("biases") || module.settings.mlx.bits > 0);
    if (!isMlx) {
        return std::nullopt;
    }
    const bool isAffine =
        module.find("biases") || (!module.dtypeOf("scales").empty() && module.dtypeOf("scales") != "U8");
    QuantizedWeight weight =
        isAffine ? module.gather("mlx", {"weight", "scales", "biases"}) : module.gather("mlx", {"weight", "scales"});
    const Shape& words = module.shapeOf("weight");
    const Shape& scales = module.shapeOf("scales");
    if (words.empty() || scales.size() != words.size() || !std::equal(words.begin(), words.end() - 1, scales.begin()) ||
        words.back() % scales.back() != 0) {
        return weight;
    }
    const std::uint64_t product = 32 * words.back() / scales.back();
    constexpr std::array<std::string_view, 9> affineNames{"",         "",         "mlx-2bit", "mlx-3bit", "mlx-4bit",
                                                          "mlx-5bit", "mlx-6bit", "",         "mlx-8bit"};
    if (const Settings::Mlx affine = isAffine ? affineSettings(module, product) : Settings::Mlx(); affine.bits > 0) {
        weight.scheme = affineNames.at(affine.bits);
        weight.layout = {.bits = affine.bits, .group = affine.group};
        weight.decode = module.shapeOf("biases") == scales ? decodeAffine : nullptr;
    } else if (!isAffine && (product == 64 || product == 128 || product == 256)) {
        weight.scheme = product == 64 ? "mlx-nvfp4" : (product == 128 ? "mlx-mxfp4" : "mlx-mxfp8");
        weight.layout = {.bits = product == 256 ? 8U : 4U, .group = product == 64 ? 16U : 32U};
        weight.decode = decodeFloats;
    } else {
        return weight;
    }
    weight.shape = withLast(scales, weight.layout.group, 1);
    weight.isRowWise = true;
    return weight;
}

std::vector<EncodedPart> encodeMlxAffine(const Encoding& job)
{
    const DType dtype = job.source->dtype();
    const unsigned bits = job.scheme->bits;
    return encodeRows(
        job,
        {{"weight", DType::named("U32"), bits, 32}, {"scales", dtype, 1, job.group}, {"biases", dtype, 1, job.group}},
        Precision::F32, [dtype, bits](Groups& groups, Computation::Buffers& out) {
            const auto top = static_cast<float>((1U << bits) - 1);
            std::vector<float> scales(groups.count());
            std::vector<float> biases(groups.count());
            for (std::size_t i = 0; i < scales.size(); ++i) {
                // The grid is laid from the larger extreme, so that both it and zero are exact.
                const bool isFromLow = std::abs(groups.lows[i]) > std::abs(groups.highs[i]);
                const float step =
                    std::max((groups.highs[i] - groups.lows[i]) / top, 1e-7F) * (isFromLow ? 1.0F : -1.0F);
                const float edge = isFromLow ? groups.lows[i] : groups.highs[i];
                const float steps = std::rint(edge / step);
                scales[i] = steps != 0 ? edge / steps : step;
                biases[i] = steps != 0 ? edge : 0;
            }
            groups.scale({scales.data(), biases.data()});
            packCodes(groups.round({.most = top}), bits, out[0].data());
            narrow(scales, dtype, out[1]);
            narrow(biases, dtype, out[2]);
        });
}

std::vector<EncodedPart> encodeMlxFloat(const Encoding& job)
{
    const unsigned bits = job.scheme->bits;
    return encodeRows(
        job, {{"weight", DType::named("U32"), bits, 32}, {"scales", DType::named("U8"), 1, job.group}}, Precision::F32,
        [bits, precision = job.precision()](Groups& groups, Computation::Buffers& out) {
            std::vector<float> scales(groups.count());
            for (std::size_t i = 0; i < scales.size(); ++i) {
                const float ideal = roundTo(precision, groups.peak(i) / (bits == 4 ? 6.0F : 448.0F));
                const int exponent =
                    ideal == 0
                        ? 0
                        : std::clamp(static_cast<int>(std::rint(roundTo(precision, std::log2(ideal)))), -127, 127);
                out[1][i] = static_cast<std::byte>(exponent + 127);
                scales[i] = roundTo(precision, minifloat::fromE8M0(static_cast<std::uint8_t>(exponent + 127)));
            }
            groups.scale({.factors = scales.data(), .precision = precision});
            const Buffer<std::uint8_t> codes(groups.values.size());
            (bits == 4 ? kernels().narrowE2M1 : kernels().narrowE4M3)(groups.values.data(), codes.data(), codes.size());
            packCodes(codes, bits, out[0].data());
        });
}

} // namespace shardwright::quant
