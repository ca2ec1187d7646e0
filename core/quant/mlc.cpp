#include "shardwright/checkpoint/views.h"
#include "shardwright/numeric/bit_stream.h"
#include "shardwright/quant/internal/groups.h"

#include <algorithm>

namespace shardwright::quant {
namespace {

DataPtr decodeMlc(const QuantizedWeight& weight)
{
    const auto upright = [&](const TensorPtr& part) {
        return weight.layout.isTransposed ? transposedData(part->data) : part->data;
    };
    return decodedData(weight.shape.value_or(Shape()), weight.layout.group,
                       [words = upright(weight.parts[0]), scales = upright(weight.parts[1]),
                        layout = weight.layout](const Tile& tile) {
                           const Buffer<float> factors = readFloats(*scales, tileOfPart(tile, 1, layout.group));
                           const auto packed = readStored<std::uint32_t>(*words, tileOfPart(tile, 4, layout.group));
                           const Buffer<std::uint8_t> codes(elementsIn(tile));
                           if (layout.bits == 4) {
                               unpackCodes(packed.bytes().data(), 4, codes);
                           }
                           for (std::size_t i = 0; i < codes.size() && layout.bits == 3;
                                ++i) { // Ten to a word, with two bits to spare.
                               codes[i] = static_cast<std::uint8_t>(packed[i / 10] >> (i % 10 * 3) & 7);
                           }
                           const std::vector<float> zeros(factors.size(), layout.bits == 4 ? 7 : 3);
                           Buffer<float> values(codes.size());
                           kernels().decode(codes.data(), values.data(), values.size(), layout.group,
                                            {factors.data(), zeros.data()});
                           return values;
                       });
}

} // namespace

std::optional<QuantizedWeight> recogniseMlc(const Module& module)
{
    if (!module.find("q_weight") && !module.find("q_scale")) {
        return std::nullopt;
    }
    const std::string_view declared = module.settings.mlcScheme;
    const std::string_view scaleType = module.dtypeOf("q_scale");
    // An attention module may have a `q_scale` for its cache.
    if (!module.find("q_weight") && declared.empty()) {
        return std::nullopt;
    }
    const Shape& words = module.shapeOf("q_weight");
    Shape scales = module.shapeOf("q_scale");
    const bool isThreeBits = declared.starts_with("q3");
    const bool isTransposed = scales.size() == 2 && words == Shape{4 * scales[0], scales[1]};
    QuantizedWeight weight = module.gather("mlc", {"q_weight", "q_scale"});
    if (scales.empty() || (!isTransposed && words != withLast(scales, 4, 1)) || module.dtypeOf("q_weight") != "U32") {
        return weight;
    }
    if (isThreeBits) {
        weight.scheme = declared.ends_with("_0") ? "q3f16_0" : "q3f16_1";
    } else if (scaleType == "F16") {
        weight.scheme = isTransposed || declared.ends_with("_0") ? "q4f16_0" : "q4f16_1";
    } else {
        weight.scheme = declared.starts_with("q4bf16") ? "q4bf16_1" : "q4f32_1";
    }
    if (isTransposed) {
        std::swap(scales[0], scales[1]);
    }
    weight.layout = {.bits = isThreeBits ? 3U : 4U, .group = isThreeBits ? 40U : 32U, .isTransposed = isTransposed};
    weight.shape = withLast(scales, weight.layout.group, 1);
    weight.isRowWise = !isTransposed;
    weight.decode = decodeMlc;
    return weight;
}

std::vector<EncodedPart> encodeMlc(const Encoding& job)
{
    const bool isHalf = job.scheme->name == "q4f16_1";
    const Precision precision = isHalf ? Precision::F16 : Precision::F32;
    const DType dtype = DType::named(isHalf ? "F16" : "BF16"); // A cache stores its float32 as BF16.

    // Rows are padded to whole groups, with code 0.
    const std::uint64_t width = job.source->shape().back();
    const std::uint64_t padded = dividedUp(width, job.group) * job.group;
    Encoding whole = job;
    if (padded != width) {
        Shape rest = job.source->shape();
        Shape start(rest.size());
        start.back() = width;
        rest.back() = padded - width;
        const DataPtr zeros = generatedData(job.source->dtype(), rest, [](const Tile&, std::span<std::byte> out) {
            std::ranges::fill(out, std::byte{0});
        });
        whole.source = joinedData(job.source->dtype(), withLast(rest, padded, rest.back()),
                                  {{Shape(rest.size()), job.source}, {start, zeros}});
    }
    return encodeRows(whole, {{"q_weight", DType::named("U32"), 1, 8}, {"q_scale", dtype, 1, job.group}}, precision,
                      [=](Groups& groups, Computation::Buffers& out) {
                          std::vector<float> scales(groups.count());
                          for (std::size_t i = 0; i < scales.size(); ++i) {
                              scales[i] = roundTo(precision, groups.peak(i) / 7);
                          }
                          groups.scale({.factors = scales.data(), .precision = precision, .add = 7});
                          const Buffer<std::uint8_t> codes = groups.round({.most = 14});
                          for (std::size_t row = 0; padded != width && row + padded <= codes.size(); row += padded) {
                              std::fill_n(&codes[row + width], padded - width, 0);
                          }
                          packCodes(codes, 4, out[0].data());
                          narrow(scales, dtype, out[1]);
                      });
}

} // namespace shardwright::quant
