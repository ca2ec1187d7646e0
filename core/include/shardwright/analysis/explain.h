#pragma once

#include "shardwright/analysis/loader_log.h"
#include "shardwright/analysis/suggestions.h"

namespace shardwright {

/// Why a load or a save went wrong. docs/explain.md lists the ids.
struct Cause {
    std::string id;
    /// One sentence.
    std::string message;
    std::string remedy;
    /// What it rests on: the keys concerned, folded, and lines of the log.
    std::vector<std::string> evidence;
    /// The edits that would help, in order. Empty if none does.
    std::vector<Suggestion> fixes;
    /// The op of a step that would help on another checkpoint, or that needs choices. Empty if there is none.
    std::string furtherStep;
    /// The id of a format, if saving a copy in it would help.
    std::string saveAs;
    /// For a renaming: folded names in the file, each with what the loader wants in their place.
    std::vector<std::pair<std::string, std::string>> pairs;
};

struct Explanation {
    LoaderLog log;
    /// The main one first.
    std::vector<Cause> causes;
    /// Applied one after the other.
    std::vector<InferredRule> rules;
    /// The keys that the rules give a place in the model, and their new names.
    std::vector<std::pair<std::string, std::string>> renames;
    /// What limits the answer, such as a cut-off list.
    std::vector<std::string> notes;
    /// What the checkpoint is and where it goes, in a sentence or two. Empty without a checkpoint.
    std::string file;
    /// What the log says that is no cause, such as that a conversion has worked. Their ids are empty.
    std::vector<Cause> remarks;
    /// If no cause is known: what it cannot be, and what would tell.
    std::vector<std::string> ruledOut;
    std::vector<std::string> wouldSettle;
    /// The checkpoint has none of the keys that the log refuses, so the fixes are not for it. A note says so.
    bool isAboutOtherCheckpoint = false;

    /// The steps of all fixes, each once. Those that would lose trained values are left out.
    Recipe recipe() const;
};

/// Weighs the log, the checkpoint and what its class expects. `checkpoint` is the one that failed, as it is on disk. It
/// may be null.
Explanation explain(LoaderLog log, const Checkpoint* checkpoint = nullptr, const Monitor& monitor = {});

/// Counts what the log lists, as in "torch: 22 missing keys, 26 unexpected keys". Empty if it lists nothing.
std::string describeLog(const LoaderLog& log);

} // namespace shardwright
