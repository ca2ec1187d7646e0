#include "core/check/checks.h"
#include "core/model/key_roles.h"
#include "core/model/mlx_adapter.h"
#include "core/model/peft.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/set_values.h"

#include <fmt/format.h>

#include <set>

namespace shardwright::checks {
namespace {

Diagnosis staleField(const char* key, std::uint64_t rightValue, std::string message, std::string remedy)
{
    return {
        {.id = "config-mismatch", .message = std::move(message), .remedy = std::move(remedy), .file = peft::configFile},
        "Correct the config…",
        {setConfigStep(key, std::to_string(rightValue), peft::configFile)}};
}

void checkRankForMlx(const Checkpoint& adapter, const Config& config, Diagnoses& found)
{
    std::set<std::uint64_t> ranks;
    for (const TensorPtr& tensor : adapter.tensors) {
        if (const std::optional<std::uint64_t> rank = mlx_adapter::rankOf(*tensor)) {
            ranks.insert(*rank);
        }
    }
    const std::optional<std::int64_t> declared = config.integer(mlx_adapter::rankKey);
    if (!declared || ranks.size() != 1 || std::cmp_equal(*ranks.begin(), *declared)) {
        return;
    }
    const std::uint64_t rank = *ranks.begin();
    found.push_back(staleField(
        mlx_adapter::rankKey, rank,
        fmt::format("It has {} = {}, and the factors have the rank {}. mlx-lm refuses their shapes.",
                    mlx_adapter::rankKey, *declared, rank),
        fmt::format("Set it to {}. The config may be another run's, so check {} too.", rank, mlx_adapter::scaleKey)));
}

void checkLayersForMlx(const Checkpoint& adapter, const Config& config, Diagnoses& found)
{
    std::set<std::uint64_t> layers;
    for (const TensorPtr& tensor : adapter.tensors) {
        if (const std::optional<std::uint64_t> layer = roles::layerNumber(tensor->name)) {
            layers.insert(*layer);
        }
    }
    const std::int64_t declared = config.integer(mlx_adapter::layersKey).value_or(0);
    if (declared <= 0 || std::cmp_less_equal(layers.size(), declared)) {
        return;
    }
    const std::uint64_t covered = *layers.rbegin() - *layers.begin() + 1;
    found.push_back(staleField(
        mlx_adapter::layersKey, covered,
        fmt::format(
            "It has {} = {}, and the adapter has weights for {}. mlx-lm refuses the others, or leaves them out.",
            mlx_adapter::layersKey, declared, countOf(layers.size(), "layer")),
        fmt::format("Set it to {}.", covered)));
    found.back().isFixLossless = true;
}

} // namespace

void mlxAdapterConfig(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config(peft::configFile);
    if (config && mlx_adapter::isOne(checkpoint)) {
        checkRankForMlx(checkpoint, *config, found);
        checkLayersForMlx(checkpoint, *config, found);
    }
}

} // namespace shardwright::checks
