#pragma once

#include "core/fit/judgement.h"
#include "shardwright/base/monitor.h"
#include "shardwright/keys/rename_rule.h"

/// Finds the change that makes a checkpoint fit its class, with no weight lost or made up.
namespace shardwright::checks {

struct Renaming {
    /// They apply one after the other.
    std::vector<RenameRule> rules;
    /// As in "Remove the prefix module."
    std::vector<std::string> titles;
    bool isGuess = false;
    /// What is still wrong afterwards.
    Fit rest;
};

/// A rename would make such a model load, without what its adapter has learned.
bool hasUnmergedAdapter(const Fit& fit);

/// Nothing unless a rename leaves no tensor missing, or none unexpected.
std::optional<Renaming> findRenaming(const Checkpoint& checkpoint, const KnownClass& known, const Fit& fit,
                                     const Monitor& monitor);

struct StaleField {
    /// Dotted.
    std::string key;
    /// Both are JSON. The first is empty if the config lacks the field.
    std::string value;
    std::string rightValue;
    /// Less likely corrections with which the shapes fit too, each as "key = value".
    std::vector<std::string> rivals;
    /// One of the rivals is nearly as likely.
    bool isGuess = false;
};

/// The fields of which any one, if corrected, makes every tensor fit. Several are only given if they are equally
/// likely. No field is given that would merely excuse missing tensors.
std::vector<StaleField> findStaleFields(const Checkpoint& checkpoint, const KnownClass& known, const Fit& fit,
                                        const Monitor& monitor);

} // namespace shardwright::checks
