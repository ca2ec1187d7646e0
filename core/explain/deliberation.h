#pragma once

#include "core/explain/causes_of_findings.h"
#include "shardwright/analysis/explain.h"

namespace shardwright::logs {

/// An answer while it is being weighed, and the evidence for it.
struct Deliberation {
    /// The causes of `byKeys` start in `ofKeys`, and the answer starts without any.
    Deliberation(Explanation byKeys, const Checkpoint* failed, const Monitor& jobMonitor);
    Deliberation(const Deliberation&) = delete;
    Deliberation& operator=(const Deliberation&) = delete;

    /// Whether the answer has a cause of this id.
    bool has(std::string_view id) const;
    bool keysShow(std::string_view id) const;
    /// Whether something was found that would stop the checkpoint in any loader.
    bool hasFault() const;
    bool isForLlamaCpp() const;

    void addUnlessTold(Cause cause);
    /// For keys that turn out to be beside the point.
    void forgetKeys();

    Explanation answer;
    /// Null if there is none.
    const Checkpoint* checkpoint;
    const Monitor& monitor;
    /// What the log's keys show by themselves.
    std::vector<Cause> ofKeys;
    bool restsOnGuess = false;
    Examination examination;
    /// They point into the examination.
    std::vector<Suspect> suspects;
};

/// Only the most telling message counts, since the later ones of a chain pass it on in vaguer words.
void weighComplaints(Deliberation& state);

/// Adds the causes that the keys show, after any that lies behind them.
void addCausesOfKeys(Deliberation& state);

} // namespace shardwright::logs
