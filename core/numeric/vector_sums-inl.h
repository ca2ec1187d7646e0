// Kernels that measure many values.

// Highway's guard, which lets the file be read once for each instruction set.
#if defined(SHARDWRIGHT_VECTOR_SUMS) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWRIGHT_VECTOR_SUMS
#undef SHARDWRIGHT_VECTOR_SUMS
#else
#define SHARDWRIGHT_VECTOR_SUMS
#endif

#include "core/numeric/vector_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::HWY_NAMESPACE {

inline bool findExtremes(const float* in, std::size_t count, std::size_t group, float* lows, float* highs)
{
    const std::size_t lanes = hn::Lanes(Floats());
    if (group < lanes) {
        return scalarKernels().findExtremes(in, count, group, lows, highs);
    }

    // The bits of magnitudes order as integers, with infinity and NaN on top. So the largest tells if all are finite.
    IntVector largest = ints(0);
    for (const float* end = in + count; in < end; in += group) {
        // The last vector may overlap the one before it.
        FloatVector low = hn::LoadU(Floats(), in + group - lanes);
        FloatVector high = low;
        largest = hn::Max(largest, bitsOf(hn::Abs(low)));
        for (std::size_t i = 0; i + lanes < group; i += lanes) {
            const FloatVector values = hn::LoadU(Floats(), in + i);
            low = hn::Min(low, values);
            high = hn::Max(high, values);
            largest = hn::Max(largest, bitsOf(hn::Abs(values)));
        }
        *lows++ = hn::GetLane(hn::MinOfLanes(Floats(), low));
        *highs++ = hn::GetLane(hn::MaxOfLanes(Floats(), high));
    }
    return hn::AllTrue(Ints(), hn::Lt(largest, ints(minifloat::exponentMask)));
}

inline std::uint16_t largestMagnitude(const std::uint16_t* in, std::size_t count)
{
    const hn::ScalableTag<std::uint16_t> codes;
    const std::size_t whole = count - count % hn::Lanes(codes);
    auto largest = hn::Set(codes, scalarKernels().largestMagnitude(in + whole, count - whole));
    for (std::size_t i = 0; i < whole; i += hn::Lanes(codes)) {
        largest = hn::Max(largest, hn::And(hn::LoadU(codes, in + i), hn::Set(codes, minifloat::halfMagnitudeMask)));
    }
    return hn::GetLane(hn::MaxOfLanes(codes, largest));
}

using Doubles = hn::CappedTag<double, 8>;

HWY_INLINE hn::Vec<Doubles> loadWide(const float* in)
{
    return hn::PromoteTo(Doubles(), hn::LoadU(hn::Rebind<float, Doubles>(), in));
}

HWY_INLINE double total(hn::Vec<Doubles> lanes)
{
    return hn::GetLane(hn::SumOfLanes(Doubles(), lanes));
}

inline Moments sumMoments(const float* in, std::size_t count, double origin)
{
    const std::size_t lanes = hn::Lanes(Doubles());
    const std::size_t whole = count - count % (2 * hn::Lanes(Floats()));
    const auto from = hn::Set(Doubles(), origin);

    // There are two sums of each kind, so that an addition need not wait for the one before it.
    auto sum = hn::Zero(Doubles());
    auto otherSum = sum;
    auto squares = sum;
    auto otherSquares = sum;
    for (std::size_t i = 0; i < whole; i += 2 * lanes) {
        const auto first = hn::Sub(loadWide(in + i), from);
        const auto second = hn::Sub(loadWide(in + i + lanes), from);
        sum = hn::Add(sum, first);
        otherSum = hn::Add(otherSum, second);
        squares = hn::MulAdd(first, first, squares);
        otherSquares = hn::MulAdd(second, second, otherSquares);
    }

    IntVector zeros = ints(0);
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Floats())) {
        zeros = countWhere(zeros, hn::Eq(hn::LoadU(Floats(), in + i), floats(0)));
    }

    const Moments rest = scalarKernels().sumMoments(in + whole, count - whole, origin);
    return {.sum = total(hn::Add(sum, otherSum)) + rest.sum,
            .squares = total(hn::Add(squares, otherSquares)) + rest.squares,
            .zeros = static_cast<std::uint64_t>(hn::GetLane(hn::SumOfLanes(Ints(), zeros))) + rest.zeros};
}

inline Products sumProducts(const float* left, const float* right, std::size_t count)
{
    const std::size_t whole = count - count % hn::Lanes(Doubles());
    auto largest = hn::Zero(Doubles());
    auto differences = largest;
    auto lefts = largest;
    auto rights = largest;
    for (std::size_t i = 0; i < whole; i += hn::Lanes(Doubles())) {
        const auto a = loadWide(left + i);
        const auto b = loadWide(right + i);
        const auto distance = hn::Abs(hn::Sub(a, b));
        largest = hn::Max(largest, distance);
        differences = hn::MulAdd(distance, distance, differences);
        lefts = hn::MulAdd(a, a, lefts);
        rights = hn::MulAdd(b, b, rights);
    }

    const Products rest = scalarKernels().sumProducts(left + whole, right + whole, count - whole);
    return {.largest = std::max(rest.largest, hn::GetLane(hn::MaxOfLanes(Doubles(), largest))),
            .differences = total(differences) + rest.differences,
            .left = total(lefts) + rest.left,
            .right = total(rights) + rest.right};
}

} // namespace shardwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
