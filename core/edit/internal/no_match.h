#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// Says that a pattern matches nothing, and suggests one that would.
[[noreturn]] void throwNoMatch(const Checkpoint& checkpoint, const std::string& pattern, bool isRegex);

} // namespace shardwright
