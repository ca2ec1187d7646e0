#pragma once

#include "shardwright/analysis/explain.h"

namespace shardwright::logs {

/// For a model that loads and misbehaves: the faults that show in a few rows of its embedding and its head.
std::vector<Cause> faultsInTokenRows(const Checkpoint& checkpoint);

/// Nothing unless the folder also has the model as pytorch_model.bin, with other values.
std::optional<Cause> findHiddenSave(const Checkpoint& checkpoint, const Monitor& monitor);

} // namespace shardwright::logs
