#include "shardwright/analysis/summary.h"

#include "core/checkpoint/rank_layout.h"
#include "core/model/description.h"
#include "core/model/key_roles.h"
#include "core/quant/companion_names.h"
#include "core/quant/declared_schemes.h"
#include "core/quant/weight_batches.h"
#include "shardwright/formats/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace shardwright {
namespace {

/// The schemes that the weights are in, or those that the configs declare where the weights do not tell.
std::vector<std::string> quantizationOf(const Checkpoint& checkpoint, std::span<const QuantizedWeight> weights)
{
    std::vector<std::string> found;
    for (const QuantizedWeight& weight : weights) {
        if (std::ranges::count(found, weight.scheme) == 0) {
            found.emplace_back(weight.scheme);
        }
    }
    // Names alone do not tell the schemes of a family apart.
    const bool areDTypesKnown = !weights.empty() && weights.front().parts.front()->dtype;
    if (areDTypesKnown || found.size() > 1) {
        return found;
    }

    std::vector<std::string> declared = quant::declaredSchemes(checkpoint);
    if (declared.empty()) {
        return found;
    }
    return declared;
}

std::optional<AdapterSummary> summarizeAdapter(const Checkpoint& checkpoint)
{
    const std::optional<description::Adapter> adapter = description::adapterOf(checkpoint);
    if (!adapter) {
        return std::nullopt;
    }
    return AdapterSummary{adapter->type,          adapter->rank,      adapter->alpha,
                          adapter->targetModules, adapter->baseModel, adapter->dialect};
}

DTypeShare& findOrAddShare(std::vector<DTypeShare>& shares, DType dtype)
{
    const auto found = std::ranges::find(shares, dtype, &DTypeShare::dtype);
    if (found != shares.end()) {
        return *found;
    }
    return shares.emplace_back(DTypeShare{dtype});
}

/// What the sums need to know of a tensor, so that they do not have to fetch it from memory again.
struct TensorSizes {
    MaybeSize parameters;
    MaybeSize bytes;
    std::optional<DType> dtype;
    std::optional<std::uint32_t> shard;
};

/// Adds up the tensors: in all, by shard and by dtype.
void sumSizes(std::span<const TensorSizes> tensors, Summary& summary)
{
    for (const TensorSizes& tensor : tensors) {
        summary.parameters = checkedAdd(summary.parameters, tensor.parameters);
        summary.bytes = checkedAdd(summary.bytes, tensor.bytes);
        if (tensor.shard) {
            ShardSummary& shard = summary.shards[*tensor.shard];
            shard.bytes = checkedAdd(shard.bytes, tensor.bytes);
            ++shard.tensors;
        }
        if (tensor.dtype) {
            DTypeShare& share = findOrAddShare(summary.dtypes, *tensor.dtype);
            share.bytes += tensor.bytes.value_or(0);
            ++share.tensors;
        }
    }
}

std::vector<ShardSummary> sharesOfRanks(const Checkpoint& checkpoint, const RankLayout& ranks)
{
    std::vector<ShardSummary> shares(checkpoint.shards.size());
    for (std::size_t shard = 0; shard < shares.size(); ++shard) {
        shares[shard].stateBytes = ranks.stateBytes[shard];
    }
    for (const TensorPtr& tensor : checkpoint.tensors) {
        for (const RankLayout::Holding& holding : ranks.holdingsOf(*tensor)) {
            ++shares[holding.shard].tensors;
            shares[holding.shard].bytes = checkedAdd(shares[holding.shard].bytes, holding.bytes);
        }
    }
    return shares;
}

using TensorSet = std::unordered_set<const Tensor*>;

/// The tensors of each tie but its first, which only repeat that one's values.
TensorSet tiedRepeats(const Checkpoint& checkpoint)
{
    TensorSet repeats;
    for (const Tie& tie : checkpoint.ties) {
        for (const std::string& name : std::span(tie).subspan(1)) {
            repeats.insert(checkpoint.find(name));
        }
    }
    return repeats;
}

MaybeSize unpackedElements(const QuantizedWeight& weight)
{
    if (!weight.shape) {
        return std::nullopt;
    }
    return elementCount(*weight.shape);
}

/// For a tensor that is no part of a quantized weight.
MaybeSize plainParameters(const Tensor& tensor, const TensorSet& repeats)
{
    if (quant::isNamedAsCompanion(tensor.name) || repeats.contains(&tensor)) {
        return 0;
    }
    return tensor.elements();
}

MaybeSize ownBytes(const Tensor& tensor, const TensorSet& repeats)
{
    if (repeats.contains(&tensor)) {
        return 0;
    }
    return tensor.bytes();
}

struct PartParameters {
    std::size_t position = 0;
    MaybeSize count = 0;
};

/// A quantized weight counts once, on the tensor that holds its codes.
std::vector<PartParameters> parametersOfParts(const Checkpoint& checkpoint, std::span<const QuantizedWeight> weights,
                                              const TensorSet& repeats)
{
    std::vector<PartParameters> parts;
    for (const QuantizedWeight& weight : weights) {
        for (const TensorPtr& part : weight.parts) {
            parts.push_back({weight.positionOf(part, checkpoint)});
            if (part == weight.parts.front() && !repeats.contains(part.get())) {
                parts.back().count = unpackedElements(weight);
            }
        }
    }
    return parts;
}

struct Survey {
    std::vector<TensorSizes> sizes;
    /// Some of the quantized weights, among which is the first of each scheme.
    std::vector<QuantizedWeight> samples;
};

/// Looks at each tensor once. With 100,000 of them, the time goes into fetching them from memory.
Survey surveyTensors(const Checkpoint& checkpoint)
{
    const TensorSet repeats = tiedRepeats(checkpoint);
    Survey survey{.sizes = std::vector<TensorSizes>(checkpoint.tensors.size())};
    std::vector<std::vector<PartParameters>> parts(quant::batchCount(checkpoint));
    std::vector<std::vector<QuantizedWeight>> samples(parts.size());
    quant::forEachBatch(checkpoint, [&](const quant::WeightBatch& batch) {
        for (std::size_t position = batch.begin; position < batch.end; ++position) {
            const Tensor& tensor = *checkpoint.tensors[position];
            survey.sizes[position] = {plainParameters(tensor, repeats), ownBytes(tensor, repeats), tensor.dtype,
                                      tensor.shard};
        }
        parts[batch.index] = parametersOfParts(checkpoint, batch.weights, repeats);
        for (const QuantizedWeight& weight : batch.weights) {
            if (std::ranges::count(samples[batch.index], weight.scheme, &QuantizedWeight::scheme) == 0) {
                samples[batch.index].push_back(weight);
            }
        }
    });

    for (std::size_t batch = 0; batch < parts.size(); ++batch) {
        for (const PartParameters& part : parts[batch]) {
            survey.sizes[part.position].parameters = part.count;
        }
        std::ranges::move(samples[batch], std::back_inserter(survey.samples));
    }
    return survey;
}

} // namespace

std::string AdapterSummary::describe() const
{
    std::string text = description::adapterTypeTitle(type);
    const bool showsPeftsConfig = dialect == "PEFT" && (!targetModules.empty() || !baseModel.empty());
    if (!dialect.empty() && !showsPeftsConfig) {
        text += " for " + dialect;
    }
    if (rank) {
        text += fmt::format(", rank {}", *rank);
    }
    if (alpha) {
        text += fmt::format(", alpha {:g}", *alpha);
    }
    return text;
}

std::optional<double> Summary::bitsPerWeight() const
{
    if (!bytes || !parameters || *parameters == 0) {
        return std::nullopt;
    }
    constexpr double bitsPerByte = 8;
    return bitsPerByte * static_cast<double>(*bytes) / static_cast<double>(*parameters);
}

std::vector<MaybeSize> parameterCounts(const Checkpoint& checkpoint)
{
    return parameterCounts(checkpoint, findQuantized(checkpoint));
}

std::vector<MaybeSize> parameterCounts(const Checkpoint& checkpoint, std::span<const QuantizedWeight> weights)
{
    const TensorSet repeats = tiedRepeats(checkpoint);
    std::vector<MaybeSize> counts;
    counts.reserve(checkpoint.tensors.size());
    for (const TensorPtr& tensor : checkpoint.tensors) {
        counts.push_back(plainParameters(*tensor, repeats));
    }
    for (const PartParameters& part : parametersOfParts(checkpoint, weights, repeats)) {
        counts[part.position] = part.count;
    }
    return counts;
}

std::vector<MaybeSize> byteCounts(const Checkpoint& checkpoint)
{
    const TensorSet repeats = tiedRepeats(checkpoint);
    std::vector<MaybeSize> counts;
    counts.reserve(checkpoint.tensors.size());
    for (const TensorPtr& tensor : checkpoint.tensors) {
        counts.push_back(ownBytes(*tensor, repeats));
    }
    return counts;
}

bool isMostlyAdapter(const Checkpoint& checkpoint)
{
    return description::holdsMostlyAdapter(checkpoint);
}

Summary summarize(const Checkpoint& checkpoint)
{
    Summary summary{.format = std::string(formatTitle(checkpoint.format)),
                    .architecture = description::architectureName(checkpoint),
                    .parameters = 0,
                    .bytes = 0,
                    .adapter = summarizeAdapter(checkpoint),
                    .shards = std::vector<ShardSummary>(checkpoint.shards.size())};

    const Survey survey = surveyTensors(checkpoint);
    sumSizes(survey.sizes, summary);
    if (checkpoint.extras->ranks) {
        summary.shards = sharesOfRanks(checkpoint, *checkpoint.extras->ranks);
    }

    // Without the tensors of every shard, the sums would be too low.
    if (!std::ranges::all_of(checkpoint.shards, &Shard::isListed)) {
        summary.parameters = std::nullopt;
        summary.bytes = std::nullopt;
    }
    if (!summary.bytes) {
        summary.bytes = checkpoint.declaredBytes;
    }

    std::ranges::stable_sort(summary.dtypes, std::greater(), &DTypeShare::bytes);
    summary.quantization = quantizationOf(checkpoint, survey.samples);
    return summary;
}

} // namespace shardwright
