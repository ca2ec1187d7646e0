#include "core/model/reparametrizations.h"

#include "core/model/key_roles.h"

#include <array>

namespace shardwright::reparametrizations {
namespace {

constexpr Kind olderWeightNorm{"weight normalisation", "nn.utils.weight_norm", "nn.utils.remove_weight_norm"};
constexpr Kind olderSpectralNorm{"spectral normalisation", "nn.utils.spectral_norm", "nn.utils.remove_spectral_norm"};
constexpr Kind weightNorm{"weight normalisation", "parametrizations.weight_norm", "remove_parametrizations"};
constexpr Kind spectralNorm{"spectral normalisation", "parametrizations.spectral_norm", "remove_parametrizations"};
constexpr Kind pruning{"pruning", "prune.identity", "prune.remove"};

struct Part {
    std::string_view ending;
    const Kind* kind = nullptr;
};

constexpr auto parts = std::to_array<Part>({
    {"weight_g", &olderWeightNorm},
    {"weight_u", &olderSpectralNorm},
    {"weight_mask", &pruning},
    {"weight_v"},
    {"weight_orig"},
    {"parametrizations.weight.original0", &weightNorm},
    {"parametrizations.weight.original1"},
    {"parametrizations.weight.original"},
    {"parametrizations.weight.0._u", &spectralNorm},
    {"parametrizations.weight.0._v"},
});

const Part* partNamedBy(std::string_view key)
{
    for (const Part& part : parts) {
        if (!key.ends_with(part.ending)) {
            continue;
        }
        const std::string_view module = key.substr(0, key.size() - part.ending.size());
        if (module.empty() || module.ends_with('.')) {
            return &part;
        }
    }
    return nullptr;
}

} // namespace

std::string weightComputedFrom(std::string_view key)
{
    const Part* part = partNamedBy(key);
    if (!part) {
        return {};
    }
    key.remove_suffix(part->ending.size());
    return std::string(key) + roles::weightEnding;
}

const Kind* kindShownBy(std::string_view key)
{
    const Part* part = partNamedBy(key);
    return part ? part->kind : nullptr;
}

} // namespace shardwright::reparametrizations
