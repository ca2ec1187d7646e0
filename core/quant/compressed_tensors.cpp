#include "shardwright/base/error.h"
#include "shardwright/numeric/bit_stream.h"
#include "shardwright/quant/internal/groups.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace shardwright::quant {
namespace {

DataPtr decodePacked(const QuantizedWeight& weight)
{
    const unsigned bits = weight.layout.bits;
    const std::uint64_t group = weight.layout.group;
    const Shape shape = weight.shape.value_or(Shape());
    const DataPtr order = weight.part("weight_g_idx");
    return decodedData(
        shape, order ? shape[1] : group,
        [words = weight.parts[0]->data, scales = weight.parts[1]->data, points = weight.part("weight_zero_point"),
         order, bits, group](const Tile& tile) {
            const Tile groupTile = tileOfPart(tile, 1, group);
            const std::size_t groups = groupTile.extent[1];
            const Buffer<float> factors = readFloats(*scales, groupTile);
            std::vector<float> zeros(factors.size(), static_cast<float>(1U << (bits - 1)));
            if (const std::uint64_t perWord = 32 / bits; points) { // They are packed down the rows.
                const std::uint64_t first = tile.start[0] / perWord;
                const auto packed = readStored<std::uint32_t>(
                    *points, {{first, groupTile.start[1]},
                              {dividedUp(tile.start[0] + tile.extent[0], perWord) - first, groups}});
                for (std::size_t i = 0; i < zeros.size(); ++i) {
                    const std::uint64_t row = tile.start[0] + i / groups;
                    zeros[i] = static_cast<float>(packed[(row / perWord - first) * groups + i % groups] >>
                                                      (row % perWord * bits) &
                                                  ((1U << bits) - 1));
                }
            }
            const Buffer<std::uint8_t> codes = readCodes(*words, tile, bits);
            Buffer<float> values(codes.size());
            if (!order) {
                kernels().decode(codes.data(), values.data(), values.size(), group, {factors.data(), zeros.data()});
                return values;
            }
            const auto groupOf = readStored<std::uint32_t>(*order, wholeTile(order->shape()));
            for (std::size_t i = 0; i < values.size(); ++i) {
                const std::size_t at =
                    i / groupOf.size() * groups + std::min<std::size_t>(groupOf[i % groupOf.size()], groups - 1);
                values[i] = (static_cast<float>(codes[i]) - zeros[at]) * factors[at];
            }
            return values;
        });
}

/// The content of `weight_shape`. Empty if it cannot be read.
Shape declaredShape(const Module& module)
{
    const TensorPtr* tensor = module.find("weight_shape");
    if (!tensor || !(*tensor)->data || module.shapeOf("weight_shape") != Shape{2}) {
        return {};
    }
    try {
        const Buffer<double> sizes = readDoubles(*(*tensor)->data, wholeTile({2}));
        const auto isSize = [](double size) { return size >= 1 && size < 0x1p40; };
        return std::ranges::all_of(sizes, isSize)
                   ? Shape{static_cast<std::uint64_t>(sizes[0]), static_cast<std::uint64_t>(sizes[1])}
                   : Shape();
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return {}; // Whoever reads the values meets the same fault, and reports it.
    }
}

} // namespace

std::optional<QuantizedWeight> recognisePacked(const Module& module)
{
    if (!module.find("weight_packed") && !module.find("weight_shape")) {
        return std::nullopt;
    }
    const Shape& words = module.shapeOf("weight_packed");
    if (module.dtypeOf("weight_packed") == "U8" || module.find("weight_global_scale")) {
        QuantizedWeight weight =
            module.gather("nvfp4", {"weight_packed", "weight_scale"}, {"weight_global_scale", "input_global_scale"});
        weight.shape = words.empty() ? std::nullopt : std::optional(withLast(words, 2, 1));
        return weight;
    }
    QuantizedWeight weight = module.gather("w4a16", {"weight_packed", "weight_scale", "weight_shape"},
                                           {"weight_zero_point", "weight_g_idx"});
    const Shape& scales = module.shapeOf("weight_scale");
    if (words.size() != 2) {
        return weight;
    }
    Shape shape = declaredShape(module);
    const unsigned bits =
        (shape.empty() ? module.settings.bits == 8 : dividedUp(shape[1], 4) == words[1] && words[1] > 1) ? 8 : 4;
    shape = shape.empty() ? withLast(words, 32, bits) : shape;
    weight.scheme = bits == 8 ? "w8a16" : "w4a16";
    weight.shape = shape;
    if (scales.size() == 2 && scales[0] == shape[0] && shape[1] % (scales[1] * 8) == 0 &&
        words == withLast(shape, bits, 32) && module.dtypeOf("weight_packed") == "I32") {
        const auto isAbsentOr = [&](const char* ending, const Shape& wanted) {
            return !module.find(ending) || (module.shapeOf(ending) == wanted && module.dtypeOf(ending) == "I32");
        };
        weight.layout = {.bits = bits, .group = shape[1] / scales[1]};
        weight.decode = isAbsentOr("weight_zero_point", {dividedUp(shape[0] * bits, 32), scales[1]}) &&
                                isAbsentOr("weight_g_idx", {shape[1]})
                            ? decodePacked
                            : nullptr;
    }
    return weight;
}

std::vector<EncodedPart> encodeCompressed(const Encoding& job)
{
    const bool isFloat = job.scheme->name == "fp8-channel";
    const bool isPacked = job.scheme->bits == 4;
    const DType dtype = job.source->dtype();
    const RowPart codes = isPacked ? RowPart{"weight_packed", DType::named("I32"), 1, 8}
                                   : RowPart{"weight", DType::named(isFloat ? "F8_E4M3" : "I8")};
    const float range = isFloat ? 448.0F : static_cast<float>((1U << job.scheme->bits) - 1) / 2;
    std::vector<EncodedPart> parts = encodeRows(
        job, {codes, {"weight_scale", dtype, 1, job.group}}, Precision::F32,
        [=, precision = job.precision()](Groups& groups, Computation::Buffers& out) {
            constexpr std::array epsilons{0x1p-23F, 0x1p-7F, 0x1p-10F};
            std::vector<float> scales(groups.count());
            for (std::size_t i = 0; i < scales.size(); ++i) {
                const float scale = roundTo(precision, groups.peak(i) / range);
                scales[i] = scale == 0 ? epsilons.at(static_cast<std::size_t>(precision)) : scale;
            }
            narrow(scales, dtype, out[1]);
            groups.scale({.factors = scales.data(), .precision = precision, .add = 0});
            if (isFloat) {
                kernels().narrowE4M3(groups.values.data(), elementsAt<std::uint8_t>(out[0]), groups.values.size());
            } else if (isPacked) {
                const std::vector<float> middle(scales.size(), 8);
                packCodes(groups.round({.most = 15, .zeros = middle.data()}), 4, out[0].data());
            } else {
                std::ranges::copy(groups.round({.least = -128, .most = 127}).bytes(), out[0].begin());
            }
        });
    if (const auto sizes = std::as_bytes(std::span(job.source->shape())); isPacked) {
        std::string bytes(sizes.size(), '\0');
        std::memcpy(bytes.data(), sizes.data(), sizes.size());
        parts.push_back(
            {"weight_shape", plainData(DType::named("I64"), {2}, memorySource(job.name, std::move(bytes)), 0)});
    }
    return parts;
}

} // namespace shardwright::quant
