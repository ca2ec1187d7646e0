#pragma once

#include "core/quant/family.h"

/// MLX's groups of integers or small floats.
namespace shardwright::quant {

/// Whether it is the weight of a single expert, in one of MLX's schemes.
bool isMlxExpertApart(const QuantizedWeight& weight);

/// Whether MLX has groups of this size, and a width with which one takes that many bits.
bool isMlxAffinePacking(std::uint64_t bitsInGroup, std::uint64_t group);

const Family& mlxFamily();
std::vector<Preset> mlxPresets();

std::optional<QuantizedWeight> recogniseMlx(const Module& module);
std::vector<EncodedPart> encodeMlxAffine(const Encoding& job);
std::vector<EncodedPart> encodeMlxFloat(const Encoding& job);

} // namespace shardwright::quant
