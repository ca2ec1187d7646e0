#pragma once

#include "shardwright/checkpoint/checkpoint.h"

namespace shardwright {

/// Says which checkpoint was opened. Empty unless the path held several and did not name one.
std::string noteOnChoice(const Checkpoint& checkpoint);

/// What a user who did not ask for a check should still hear: which of several checkpoints was opened, and its faults.
std::vector<std::string> openingNotes(const Checkpoint& checkpoint);

} // namespace shardwright
