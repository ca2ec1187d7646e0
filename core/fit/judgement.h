#pragma once

#include "core/fit/fit.h"

namespace shardwright {

/// How one model's tensors stand to what its config calls for.
struct Judgement {
    Identity identity;
    /// Nothing if that cannot be said.
    std::optional<Fit> fit;
    /// If there is no fit, a sentence that says why.
    std::string whyNot;
};

/// For a checkpoint that is no pipeline, and that lists a whole model.
Judgement judge(const Checkpoint& checkpoint);
/// As the class that `identity` gives, whatever its config names.
Judgement judge(const Checkpoint& checkpoint, Identity identity);

/// The tensors that the class has no use for, if all others fit it.
std::vector<std::string> spareTensorsOf(const Checkpoint& checkpoint);

/// What the loader would do, as in "make up model.norm.weight". Empty if the fit has no fault.
std::string describeFaults(const Fit& fit);
/// The names, folded and cut short.
std::string listNames(std::span<const NamedShape> tensors);

} // namespace shardwright
