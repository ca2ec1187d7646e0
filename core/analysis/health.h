#pragma once

#include "shardwright/edit/recipe.h"

namespace shardwright {

/// A finding, and what Shardwright can do about it.
struct Diagnosis {
    Finding finding;
    /// What a button would say. Empty if we have no fix.
    std::string fixLabel;
    /// If there is a label and no step, saving a copy is the fix.
    Recipe fix;
};

/// Every fault that headers and configs show, worst first. Reads no weights.
std::vector<Diagnosis> checkHealth(const Checkpoint& checkpoint, const Monitor& monitor = {});

} // namespace shardwright
