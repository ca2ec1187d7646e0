#include "shardwright/numeric/kernels.h"

#include <algorithm>
#include <cmath>

namespace shardwright {
namespace {

template <class In, class Out, auto Convert>
void convertEach(const In* in, Out* out, std::size_t count)
{
    std::transform(in, in + count, out, Convert);
}

bool findExtremesOfEach(const float* in, std::size_t count, std::size_t group, float* lows, float* highs)
{
    for (std::size_t at = 0; at < count; at += group) {
        lows[at / group] = *std::min_element(in + at, in + at + group);
        highs[at / group] = *std::max_element(in + at, in + at + group);
    }
    return std::all_of(in, in + count, [](float value) { return std::isfinite(value); });
}

void scaleEach(float* values, std::size_t count, std::size_t group, const Scaling& how)
{
    for (std::size_t i = 0; i < count; ++i) {
        const float moved = values[i] - (how.offsets ? how.offsets[i / group] : 0.0F);
        const float scaled = how.divides ? moved / how.factors[i / group] : moved * how.factors[i / group];
        values[i] = roundTo(how.precision, roundTo(how.precision, scaled) + how.add);
    }
}

void roundEach(const float* in, std::uint8_t* out, std::size_t count, std::size_t group, const Rounding& how)
{
    for (std::size_t i = 0; i < count; ++i) {
        float whole = how.mode == Rounding::Mode::TiesAway ? std::round(in[i]) : std::trunc(in[i]);
        whole = (how.mode == Rounding::Mode::TiesToEven ? std::nearbyint(in[i]) : whole) +
                (how.zeros ? how.zeros[i / group] : 0.0F);
        out[i] = static_cast<std::uint8_t>(static_cast<int>(whole > how.least ? std::min(whole, how.most) : how.least));
    }
}

void decodeEach(const std::uint8_t* in, float* out, std::size_t count, std::size_t group, const Decoding& how)
{
    for (std::size_t i = 0; i < count; ++i) {
        out[i] = (static_cast<float>(in[i]) - (how.zeros ? how.zeros[i / group] : 0.0F)) * how.scales[i / group] +
                 (how.biases ? how.biases[i / group] : -0.0F);
    }
}

Moments sumMomentsOfEach(const float* in, std::size_t count, double origin)
{
    Moments moments;
    for (std::size_t i = 0; i < count; ++i) {
        moments = {moments.sum + (in[i] - origin), moments.squares + (in[i] - origin) * (in[i] - origin),
                   moments.zeros + (in[i] == 0 ? 1 : 0)};
    }
    return moments;
}

Products sumProductsOfEach(const float* left, const float* right, std::size_t count)
{
    Products sums;
    for (std::size_t i = 0; i < count; ++i) {
        const double a = left[i];
        const double b = right[i];
        sums = {std::max(sums.largest, std::abs(a - b)), sums.differences + (a - b) * (a - b), sums.left + a * a,
                sums.right + b * b};
    }
    return sums;
}

} // namespace

const Kernels& scalarKernels()
{
    static constexpr Kernels all{convertEach<std::uint16_t, float, minifloat::fromBf16>,
                                 convertEach<std::uint16_t, float, minifloat::fromF16>,
                                 convertEach<float, std::uint16_t, minifloat::toBf16>,
                                 convertEach<float, std::uint16_t, minifloat::toF16>,
                                 convertEach<float, std::uint8_t, minifloat::toE4M3>,
                                 convertEach<float, std::uint8_t, minifloat::toE2M1>,
                                 findExtremesOfEach,
                                 scaleEach,
                                 roundEach,
                                 decodeEach,
                                 sumMomentsOfEach,
                                 sumProductsOfEach};
    return all;
}

} // namespace shardwright
