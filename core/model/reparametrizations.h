#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// torch can keep a weight as other tensors, from which it computes the weight whenever it runs.
namespace shardwright::reparametrizations {

enum class Formula : std::uint8_t {
    WeightNorm,   ///< The values, scaled to the lengths in the second part.
    SpectralNorm, ///< The values, divided by the singular value that the other two parts' vectors give.
    Pruning,      ///< The values, times the mask in the second part.
};

struct Kind {
    /// As in "weight normalisation".
    std::string_view name;
    /// The functions of torch that put it on a layer, and that take it off and leave the plain weight.
    std::string_view adding;
    std::string_view removing;
    Formula formula;
    /// What follows the module's name in its parts. The first has the weight's shape, and only the second is this
    /// kind's alone.
    std::vector<std::string_view> endings;
};

/// The key of the weight that this tensor helps to compute. Empty if it is no such tensor.
std::string weightComputedFrom(std::string_view key);

/// Null for a tensor that several kinds have, such as `weight_orig`, and for any other.
const Kind* kindShownBy(std::string_view key);

/// The keys of a weight's parts, in the order of the kind's endings.
std::vector<std::string> partsOf(std::string_view weight, const Kind& kind);

} // namespace shardwright::reparametrizations
