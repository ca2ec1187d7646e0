#pragma once

#include "core/quant/family.h"

namespace shardwright::quant {

/// The 4-bit floats of bitsandbytes. They are only read.
const Family& bitsAndBytesFamily();

/// Whether the tensor holds 4-bit codes. For FSDP, those are stored under the dtype of a float.
bool holdsFourBitCodes(const Checkpoint& checkpoint, const Tensor& tensor);

/// The quantization_config with which transformers loads weights like this one.
OrderedJson bitsAndBytesBlock(const QuantizedWeight& weight, const std::vector<std::string>& plainLinears);

} // namespace shardwright::quant
