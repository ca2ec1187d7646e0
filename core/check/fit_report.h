#pragma once

#include "core/check/checks.h"
#include "core/fit/judgement.h"

/// How a model fits its class, worded as findings. In a pipeline, `prefix` is the component's subfolder and a slash.
namespace shardwright::checks {

/// The judgement must have a fit.
void reportFit(const Checkpoint& model, const Judgement& judgement, const std::string& prefix, Diagnoses& found,
               const Monitor& monitor);

/// `fault` says which list of the config has not one entry for each layer.
Diagnosis misleadingLists(const Checkpoint& model, const KnownClass& known, const std::string& fault,
                          const std::string& prefix);

} // namespace shardwright::checks
