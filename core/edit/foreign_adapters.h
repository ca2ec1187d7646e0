#pragma once

#include "core/edit/surgery.h"

/// mlx-lm and llama.cpp lay their adapters out in ways of their own. Steps first give those PEFT's layout.
namespace shardwright::lora {

/// For a step whose checkpoint is the adapter. It does nothing unless that is mlx-lm's.
void respellIfOfMlx(Surgery& surgery);

/// The adapter as it can be held against this base. Any but those two kinds stays as it is. llama.cpp's keeps its
/// modules' names and the order of their rows, so it throws unless the base is a GGUF.
Checkpoint inPeftLayout(const Checkpoint& adapter, const Checkpoint& base, const Monitor& monitor);

} // namespace shardwright::lora
