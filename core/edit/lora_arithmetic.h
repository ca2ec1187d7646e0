#pragma once

#include "core/model/lora_file.h"

/// The values of a merged LoRA. They are computed in F32 as they are read, and keep the dtype of the base.
namespace shardwright::lora {

/// An adapter's tensor in F32. Reading it throws where it has NaN or infinity.
DataPtr finiteValuesOf(const Tensor& update);

/// `isTransposed` says that the base is stored as [in, out]. Throws unless values can be rounded to its dtype.
DataPtr mergedWeight(const DataPtr& base, const Module& module, float scale, bool isTransposed);

/// `base + scale * added`.
DataPtr sumOf(const DataPtr& base, const DataPtr& added, float scale);

/// `scale * up * down` in F32, for a matrix, or for a stack of experts in PEFT's layout. `shape` is that of the
/// parameter. `isTransposed` says that its matrices are [in, out].
DataPtr updateOf(const Module& module, const Shape& shape, float scale, bool isTransposed);

} // namespace shardwright::lora
