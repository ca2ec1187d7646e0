#pragma once

#include "core/model/known_class.h"
#include "shardwright/checkpoint/checkpoint.h"

#include <set>

/// AutoGPTQ stores a bias of zeros for each layer that has none. Loaders pass over those.
namespace shardwright {

enum class BiasReading : std::uint8_t {
    OneOfEachKind, ///< The first layer stands for the others, since each read may be a request to a server.
    All,
};

/// The biases beside GPTQ's codes that the class has no place for, unless their values show that they were trained.
std::set<std::string, std::less<>> fillerBiasesOf(const Checkpoint& checkpoint, const KnownClass& known,
                                                  BiasReading reading);

} // namespace shardwright
