#pragma once

#include "shardwright/edit/step.h"

namespace shardwright {

/// Computes the plain weights of the layers with weight norm, spectral norm or pruning that have a matching tensor.
StepPtr foldStep(std::vector<std::string> match);

} // namespace shardwright
