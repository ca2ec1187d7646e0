#pragma once

#include "core/save/arrangement.h"
#include "shardwright/edit/step.h"

/// The parts of `planSave`.
namespace shardwright {

/// How many names a note or a warning of a plan gives before "and 7 more".
inline constexpr std::size_t mostNamesInNote = 6;

/// All of it but the question of space.
SavePlan planFiles(const Checkpoint& checkpoint, const SaveOptions& options);

/// Puts the notes and the warnings of the steps before the plan's own.
void addRemarksOfSteps(SavePlan& plan, const StepResult& edited);

/// Sums up the plan's files, and throws unless the disk has room for them.
void requireSpace(SavePlan& plan);

/// A file that holds nothing but this text.
inline PlannedFile plannedText(std::string name, std::string text)
{
    const std::uint64_t bytes = text.size();
    return {.name = std::move(name), .head = std::move(text), .bytes = bytes};
}

/// A shard, an index or a manifest.
PlannedFile plannedWeights(std::string name, FileLayout layout);

/// Adds the shards and their indexes, in the arrangement's format.
void addWeightFiles(SavePlan& plan, const Checkpoint& source, Arrangement& arrangement);

/// Adds the configs and the side files.
void addCompanionFiles(SavePlan& plan, const Checkpoint& checkpoint);

/// Warns of what the weights need from their configs, which a single file has no place for.
void warnOfLostConfigs(SavePlan& plan, const Checkpoint& checkpoint);

/// Warns where the weights' loader will not find them in the format of the result.
void warnOfFormat(SavePlan& plan, const Checkpoint& source, const Checkpoint& saved);

/// Looks at the folder as the save will leave it, and refuses or warns if a loader would find something else there
/// than what is saved. `saved` has the files of the result.
void checkOutcome(SavePlan& plan, const Checkpoint& source, const Arrangement& saved);

/// Reduces the plan to the files that change, turns those whose data stays into patches, and finds the files that go.
/// Throws if anything would be lost.
void planInPlace(SavePlan& plan, const Checkpoint& source, const Arrangement& arrangement);

} // namespace shardwright
