#pragma once

#include "shardwright/edit/recipe.h"

namespace shardwright::logs {

/// Tries the steps, which reads no weights.
bool canBeApplied(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor);

/// Whether the steps can be applied, and every tensor then fits the class that the config names.
bool fitsAfter(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
