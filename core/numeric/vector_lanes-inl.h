// The vectors that the kernels work in.

// Highway's guard, which lets the file be read once for each instruction set.
#if defined(SHARDWRIGHT_VECTOR_LANES) == defined(HWY_TARGET_TOGGLE)
#ifdef SHARDWRIGHT_VECTOR_LANES
#undef SHARDWRIGHT_VECTOR_LANES
#else
#define SHARDWRIGHT_VECTOR_LANES
#endif

#include "shardwright/numeric/kernels.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shardwright::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::CappedTag<float, 16>; // No group is smaller.
using Ints = hn::RebindToSigned<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using Halves = hn::Rebind<std::uint16_t, Floats>;
using Bytes = hn::Rebind<std::uint8_t, Floats>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;

HWY_INLINE IntVector ints(std::uint32_t value)
{
    return hn::Set(Ints(), static_cast<std::int32_t>(value));
}

HWY_INLINE FloatVector floats(float value)
{
    return hn::Set(Floats(), value);
}

HWY_INLINE IntVector bitsOf(FloatVector values)
{
    return hn::BitCast(Ints(), values);
}

/// How many of `count` values fill whole vectors. The scalar kernels do the rest.
inline std::size_t wholeVectors(std::size_t count)
{
    return count - count % hn::Lanes(Floats());
}

/// Adds one to each count whose lane of the mask is set. As an integer, such a lane is -1.
HWY_INLINE IntVector countWhere(IntVector counts, hn::Mask<Floats> mask)
{
    return hn::Sub(counts, bitsOf(hn::VecFromMask(Floats(), mask)));
}

} // namespace shardwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
