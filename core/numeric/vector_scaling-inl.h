// Kernels that turn groups of values into codes, and back.

// Highway's guard, which lets the file be read once for each instruction set.
#if defined(SHARDWRIGHT_VECTOR_SCALING) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWRIGHT_VECTOR_SCALING
#undef SHARDWRIGHT_VECTOR_SCALING
#else
#define SHARDWRIGHT_VECTOR_SCALING
#endif

#include "core/numeric/vector_conversions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::HWY_NAMESPACE {

/// The group's entry in a list that may be null.
inline const float* entryOf(const float* list, std::size_t index)
{
    return list ? list + index : nullptr;
}

/// The part of a scaling that is for one group.
inline Scaling forGroup(const Scaling& how, std::size_t index)
{
    return {how.factors + index, entryOf(how.offsets, index), how.divides, how.precision, how.add};
}

inline Rounding forGroup(const Rounding& how, std::size_t index)
{
    return {how.least, how.most, how.mode, entryOf(how.zeros, index)};
}

HWY_INLINE FloatVector floatsOrZeros(const float* value)
{
    return floats(value ? *value : 0.0F);
}

template <Precision To>
HWY_INLINE FloatVector scaleVector(FloatVector values, FloatVector offset, FloatVector factor, const Scaling& how)
{
    const FloatVector moved = hn::Sub(values, offset);
    const FloatVector scaled = how.divides ? hn::Div(moved, factor) : hn::Mul(moved, factor);
    const FloatVector sum = hn::Add(roundVector<To>(scaled), floats(how.add));
    return how.add != 0 ? roundVector<To>(sum) : sum;
}

template <Precision To>
void scaleGroups(float* values, std::size_t count, std::size_t group, const Scaling& how)
{
    const std::size_t whole = wholeVectors(group);
    for (std::size_t index = 0; index * group < count; ++index, values += group) {
        const Scaling own = forGroup(how, index);
        const FloatVector offset = floatsOrZeros(own.offsets);
        const FloatVector factor = floats(*own.factors);
        for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
            hn::StoreU(scaleVector<To>(hn::LoadU(Floats(), values + i), offset, factor, own), Floats(), values + i);
        }
        if (whole < group) {
            scalarKernels().scale(values + whole, group - whole, group - whole, forGroup(how, index));
        }
    }
}

inline void scale(float* values, std::size_t count, std::size_t group, const Scaling& how)
{
    if (how.precision == Precision::F32) {
        scaleGroups<Precision::F32>(values, count, group, how);
    } else if (how.precision == Precision::BF16) {
        scaleGroups<Precision::BF16>(values, count, group, how);
    } else {
        scaleGroups<Precision::F16>(values, count, group, how);
    }
}

/// A sum with this has no bits after the point, and its lowest bits are those of the other number as an integer.
constexpr float wholeNumberBias = 0x1.8p23F;

template <Rounding::Mode Mode>
HWY_INLINE FloatVector wholeNumbers(FloatVector values)
{
    if constexpr (Mode == Rounding::Mode::TiesToEven) {
        // Some targets of this Highway round ties away from zero.
        const FloatVector large = floats(wholeNumberBias);
        return hn::Sub(hn::Add(values, large), large);
    } else if constexpr (Mode == Rounding::Mode::TiesAway) {
        // With just under a half, the largest float below 0.5 is not rounded up.
        return hn::Trunc(hn::Add(values, hn::CopySignToAbs(floats(0x1.fffffep-2F), values)));
    } else {
        return hn::Trunc(values);
    }
}

template <Rounding::Mode Mode>
HWY_INLINE hn::Vec<Bytes> codesOf(FloatVector values, FloatVector zero, const Rounding& how)
{
    const FloatVector least = floats(how.least);
    const FloatVector number = hn::Add(wholeNumbers<Mode>(values), zero);
    const FloatVector clamped = hn::IfThenElse(hn::Gt(number, least), hn::Min(number, floats(how.most)), least);
    const IntVector lowBytes = hn::And(bitsOf(hn::Add(clamped, floats(wholeNumberBias))), ints(0xFF));
    return hn::U8FromU32(hn::BitCast(Words(), lowBytes));
}

template <Rounding::Mode Mode>
void roundGroups(const float* in, std::uint8_t* out, std::size_t count, std::size_t group, const Rounding& how)
{
    const std::size_t whole = wholeVectors(group);
    for (std::size_t index = 0; index * group < count; ++index, in += group, out += group) {
        const Rounding own = forGroup(how, index);
        const FloatVector zero = floatsOrZeros(own.zeros);
        for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
            hn::StoreU(codesOf<Mode>(hn::LoadU(Floats(), in + i), zero, own), Bytes(), out + i);
        }
        if (whole < group) {
            scalarKernels().round(in + whole, out + whole, group - whole, group - whole, forGroup(how, index));
        }
    }
}

inline void round(const float* in, std::uint8_t* out, std::size_t count, std::size_t group, const Rounding& how)
{
    using enum Rounding::Mode;
    if (how.mode == TiesToEven) {
        roundGroups<TiesToEven>(in, out, count, group, how);
    } else if (how.mode == TiesAway) {
        roundGroups<TiesAway>(in, out, count, group, how);
    } else {
        roundGroups<TowardsZero>(in, out, count, group, how);
    }
}

template <Precision To, Rounding::Mode Mode>
void quantizeGroups(const float* in, std::uint8_t* out, std::size_t count, std::size_t group, const Scaling& scaling,
                    const Rounding& rounding)
{
    const std::size_t whole = wholeVectors(group);
    for (std::size_t index = 0; index * group < count; ++index, in += group, out += group) {
        const Scaling ownScaling = forGroup(scaling, index);
        const Rounding ownRounding = forGroup(rounding, index);
        const FloatVector offset = floatsOrZeros(ownScaling.offsets);
        const FloatVector factor = floats(*ownScaling.factors);
        const FloatVector zero = floatsOrZeros(ownRounding.zeros);
        for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
            const FloatVector scaled = scaleVector<To>(hn::LoadU(Floats(), in + i), offset, factor, ownScaling);
            hn::StoreU(codesOf<Mode>(scaled, zero, ownRounding), Bytes(), out + i);
        }
        if (whole < group) {
            scalarKernels().quantize(in + whole, out + whole, group - whole, group - whole, forGroup(scaling, index),
                                     forGroup(rounding, index));
        }
    }
}

template <Precision To>
auto quantizerFor(Rounding::Mode mode)
{
    using enum Rounding::Mode;
    if (mode == TiesToEven) {
        return &quantizeGroups<To, TiesToEven>;
    }
    if (mode == TiesAway) {
        return &quantizeGroups<To, TiesAway>;
    }
    return &quantizeGroups<To, TowardsZero>;
}

inline void quantize(const float* in, std::uint8_t* out, std::size_t count, std::size_t group, const Scaling& scaling,
                     const Rounding& rounding)
{
    auto quantizer = quantizerFor<Precision::F32>(rounding.mode);
    if (scaling.precision == Precision::BF16) {
        quantizer = quantizerFor<Precision::BF16>(rounding.mode);
    } else if (scaling.precision == Precision::F16) {
        quantizer = quantizerFor<Precision::F16>(rounding.mode);
    }
    quantizer(in, out, count, group, scaling, rounding);
}

inline void decode(const std::uint8_t* in, float* out, std::size_t count, std::size_t group, const Decoding& how)
{
    if (wholeVectors(group) < group) {
        scalarKernels().decode(in, out, count, group, how);
        return;
    }
    for (std::size_t index = 0; index * group < count; ++index, in += group, out += group) {
        const FloatVector zero = floats(how.zeros ? how.zeros[index] : 0.0F);
        const FloatVector factor = floats(how.scales[index]);
        const FloatVector bias = floats(how.biases ? how.biases[index] : -0.0F);
        for (std::size_t i = 0; i < group; i += hn::Lanes(Floats())) {
            const FloatVector codes = hn::ConvertTo(Floats(), hn::PromoteTo(Ints(), hn::LoadU(Bytes(), in + i)));
            hn::StoreU(hn::Add(hn::Mul(hn::Sub(codes, zero), factor), bias), Floats(), out + i);
        }
    }
}

} // namespace shardwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
