#pragma once

#include "shardwright/edit/step.h"

/// What has to move when tensors do. The functions that return strings return notes for the user.
namespace shardwright {

using NameMap = std::function<std::string(const std::string&)>;

/// What two steps do together, in terms of the tensors before the first.
std::vector<KeyChange> composed(const std::vector<KeyChange>& earlier, const std::vector<KeyChange>& later);

/// A copy with the tensors renamed or removed, and nothing else adjusted.
Checkpoint withChanges(const Checkpoint& checkpoint, std::span<const KeyChange> changes);

/// Also renames the names that only the metadata records.
void renameTies(Checkpoint& checkpoint, const NameMap& newName);

/// The metadata entries by which `save_model` records a name that it dropped.
std::vector<MetadataEntry*> aliasEntries(Checkpoint& checkpoint);

/// Quantization and adapter configs name the modules that they apply to. A split has a map for each of its parts.
std::vector<std::string> renameModulesInConfigs(Checkpoint& after, const Checkpoint& before,
                                                std::span<const NameMap> newNames);

/// After layers were dropped or added.
void updateLayerCounts(Checkpoint& after, const Checkpoint& before, std::vector<std::string>& notes);

/// Throws if the changes would part a quantized weight from its scales.
void requireWholeWeights(const Checkpoint& checkpoint, std::span<const KeyChange> changes);

/// Updates ties, totals and the layer count after the names for which `isRemoved` holds went.
std::vector<std::string> forgetRemoved(Checkpoint& after, const Checkpoint& before,
                                       const std::function<bool(std::string_view)>& isRemoved);

} // namespace shardwright
