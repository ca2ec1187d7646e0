#pragma once

#include "core/model/peft.h"

namespace shardwright::lora {

/// The adapter's modules as they go into this base. torch's MultiheadAttention, which OpenCLIP uses, has q, k and v in
/// one tensor, so the updates to those three become one that is added whole.
std::map<std::string, Module> modulesFor(const Checkpoint& adapter, const Checkpoint& base,
                                         const peft::MergeSettings& settings);

} // namespace shardwright::lora
