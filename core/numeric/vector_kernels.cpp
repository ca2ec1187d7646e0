// Highway compiles this file, and the kernels that it includes, once for each instruction set.
#include "shardwright/numeric/kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/numeric/vector_kernels.cpp"
#include <hwy/foreach_target.h>

// These have to follow it.
#include "core/numeric/vector_conversions-inl.h"
#include "core/numeric/vector_scaling-inl.h"
#include "core/numeric/vector_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shardwright::HWY_NAMESPACE {
namespace {

const Kernels* vectorKernels()
{
    static constexpr Kernels all{widenBf16,  widenF16,     narrowBf16, narrowF16,       narrowE4M3,
                                 narrowE2M1, findExtremes, scale,      round,           decode,
                                 sumMoments, sumProducts,  quantize,   largestMagnitude};
    return &all;
}

} // namespace
} // namespace shardwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shardwright {

HWY_EXPORT(vectorKernels);

const Kernels& kernels()
{
    return *HWY_DYNAMIC_DISPATCH(vectorKernels)();
}

} // namespace shardwright
#endif
