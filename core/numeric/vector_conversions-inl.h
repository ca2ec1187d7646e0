// Kernels between F32 and the smaller floats. Highway's own conversions to 16 bits misround on some instruction sets,
// so those are done here in integer lanes.

// Highway's guard, which lets the file be read once for each instruction set.
#if defined(SHARDWRIGHT_VECTOR_CONVERSIONS) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWRIGHT_VECTOR_CONVERSIONS
#undef SHARDWRIGHT_VECTOR_CONVERSIONS
#else
#define SHARDWRIGHT_VECTOR_CONVERSIONS
#endif

#include "core/numeric/vector_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::HWY_NAMESPACE {

// The bits of floats are taken apart as in minifloat.h, whose scalar code explains the steps.
constexpr int floatMantissaBits = 23;

constexpr int f16MantissaBits = 10;
constexpr int f16LeastExponent = -14;
constexpr int f16OverflowExponent = 16;
constexpr float f16Largest = 65504;
constexpr float f16Overflow = 65536;
constexpr std::uint32_t f16Nan = 0x7E00;

/// Replaces the code of each NaN by `nan`.
HWY_INLINE IntVector unlessNan(FloatVector values, IntVector codes, std::uint32_t nan)
{
    return hn::IfThenElse(hn::RebindMask(Ints(), hn::IsNaN(values)), ints(nan), codes);
}

/// The sign of each value, moved to this bit.
template <int Bit>
HWY_INLINE IntVector signBits(FloatVector values)
{
    return hn::And(hn::ShiftRight<31 - Bit>(bitsOf(values)), ints(1U << Bit));
}

/// The exponent bits of each magnitude. Subnormals of the smaller type get its least exponent.
template <int LeastExponent>
HWY_INLINE IntVector exponentsOf(FloatVector magnitudes)
{
    return hn::Max(hn::And(bitsOf(magnitudes), ints(minifloat::exponentMask)),
                   ints(minifloat::bitsOfPower(LeastExponent)));
}

/// The vector form of `minifloat::encode`.
template <int Mantissa, int LeastExponent>
HWY_INLINE IntVector encodeVector(FloatVector magnitudes)
{
    constexpr int droppedBits = floatMantissaBits - Mantissa;
    const IntVector exponent = exponentsOf<LeastExponent>(magnitudes);
    const IntVector large = hn::Add(exponent, ints(droppedBits << floatMantissaBits));
    const IntVector steps = hn::Sub(bitsOf(hn::Add(magnitudes, hn::BitCast(Floats(), large))), large);
    const IntVector aboveLeast = hn::Sub(exponent, ints(minifloat::bitsOfPower(LeastExponent)));
    return hn::Add(hn::ShiftRight<droppedBits>(aboveLeast), steps);
}

/// The BF16 code of each value, in the high half of its lane. The low half means nothing.
HWY_INLINE IntVector bf16Bits(FloatVector values)
{
    constexpr std::uint32_t justUnderHalf = 0x7FFF;
    constexpr std::uint32_t nan = 0x7FC00000;
    const auto bits = hn::BitCast(Words(), values);
    const auto oneIfOdd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Words(), 1));
    const auto rounded = hn::Add(hn::Add(bits, hn::Set(Words(), justUnderHalf)), oneIfOdd);
    return unlessNan(values, hn::BitCast(Ints(), rounded), nan);
}

/// The vector form of `roundTo`.
template <Precision To>
HWY_INLINE FloatVector roundVector(FloatVector values)
{
    if constexpr (To == Precision::BF16) {
        constexpr std::uint32_t highHalf = 0xFFFF0000;
        return hn::BitCast(Floats(), hn::And(bf16Bits(values), ints(highHalf)));
    } else if constexpr (To == Precision::F16) {
        constexpr int droppedBits = floatMantissaBits - f16MantissaBits;
        const FloatVector magnitudes = hn::Abs(values);
        const IntVector exponent =
            hn::Min(exponentsOf<f16LeastExponent>(magnitudes), ints(minifloat::bitsOfPower(f16OverflowExponent)));
        const FloatVector large = hn::BitCast(Floats(), hn::Add(exponent, ints(droppedBits << floatMantissaBits)));
        const FloatVector rounded = hn::Sub(hn::Add(magnitudes, large), large);
        const FloatVector limited = hn::IfThenElse(hn::Gt(rounded, floats(f16Largest)), hn::Inf(Floats()), rounded);
        return hn::CopySignToAbs(limited, values);
    } else {
        return values;
    }
}

inline void widenBf16(const std::uint16_t* in, float* out, std::size_t count)
{
    const std::size_t whole = wholeVectors(count);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        const IntVector codes = hn::PromoteTo(Ints(), hn::LoadU(Halves(), in + i));
        hn::StoreU(hn::BitCast(Floats(), hn::ShiftLeft<16>(codes)), Floats(), out + i);
    }
    scalarKernels().widenBf16(in + whole, out + whole, count - whole);
}

inline void widenF16(const std::uint16_t* in, float* out, std::size_t count)
{
    constexpr std::uint32_t smallestNormalCode = 0x400;
    constexpr std::uint32_t largestFiniteCode = 0x7BFF;
    constexpr float subnormalStep = 0x1p-24F;
    // The first makes up for the different biases of the exponents. The second makes an exponent of all ones stay so.
    constexpr std::uint32_t finiteBias = (127 - 15) << floatMantissaBits;
    constexpr std::uint32_t infiniteBias = (255 - 31) << floatMantissaBits;

    const std::size_t whole = wholeVectors(count);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        const IntVector codes = hn::PromoteTo(Ints(), hn::LoadU(Halves(), in + i));
        const IntVector bits = hn::And(codes, ints(minifloat::halfMagnitudeMask));
        const IntVector subnormal = bitsOf(hn::Mul(hn::ConvertTo(Floats(), bits), floats(subnormalStep)));
        const IntVector bias =
            hn::IfThenElse(hn::Gt(bits, ints(largestFiniteCode)), ints(infiniteBias), ints(finiteBias));
        const IntVector normal = hn::Add(hn::ShiftLeft<floatMantissaBits - f16MantissaBits>(bits), bias);
        const IntVector magnitude = hn::IfThenElse(hn::Lt(bits, ints(smallestNormalCode)), subnormal, normal);
        const IntVector sign = hn::ShiftLeft<16>(hn::Xor(codes, bits));
        hn::StoreU(hn::BitCast(Floats(), hn::Or(magnitude, sign)), Floats(), out + i);
    }
    scalarKernels().widenF16(in + whole, out + whole, count - whole);
}

inline void narrowBf16(const float* in, std::uint16_t* out, std::size_t count)
{
    const std::size_t whole = wholeVectors(count);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        const auto inHighHalf = hn::BitCast(Words(), bf16Bits(hn::LoadU(Floats(), in + i)));
        hn::StoreU(hn::TruncateTo(Halves(), hn::ShiftRight<16>(inHighHalf)), Halves(), out + i);
    }
    scalarKernels().narrowBf16(in + whole, out + whole, count - whole);
}

/// Comparing the bits limits a NaN too, which the minimum of floats does on some processors only.
HWY_INLINE FloatVector magnitudesUpTo(FloatVector values, float most)
{
    return hn::BitCast(Floats(), hn::Min(bitsOf(hn::Abs(values)), bitsOf(floats(most))));
}

inline void narrowF16(const float* in, std::uint16_t* out, std::size_t count)
{
    const std::size_t whole = wholeVectors(count);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        const FloatVector values = hn::LoadU(Floats(), in + i);
        const FloatVector magnitudes = magnitudesUpTo(values, f16Overflow);
        const IntVector codes = unlessNan(values, encodeVector<f16MantissaBits, f16LeastExponent>(magnitudes), f16Nan);
        hn::StoreU(hn::DemoteTo(Halves(), hn::Or(codes, signBits<15>(values))), Halves(), out + i);
    }
    scalarKernels().narrowF16(in + whole, out + whole, count - whole);
}

inline void narrowE4M3(const float* in, std::uint8_t* out, std::size_t count)
{
    constexpr int mantissaBits = 3;
    constexpr int leastExponent = -6;
    constexpr float largest = 448;
    constexpr std::uint32_t nan = 0x7F;

    const std::size_t whole = wholeVectors(count);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        const FloatVector values = hn::LoadU(Floats(), in + i);
        const FloatVector magnitudes = magnitudesUpTo(values, largest);
        const IntVector codes = unlessNan(values, encodeVector<mantissaBits, leastExponent>(magnitudes), nan);
        hn::StoreU(hn::DemoteTo(Bytes(), hn::Or(codes, signBits<7>(values))), Bytes(), out + i);
    }
    scalarKernels().narrowE4M3(in + whole, out + whole, count - whole);
}

inline void narrowE2M1(const float* in, std::uint8_t* out, std::size_t count)
{
    const std::size_t whole = wholeVectors(count);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        const FloatVector values = hn::LoadU(Floats(), in + i);
        IntVector codes = ints(0);
        for (const float middle : minifloat::e2m1Midpoints) {
            codes = countWhere(codes, hn::Gt(hn::Abs(values), floats(middle)));
        }
        codes = hn::Or(codes, hn::IfThenElseZero(hn::Gt(codes, ints(0)), signBits<3>(values)));
        hn::StoreU(hn::DemoteTo(Bytes(), codes), Bytes(), out + i);
    }
    scalarKernels().narrowE2M1(in + whole, out + whole, count - whole);
}

} // namespace shardwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
