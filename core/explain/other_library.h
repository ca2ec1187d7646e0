#pragma once

#include "core/explain/log_sides.h"

namespace shardwright::logs {

/// For a model that has one library's names in the file, and another library's in the loader. Fills in the answer and
/// returns true if both namings are known.
bool explainOtherLibrary(Explanation& answer, const Sides& sides, const Monitor& monitor);

} // namespace shardwright::logs
