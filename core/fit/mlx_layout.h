#pragma once

#include "core/fit/fit.h"

/// mlx-lm has its own version of each model. Most keep transformers' names, and stack their experts.
namespace shardwright::mlx_layout {

bool isDeclared(const Checkpoint& checkpoint);
/// Whether it has experts as only mlx-lm stacks them.
bool hasOwnStacks(const Checkpoint& checkpoint);
/// The names and shapes of its logical weights, with stacks of experts taken apart. It has no data and no config.
Checkpoint asTransformers(const Checkpoint& checkpoint, const KnownClass& known);
/// For a stack of experts it is the shape of one. Null if it is not known.
const Shape* shapeWantedOf(std::string_view name, const KnownClass& known);
/// False if the differences from transformers' class may be MLX's own: other names, convolutions with their
/// channels last, or a vision tower that mlx-lm leaves out.
bool followsTransformers(const Fit& fit);

} // namespace shardwright::mlx_layout
