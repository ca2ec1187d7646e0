#include "core/model/reparametrizations.h"

#include "core/model/key_roles.h"

#include <span>

namespace shardwright::reparametrizations {
namespace {

std::span<const Kind> kinds()
{
    using enum Formula;
    static const std::vector<Kind> all{
        {"weight normalisation",
         "nn.utils.weight_norm",
         "nn.utils.remove_weight_norm",
         WeightNorm,
         {"weight_v", "weight_g"}},
        {"weight normalisation",
         "parametrizations.weight_norm",
         "remove_parametrizations",
         WeightNorm,
         {"parametrizations.weight.original1", "parametrizations.weight.original0"}},
        {"spectral normalisation",
         "nn.utils.spectral_norm",
         "nn.utils.remove_spectral_norm",
         SpectralNorm,
         {"weight_orig", "weight_u", "weight_v"}},
        {"spectral normalisation",
         "parametrizations.spectral_norm",
         "remove_parametrizations",
         SpectralNorm,
         {"parametrizations.weight.original", "parametrizations.weight.0._u", "parametrizations.weight.0._v"}},
        {"pruning", "prune.identity", "prune.remove", Pruning, {"weight_orig", "weight_mask"}},
    };
    return all;
}

bool endsWithSegments(std::string_view key, std::string_view ending)
{
    if (!key.ends_with(ending)) {
        return false;
    }
    key.remove_suffix(ending.size());
    return key.empty() || key.ends_with('.');
}

} // namespace

std::string weightComputedFrom(std::string_view key)
{
    // Whatever lies there has a part in it, also the tensors of a parametrization that is not known.
    constexpr std::string_view ofParametrizations = "parametrizations.weight.";
    const std::size_t start = key.find(ofParametrizations);
    if (start == 0 || (start != std::string_view::npos && key[start - 1] == '.')) {
        return std::string(key.substr(0, start)) + roles::weightEnding;
    }
    for (const Kind& kind : kinds()) {
        for (const std::string_view ending : kind.endings) {
            if (endsWithSegments(key, ending)) {
                key.remove_suffix(ending.size());
                return std::string(key) + roles::weightEnding;
            }
        }
    }
    return {};
}

const Kind* kindShownBy(std::string_view key)
{
    for (const Kind& kind : kinds()) {
        if (endsWithSegments(key, kind.endings[1])) {
            return &kind;
        }
    }
    return nullptr;
}

std::vector<std::string> partsOf(std::string_view weight, const Kind& kind)
{
    weight.remove_suffix(std::string_view(roles::weightEnding).size());
    std::vector<std::string> keys;
    for (const std::string_view ending : kind.endings) {
        keys.push_back(std::string(weight).append(ending));
    }
    return keys;
}

} // namespace shardwright::reparametrizations
