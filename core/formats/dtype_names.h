#pragma once

#include "shardwright/checkpoint/dtype.h"

namespace shardwright {

/// By the name that torch, NumPy and TVM use, as in "bfloat16".
std::optional<DType> dtypeFromPythonName(std::string_view name);

} // namespace shardwright
