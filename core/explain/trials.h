#pragma once

#include "shardwright/edit/recipe.h"

namespace shardwright::logs {

/// Tries the steps, which reads no weights.
bool canBeApplied(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
