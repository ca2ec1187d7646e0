#include "shardwright/quant/schemes.h"

#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/quant/internal/families.h"

#include <fmt/format.h>

namespace shardwright {
namespace {

std::uint64_t groupFor(const Scheme& scheme, const Shape& shape, std::uint64_t group)
{
    if (scheme.groups.empty()) {
        return shape.back();
    }
    return group > 0 ? group : scheme.groups.front();
}

} // namespace

std::span<const Scheme> schemes()
{
    using enum Scheme::Family;
    // clang-format off
    static const std::vector<Scheme> all{
        {"fp8", Fp8, 8, {}, "FP8 with one scale for a tensor, as AutoFP8 writes it, for vLLM", quant::encodeFp8},
        {"fp8-channel", CompressedTensors, 8, {}, "FP8 with a scale for each row, for vLLM and transformers", quant::encodeCompressed},
        {"fp8-block", Fp8, 8, {}, "FP8 in blocks of 128 × 128, as DeepSeek stores it, for vLLM and transformers", quant::encodeFp8Block},
        {"w8a8", CompressedTensors, 8, {}, "8-bit integers with a scale for each row, for vLLM and transformers", quant::encodeCompressed},
        {"w4a16", CompressedTensors, 4, {128, 64, 32}, "4-bit integers in groups, for vLLM and transformers", quant::encodeCompressed},
        {"awq", Awq, 4, {128, 64, 32}, "AWQ's layout, rounded to nearest with no calibration", quant::encodeAwq},
        {"gptq", Gptq, 4, {128, 64, 32}, "GPTQ's layout, rounded to nearest with no calibration", quant::encodeGptq},
        {"mlx-2bit", Mlx, 2, {64, 32, 128}, "2 bits with a scale and a bias for each group, for MLX", quant::encodeMlxAffine},
        {"mlx-3bit", Mlx, 3, {64, 32, 128}, "3 bits with a scale and a bias for each group, for MLX", quant::encodeMlxAffine},
        {"mlx-4bit", Mlx, 4, {64, 32, 128}, "4 bits with a scale and a bias for each group, for MLX", quant::encodeMlxAffine},
        {"mlx-5bit", Mlx, 5, {64, 32, 128}, "5 bits with a scale and a bias for each group, for MLX", quant::encodeMlxAffine},
        {"mlx-6bit", Mlx, 6, {64, 32, 128}, "6 bits with a scale and a bias for each group, for MLX", quant::encodeMlxAffine},
        {"mlx-8bit", Mlx, 8, {64, 32, 128}, "8 bits with a scale and a bias for each group, for MLX", quant::encodeMlxAffine},
        {"mlx-mxfp4", Mlx, 4, {32}, "4-bit floats with a power of two for each group, for MLX", quant::encodeMlxFloat},
        {"mlx-mxfp8", Mlx, 8, {32}, "8-bit floats with a power of two for each group, for MLX", quant::encodeMlxFloat},
        {"q4f16_1", Mlc, 4, {32}, "4 bits in groups, for MLC running in float16", quant::encodeMlc},
        {"q4f32_1", Mlc, 4, {32}, "4 bits in groups, for MLC running in float32", quant::encodeMlc},
        {"q8_0", Gguf, 8, {32}, "8 bits in blocks, from a GGUF file, for llama.cpp", quant::encodeGguf},
        {"q4_0", Gguf, 4, {32}, "4 bits in blocks, from a GGUF file, for llama.cpp", quant::encodeGguf},
    };
    // clang-format on
    return all;
}

const Scheme& schemeNamed(std::string_view name)
{
    std::vector<std::string> names;
    for (const Scheme& scheme : schemes()) {
        if (scheme.name == asciiLower(name)) {
            return scheme;
        }
        names.emplace_back(scheme.name);
    }
    throw Error({.code = ErrorCode::Unsupported,
                 .cause = fmt::format("There is no scheme '{}'.", name),
                 .remedy = "Choose one of " + listSome(names, names.size()) + "."});
}

std::string whyUnfit(const Scheme& scheme, const Shape& shape, std::uint64_t group)
{
    const std::uint64_t size = groupFor(scheme, shape, group);
    if (elementCount(shape).value_or(0) == 0) {
        return "it is empty";
    }
    if (shape.back() % size != 0 && scheme.family != Scheme::Family::Mlc) {
        return fmt::format("its rows of {} are not a multiple of the group size, {}", shape.back(), size);
    }
    const std::uint64_t rows = scheme.family == Scheme::Family::Gptq ? 32 : 8;
    return scheme.lacksCalibration() && shape.front() % rows != 0
               ? fmt::format("its {} rows are not a multiple of {}", shape.front(), rows)
               : "";
}

std::vector<EncodedPart> quantize(const Scheme& scheme, DataPtr source, std::uint64_t group, std::string name)
{
    const std::uint64_t size = groupFor(scheme, source->shape(), group);
    return scheme.encode({std::move(name), std::move(source), &scheme, size});
}

} // namespace shardwright
