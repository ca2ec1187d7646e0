#pragma once

#include "shardwright/edit/step.h"

/// What has to move when tensors do. The functions that return strings return notes for the user.
namespace shardwright {

using NameMap = std::function<std::string(const std::string&)>;

/// A copy with the tensors renamed or removed, and nothing else adjusted.
Checkpoint withChanges(const Checkpoint& checkpoint, std::span<const KeyChange> changes);

/// Also renames the names that only the metadata records.
void renameTies(Checkpoint& checkpoint, const NameMap& newName);

/// Quantization and adapter configs name the modules that they apply to.
std::vector<std::string> renameModulesInConfigs(Checkpoint& after, const Checkpoint& before, const NameMap& newName);

/// Updates ties, totals and the layer count after the names for which `isRemoved` holds went.
std::vector<std::string> forgetRemoved(Checkpoint& after, const Checkpoint& before,
                                       const std::function<bool(std::string_view)>& isRemoved);

} // namespace shardwright
