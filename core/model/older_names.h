#pragma once

#include "shardwright/checkpoint/checkpoint.h"
#include "shardwright/keys/rename_rule.h"

/// The names that earlier versions of transformers gave to tensors.
namespace shardwright::older_names {

/// The key as an old file has it, where transformers changes its ending before it loads or reports it.
std::string withOlderEnding(std::string key);

/// transformers 4.52 moved the parts of its vision models under `model`, and some saves have those names.
bool hasMovedParts(const Checkpoint& checkpoint);

/// transformers 5 saves a CLIP or SigLIP tower without its segment vision_model. Nothing if it has no such tower.
std::optional<RenameRule> ruleForVisionTower(const Checkpoint& checkpoint);

/// The rules that give the earlier names back, to be applied together. Empty if this type of model never had others.
std::vector<RenameRule> rulesFor(const Checkpoint& checkpoint);

} // namespace shardwright::older_names
