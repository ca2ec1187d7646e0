#include "shardwright/quant/quantized.h"

#include "core/model/key_roles.h"
#include "core/quant/family.h"
#include "core/quant/weight_batches.h"
#include "shardwright/base/parallel.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/checkpoint/views.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"
#include "shardwright/numeric/values.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_set>
#include <utility>

namespace shardwright {
namespace {

/// The tensors of a module lie at most this many places before or after any one of them.
constexpr std::size_t reach = 24;

/// Few enough that a batch's tensors are still in the cache when its weights are used.
constexpr std::size_t batchTensors = 1024;

/// A module that a tensor shows to be quantized, or at least to be worth a look.
struct Suspect {
    /// Empty if the tensor shows none.
    std::string_view module;
    char separator = '.';
};

/// Whether only the parts of quantized weights have this ending.
bool isTelling(std::string_view ending)
{
    static const std::vector<std::string_view> endings = [] {
        std::vector<std::string_view> all;
        for (const quant::Family* family : quant::families()) {
            const std::vector<std::string_view>& own = family->traits().tellingEndings;
            all.insert(all.end(), own.begin(), own.end());
        }
        return all;
    }();
    return std::ranges::count(endings, ending) > 0 || vocabulary::isListed("foreign_codes", ending);
}

Suspect suspectedBy(const Tensor& tensor, const quant::Settings& settings)
{
    const std::string_view name = tensor.name;
    const std::string_view ending = lastSegment(name);
    if (ending == "weight") {
        if (!tensor.dtype || tensor.holdsWideFloats()) {
            return {};
        }
        return {parentKey(name)};
    }
    if (tensor.dtype && tensor.dtype->kind() == DType::Kind::Block) {
        return {name, '_'};
    }
    if (const std::size_t weight = name.rfind(".weight."); weight != std::string_view::npos) {
        return {name.substr(0, weight)};
    }
    if (isTelling(ending)) {
        return {parentKey(name)};
    }
    for (const std::string_view joined : {"_proj_blocks", "_proj_scales", "_proj_scale_inv"}) {
        if (ending.ends_with(joined)) {
            return {name.substr(0, name.rfind("_proj_") + std::strlen("_proj")), '_'};
        }
    }

    if (!quant::couldBeCodes(tensor) || contains(ending, "scale") || contains(ending, "zero")) {
        return {};
    }
    // Experts that are stacked into one parameter have no module of their own, and nor has anything in MLC's first
    // caches.
    const bool isFloat = tensor.dtype && tensor.dtype->kind() == DType::Kind::Float;
    const bool isOneSegment = ending.size() == name.size();
    if (isFloat || isOneSegment || ending.ends_with("_proj")) {
        return {name, '_'};
    }
    if (settings.method.empty()) {
        return {};
    }
    return {parentKey(name)};
}

/// The settings of a model, or of each model in a pipeline.
class SettingsByPart {
public:
    explicit SettingsByPart(const Checkpoint& checkpoint) : m_whole(checkpoint, {})
    {
        for (const std::string& component : checkpoint.components) {
            m_components.try_emplace(component, checkpoint, component + "/");
        }
    }

    const quant::Settings& of(const Tensor& tensor) const
    {
        if (m_components.empty()) {
            return m_whole;
        }
        // A tensor that was taken out of its component still has that one's config.
        for (const Tensor* named : {&tensor, tensor.original.get()}) {
            if (!named) {
                continue;
            }
            const auto found = m_components.find(named->name.substr(0, named->name.find('/')));
            if (found != m_components.end()) {
                return found->second;
            }
        }
        return m_whole;
    }

private:
    quant::Settings m_whole;
    std::map<std::string, quant::Settings> m_components;
};

void turnIfOfConv1d(QuantizedWeight& weight, const Checkpoint& checkpoint)
{
    const bool replacesConv1d = weight.scheme.starts_with("bnb-") || weight.scheme == "gptq";
    if (!replacesConv1d || !vocabulary::isListed("conv1d_modules", lastSegment(weight.module))) {
        return;
    }
    if (!checkpoint.config()) {
        weight.assumption += weight.assumption.empty() ? "" : " ";
        weight.assumption += "Without a config, it is taken for a Linear. As GPT-2's Conv1D, it comes out transposed.";
    } else if (weight.shape && weight.shape->size() == 2 && isConv1d(checkpoint, weight.name())) {
        std::ranges::reverse(*weight.shape);
        weight.isOfConv1d = true;
        weight.isRowWise = false;
    }
}

std::optional<QuantizedWeight> recognise(const quant::Module& module)
{
    for (const quant::Family* family : quant::families()) {
        const quant::Family::Traits& traits = family->traits();
        if (!traits.recognise) {
            continue;
        }
        if (std::optional<QuantizedWeight> weight = traits.recognise(module)) {
            if (!traits.isSelfContained) {
                module.requireKnownParts(*weight);
            }
            turnIfOfConv1d(*weight, module.checkpoint);
            return weight;
        }
    }
    std::optional<QuantizedWeight> unknown = quant::recogniseUnknown(module);
    if (unknown) {
        module.requireKnownParts(*unknown);
    }
    return unknown;
}

/// The neighbours of a tensor that lie in its module. Searching the whole checkpoint for each would take far longer.
std::span<const TensorPtr> neighboursIn(std::string_view module, std::span<const TensorPtr> tensors,
                                        std::size_t position)
{
    std::size_t first = position;
    std::size_t last = position;
    while (first > 0 && position - first < reach && tensors[first - 1]->name.starts_with(module)) {
        --first;
    }
    while (last + 1 < tensors.size() && last - position < reach && tensors[last + 1]->name.starts_with(module)) {
        ++last;
    }
    return tensors.subspan(first, last - first + 1);
}

/// The weights whose first telling tensor lies from `begin` to before `end`.
std::vector<QuantizedWeight> findBetween(const Checkpoint& checkpoint, std::size_t begin, std::size_t end,
                                         const SettingsByPart& allSettings)
{
    std::vector<QuantizedWeight> weights;
    std::string_view lastModule;

    // Starting early shows which of the first tensors belong to a weight of the batch before.
    for (std::size_t position = begin - std::min(begin, 2 * reach); position < end; ++position) {
        const TensorPtr& tensor = checkpoint.tensors[position];
        if (!weights.empty() && std::ranges::count(weights.back().parts, tensor) > 0) {
            continue;
        }
        const quant::Settings& settings = allSettings.of(*tensor);
        const Suspect suspect = suspectedBy(*tensor, settings);
        if (suspect.module.empty() || suspect.module == lastModule) {
            continue;
        }
        lastModule = suspect.module;

        const auto neighbours = neighboursIn(suspect.module, checkpoint.tensors, position);
        auto weight = recognise({suspect.module, suspect.separator, neighbours, settings, checkpoint});
        if (weight && !weight->parts.empty()) {
            weight->position = position;
            weights.push_back(std::move(*weight));
        }
    }
    std::erase_if(weights, [begin](const QuantizedWeight& weight) { return weight.position < begin; });
    return weights;
}

} // namespace

std::size_t QuantizedWeight::positionOf(const TensorPtr& part, const Checkpoint& checkpoint) const
{
    const auto first = checkpoint.tensors.begin() + static_cast<std::ptrdiff_t>(position - std::min(position, reach));
    return static_cast<std::size_t>(std::find(first, checkpoint.tensors.end(), part) - checkpoint.tensors.begin());
}

std::string QuantizedWeight::name() const
{
    if (isBare) {
        return std::string(module);
    }
    return roles::weightOf(module);
}

DataPtr QuantizedWeight::part(std::string_view ending) const
{
    for (const TensorPtr& each : parts) {
        const std::string_view partName = each->name;
        const std::size_t endingStart = std::min(module.size() + 1, partName.size());
        if (partName.substr(endingStart) == ending) {
            return each->data;
        }
    }
    return nullptr;
}

DataPtr QuantizedWeight::values() const
{
    const bool hasData = std::ranges::all_of(parts, [](const TensorPtr& each) { return each->data != nullptr; });
    const bool isComplete = missing.empty() && hasData;
    if (!decode || !shape || !isComplete) {
        return nullptr;
    }
    if (!isOfConv1d) {
        return decode(*this);
    }
    QuantizedWeight linear = *this;
    linear.shape = Shape(shape->rbegin(), shape->rend());
    return transposedData(columnBandedData(decode(linear)));
}

std::size_t quant::batchCount(const Checkpoint& checkpoint)
{
    return (checkpoint.tensors.size() + batchTensors - 1) / batchTensors;
}

void quant::forEachBatch(const Checkpoint& checkpoint, const std::function<void(WeightBatch)>& take)
{
    const SettingsByPart settings(checkpoint);
    parallelFor(batchCount(checkpoint), [&](std::size_t index) {
        const std::size_t begin = index * batchTensors;
        const std::size_t end = std::min(checkpoint.tensors.size(), begin + batchTensors);
        take({index, begin, end, findBetween(checkpoint, begin, end, settings)});
    });
}

std::vector<QuantizedWeight> findQuantized(const Checkpoint& checkpoint)
{
    std::vector<std::vector<QuantizedWeight>> batches(quant::batchCount(checkpoint));
    quant::forEachBatch(checkpoint, [&](quant::WeightBatch batch) { batches[batch.index] = std::move(batch.weights); });

    std::vector<QuantizedWeight> weights;
    std::size_t total = 0;
    for (const std::vector<QuantizedWeight>& found : batches) {
        total += found.size();
    }
    weights.reserve(total);
    for (std::vector<QuantizedWeight>& each : batches) {
        // Each batch is freed once it is taken, which keeps the peak of memory low.
        std::vector<QuantizedWeight> found = std::move(each);
        std::ranges::move(found, std::back_inserter(weights));
    }
    return weights;
}

std::vector<std::string> doubtsAbout(std::span<const QuantizedWeight> weights)
{
    // Each doubt has {} where the names go.
    std::map<std::string, std::vector<std::string>> namesByDoubt;
    for (const QuantizedWeight& weight : weights) {
        if (!weight.parts.front()->data) {
            continue;
        }
        if (!weight.missing.empty()) {
            namesByDoubt["Not decoded: {}. A part is missing."].push_back(weight.name());
        } else if (!weight.decode) {
            namesByDoubt["Not decoded: {}. " + weight.whyUndecoded].push_back(weight.name());
        } else if (!weight.assumption.empty()) {
            namesByDoubt["Decoded on an assumption: {}. " + weight.assumption].push_back(weight.name());
        }
    }

    std::vector<std::string> doubts;
    for (const auto& [doubt, names] : namesByDoubt) {
        constexpr std::string_view placeholder = "{}";
        std::string text = doubt;
        text.replace(text.find(placeholder), placeholder.size(), listSome(names));
        doubts.push_back(std::move(text));
    }
    return doubts;
}

std::vector<LogicalTensor> logicalTensors(const Checkpoint& checkpoint)
{
    std::vector<LogicalTensor> tensors;
    std::unordered_set<const Tensor*> decodedParts;
    std::unordered_set<const Tensor*> undecodedParts;
    for (const QuantizedWeight& weight : findQuantized(checkpoint)) {
        DataPtr values = weight.values();
        const bool lacksOnlyData = weight.shape && weight.missing.empty() && !weight.parts.front()->data;
        const bool isOneTensor = values || lacksOnlyData;
        if (isOneTensor) {
            tensors.push_back({weight.name(), weight.shape, weight.parts.front(), weight.scheme, std::move(values)});
        }
        for (const TensorPtr& part : weight.parts) {
            if (isOneTensor) {
                decodedParts.insert(part.get());
            } else {
                undecodedParts.insert(part.get());
            }
        }
    }

    // What cannot be decoded is shown as the tensors that are stored.
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (decodedParts.contains(tensor.get())) {
            continue;
        }
        LogicalTensor& stored = tensors.emplace_back(LogicalTensor{tensor->name, tensor->shape, tensor});
        stored.isUndecodedPart = undecodedParts.contains(tensor.get());
        if (tensor->data && holdsNumbers(tensor->data->dtype())) {
            stored.values = tensor->data;
        }
    }
    if (!decodedParts.empty()) {
        std::ranges::sort(tensors, naturalLess, &LogicalTensor::name);
    }
    return tensors;
}

} // namespace shardwright
