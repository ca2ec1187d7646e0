#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright::quant {

/// Whether the name is that of a bias beside GPTQ's codes. AutoGPTQ stores one of zeros for a layer that has none, so
/// loaders pass over those that the model has no place for.
bool mayBeFillerBias(const Checkpoint& checkpoint, std::string_view name);

} // namespace shardwright::quant
