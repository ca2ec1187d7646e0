#include "core/llama_cpp/faults.h"

#include "core/llama_cpp/entries.h"
#include "core/llama_cpp/head_faults.h"
#include "core/llama_cpp/layouts.h"
#include "core/llama_cpp/settings.h"
#include "core/llama_cpp/vocabulary.h"
#include "core/model/key_roles.h"
#include "core/model/model_facts.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key_tree.h"

#include <cmath>
#include <functional>
#include <map>
#include <set>

namespace shardwright::llama_cpp {
namespace {

using AxisSizes = std::map<std::string, std::uint64_t, std::less<>>;

/// The sizes that the shapes in the resource name. The vocabulary's is left to the check of the tokenizer.
AxisSizes axisSizesOf(const Checkpoint& gguf)
{
    const Metadata metadata(gguf);
    const auto count = [&](std::string_view key, std::uint64_t usual = 0) {
        return metadata.size(key).value_or(usual);
    };
    const std::uint64_t headSize = headSizeOf(metadata);
    const std::uint64_t queries = count("attention.head_count") * headSize;
    const std::uint64_t keys = count("attention.head_count_kv", count("attention.head_count")) * headSize;
    const std::uint64_t inner = count("feed_forward_length");
    const Tensor* embedding = gguf.find(embeddingWeight);
    const bool hasRows = embedding && embedding->shape && !embedding->shape->empty();
    return {{"one", 1},
            {"vocabulary", hasRows ? embedding->shape->front() : metadata.items(tokensEntry).size()},
            {"width", count("embedding_length")},
            {"context", count("context_length")},
            {"head", headSize},
            {"queries", queries},
            {"keys", keys},
            {"qkv", queries + 2 * keys},
            {"inner", inner},
            {"gate_and_up", 2 * inner},
            {"experts", count("expert_count")},
            {"expert_inner", count("expert_feed_forward_length", inner)},
            {"shared_inner", count("expert_shared_feed_forward_length", inner)}};
}

Shape wantedShapeOf(const Address& address, const AxisSizes& sizes)
{
    Shape shape;
    for (const std::string& axis : address.module->axes) {
        shape.push_back(sizes.at(axis));
    }
    if (address.isBias) {
        shape.resize(1);
    }
    return shape;
}

/// To ggml, outer axes of length one make no difference.
bool areSameToGgml(const Shape& a, const Shape& b)
{
    const auto isLong = [](std::uint64_t size) { return size != 1; };
    return std::equal(std::ranges::find_if(a, isLong), a.end(), std::ranges::find_if(b, isLong), b.end());
}

std::string listFolded(std::span<const std::string> names)
{
    return listSome(foldKeys({names.begin(), names.end()}));
}

/// It needs no knowledge of the architecture.
void checkLayerCount(const Checkpoint& gguf, const Metadata& metadata, std::vector<Fault>& faults)
{
    std::set<std::uint64_t> layers;
    for (const TensorPtr& tensor : gguf.under("blk")) {
        layers.insert(roles::layerNumber(tensor->name).value_or(0));
    }
    const MaybeSize declared = metadata.size("block_count");
    if (!declared || layers.empty() || *layers.rbegin() + 1 == *declared) {
        return;
    }
    const std::uint64_t stored = *layers.rbegin() + 1;
    Fault fault = mismatch(fmt::format("{} is {}, and the file has {}. llama.cpp refuses it.",
                                       metadata.keyOf("block_count"), *declared, countOf(stored, "layer")),
                           "Correct the metadata. If layers were lost, get the file again.");
    if (stored == layers.size()) {
        fault.key = metadata.keyOf("block_count");
        fault.rightValue = stored;
        fault.isFixSure = stored > *declared;
    }
    faults.push_back(std::move(fault));
}

/// Without a count, llama.cpp builds a dense model, and with one it builds experts.
void checkUseOfExperts(const Checkpoint& gguf, const Metadata& metadata, std::vector<Fault>& faults)
{
    const auto isRouter = [](const TensorPtr& tensor) { return tensor->name.ends_with(".ffn_gate_inp.weight"); };
    const auto router = std::ranges::find_if(gguf.tensors, isRouter);
    const std::string key = metadata.keyOf("expert_count");
    const bool declaresExperts = metadata.size("expert_count").value_or(0) > 0;
    if (router == gguf.tensors.end()) {
        if (declaresExperts && metadata.architecture() == "llama") {
            faults.push_back(mismatch(key + " is set, and the file has no experts. llama.cpp refuses it.",
                                      "Remove it and expert_used_count."));
        }
        return;
    }
    const Shape shape = (*router)->shape.value_or(Shape());
    if (declaresExperts || shape.size() != 2) {
        return;
    }
    Fault fault = mismatch(fmt::format("The metadata has no {}, and the file has {}. llama.cpp refuses it.", key,
                                       countOf(shape.front(), "expert")),
                           "Set it, and set expert_used_count to the config's num_experts_per_tok.");
    fault.key = key;
    fault.rightValue = shape.front();
    fault.isFixSure = true;
    faults.push_back(std::move(fault));
}

struct StaleCount {
    std::string key;
    std::uint64_t rightValue = 0;
    /// What the size of a head is once the count is corrected.
    std::uint64_t headSize = 0;
};

/// The right value is one of the tensor's sizes, or gives one in heads or in two fused halves.
std::set<std::uint64_t> countsToTry(const Checkpoint& gguf, const Shape& stored)
{
    const AxisSizes sizes = axisSizesOf(gguf);
    const std::uint64_t head = std::max<std::uint64_t>(sizes.at("head"), 1);
    const std::uint64_t groups = sizes.at("keys") / head;
    std::set<std::uint64_t> counts;
    for (const std::uint64_t size : stored) {
        const std::uint64_t besideQueries = (size - sizes.at("queries")) / 2;
        counts.insert({size, size / 2, size / head, besideQueries / head});
        // The keys are also of another size if the width is shared among another number of heads.
        for (const std::uint64_t keys : {size, besideQueries}) {
            if (keys > 0) {
                counts.insert(sizes.at("width") * groups / keys);
            }
        }
    }
    return counts;
}

/// The counts of which any one, if corrected, gives every tensor its shape.
std::vector<StaleCount> staleCounts(const Checkpoint& gguf, const Architecture& architecture,
                                    const Shortfall::Misshapen& example)
{
    const Metadata metadata(gguf);
    const std::set<std::uint64_t> candidates = countsToTry(gguf, example.stored);
    std::vector<StaleCount> found;
    Checkpoint tried = gguf;
    for (const auto& count : architecture.fact("counts").items()) {
        const std::string key = metadata.keyOf(count.key());
        for (const std::uint64_t value : candidates) {
            if (value == 0 || value > UINT32_MAX || count.key() == "block_count") {
                continue;
            }
            tried.metadata = gguf.metadata;
            putEntry(tried.metadata, countEntry(key, value));
            if (shortfallOf(tried, architecture).misshapen.empty()) {
                found.push_back({key, value, headSizeOf(Metadata(tried))});
            }
        }
    }
    return found;
}

/// The size of a head tells fewer heads from narrower ones.
std::vector<StaleCount> likeliestOf(std::vector<StaleCount> counts, MaybeSize rotated)
{
    const auto isLikely = [&](const StaleCount& count) {
        if (rotated) {
            return count.headSize == *rotated;
        }
        return isUsualHeadSize(count.headSize);
    };
    if (std::ranges::any_of(counts, isLikely)) {
        std::erase_if(counts, std::not_fn(isLikely));
    }
    return counts;
}

Fault shapeFault(const Checkpoint& gguf, const Architecture& architecture, const Shortfall& shortfall)
{
    std::vector<std::string> names;
    for (const Shortfall::Misshapen& each : shortfall.misshapen) {
        names.push_back(each.name);
    }
    const Shortfall::Misshapen& first = shortfall.misshapen.front();
    Fault fault = mismatch(fmt::format("The metadata calls for another shape in {}. {} is {}, and should be {}. "
                                       "llama.cpp refuses it.",
                                       countOf(names.size(), "tensor"), first.name, formatShape(first.stored),
                                       formatShape(first.wanted)),
                           "Correct the metadata, or convert the model again.", names);
    const Metadata metadata(gguf);
    const MaybeSize rotated = rotatedHeadSize(metadata, architecture);
    const std::vector<StaleCount> stale = likeliestOf(staleCounts(gguf, architecture, first), rotated);
    if (stale.empty()) {
        return fault;
    }
    std::vector<std::string> choices;
    choices.reserve(stale.size());
    for (const StaleCount& count : stale) {
        choices.push_back(fmt::format("{} is {}", count.key, count.rightValue));
    }
    fault.finding.remedy = "All tensors fit if " + listChoices(choices) + ".";

    // Without the size of a head, fewer and larger heads would fit as well.
    const StaleCount& count = stale.front();
    const bool isHeadSizeStated = metadata.size("attention.key_length") || rotated == count.headSize;
    const bool isSure = stale.size() == 1 && (isHeadSizeStated || !contains(count.key, "head_count"));
    if (!isSure) {
        fault.finding.remedy +=
            " The shapes do not tell which count is stale, so look them up in the original's config.";
    }
    if (stale.size() == 1) {
        fault.key = count.key;
        fault.rightValue = count.rightValue;
        fault.isFixSure = isSure;
    }
    return fault;
}

/// The settings that llama.cpp cannot do without, and that the metadata lacks.
std::vector<std::string> lackingKeys(const Metadata& metadata, const Architecture& architecture)
{
    std::vector<std::string> needed{"block_count", "context_length", "embedding_length", "attention.head_count"};
    for (const auto& number : architecture.fact("numbers").items()) {
        if (contains(number.key(), "epsilon")) {
            needed.push_back(number.key());
        }
    }
    std::vector<std::string> lacking;
    for (const std::string& key : needed) {
        if (!metadata.find(metadata.keyOf(key))) {
            lacking.push_back(metadata.keyOf(key));
        }
    }
    return lacking;
}

/// llama.cpp converts no number to another type.
void checkTypesOfCounts(const Metadata& metadata, const Architecture& architecture, std::vector<Fault>& faults)
{
    std::set<std::string> settings{"block_count", "context_length"};
    for (const auto& count : architecture.fact("counts").items()) {
        settings.insert(count.key());
    }
    for (const std::string& setting : settings) {
        const MetadataEntry* entry = metadata.find(metadata.keyOf(setting));
        const double number = metadata.number(setting).value_or(0);
        if (!entry || entry->type == "u32" || number < 1 || number > UINT32_MAX || number != std::floor(number)) {
            continue;
        }
        Fault fault =
            mismatch(fmt::format("{} has the type {}. llama.cpp refuses any but u32.", entry->key, entry->type),
                     "Store the same number as u32.");
        fault.key = entry->key;
        fault.rightValue = static_cast<std::uint64_t>(number);
        fault.isFixSure = true;
        faults.push_back(std::move(fault));
    }
}

Finding strangersFinding(const std::vector<std::string>& names, const Architecture& architecture)
{
    Finding finding{.id = "unexpected-tensor", .severity = Severity::Note, .tensors = names};
    const auto isOfOneExpert = [](const std::string& name) { return name.ends_with(".ffn_down.0.weight"); };
    if (std::ranges::any_of(names, isOfOneExpert)) {
        finding.severity = Severity::Warning;
        finding.message = "It has a tensor for each expert, as files had until April 2024. Today's llama.cpp reads "
                          "only stacks of them.";
        finding.remedy = "Download a newer GGUF of the model, or convert it again.";
        return finding;
    }
    finding.message = fmt::format("Shardwright does not know {} in the architecture {}. llama.cpp has more variants, "
                                  "and refuses only a tensor that it has no use for.",
                                  listFolded(names), architecture.name());
    finding.remedy =
        "Nothing, if it loads. If llama.cpp says \"wrong number of tensors\", update it before you rename or drop any.";
    return finding;
}

/// Ollama's own models have their vision tower in the same file, and it makes up for what llama.cpp would miss in them.
void deferToOllama(const Checkpoint& gguf, std::vector<Fault>& faults)
{
    if (gguf.under("v.blk").empty() || gguf.under("blk").empty()) {
        return;
    }
    for (Fault& fault : faults) {
        const bool isOfSettings =
            fault.finding.id == "config-mismatch" && fault.finding.tensors.empty() && fault.key.empty();
        if (isOfSettings || fault.finding.id == "tokenizer-mismatch") {
            fault.finding.severity = Severity::Note;
            fault.finding.remedy = "The file has the layout of Ollama's own models, which Ollama reads by other rules. "
                                   "For llama.cpp, take a GGUF that was made for it.";
        }
    }
}

void checkAgainstArchitecture(const Checkpoint& gguf, const Architecture& architecture, std::vector<Fault>& faults)
{
    const Metadata metadata(gguf);
    if (const std::vector<std::string> lacking = lackingKeys(metadata, architecture); !lacking.empty()) {
        faults.push_back(mismatch("The metadata lacks " + listSome(lacking) + ". llama.cpp refuses it.",
                                  "Add what is lacking from the model's config, or convert the model again."));
        return;
    }
    // Some files have a size for each layer, which the shapes here do not follow.
    for (const auto& count : architecture.fact("counts").items()) {
        if (!metadata.items(metadata.keyOf(count.key())).empty()) {
            return;
        }
    }
    if (architecture.hasExperts() &&
        metadata.size("expert_used_count").value_or(0) - 1 >= metadata.size("expert_count")) {
        faults.push_back(mismatch(metadata.keyOf("expert_used_count") +
                                      " is not between 1 and the number of experts. llama.cpp stops at that.",
                                  "Set it to the config's num_experts_per_tok."));
    }

    const bool hasRightLayerCount = faults.empty();
    if (checkSizesOfHead(gguf, faults)) {
        return;
    }
    const Shortfall shortfall = shortfallOf(gguf, architecture);
    if (!shortfall.misshapen.empty()) {
        faults.push_back(shapeFault(gguf, architecture, shortfall));
    } else {
        checkNumberOfHeads(gguf, faults);
        checkRotatedSize(metadata, architecture, faults);
    }
    checkTypesOfCounts(metadata, architecture, faults);
    // A stranger may take the place of what seems missing, as a fused projection does.
    if (!shortfall.strangers.empty()) {
        faults.push_back({strangersFinding(shortfall.strangers, architecture)});
    } else if (!shortfall.missing.empty() && hasRightLayerCount) {
        std::vector<std::string> names;
        for (const Address& address : shortfall.missing) {
            names.push_back(address.ggufName());
        }
        faults.push_back({{.id = "missing-tensor",
                           .message = fmt::format("The architecture {} needs {}, which the file lacks.",
                                                  architecture.name(), listFolded(names)),
                           .remedy = "Get the file again, or convert the model again.",
                           .tensors = names}});
    }
}

} // namespace

Fault mismatch(std::string message, std::string remedy, std::vector<std::string> tensors)
{
    return {{.id = "config-mismatch",
             .message = std::move(message),
             .remedy = std::move(remedy),
             .tensors = std::move(tensors)}};
}

Shortfall shortfallOf(const Checkpoint& gguf, const Architecture& architecture)
{
    const std::uint64_t layers = std::min(Metadata(gguf).size("block_count").value_or(0), mostLayers);
    const AxisSizes sizes = axisSizesOf(gguf);
    Shortfall shortfall;
    for (const TensorPtr& tensor : gguf.tensors) {
        const std::optional<Address> address = architecture.addressOf(tensor->name);
        if (!address) {
            if (!isRopeTable(tensor->name)) {
                shortfall.strangers.push_back(tensor->name);
            }
            continue;
        }
        const Shape wanted = wantedShapeOf(*address, sizes);
        if (address->module->isInLayers() && address->layer >= layers) {
            shortfall.surplus.push_back(tensor->name);
        } else if (tensor->shape && !areSameToGgml(*tensor->shape, wanted)) {
            shortfall.misshapen.push_back({tensor->name, *tensor->shape, wanted});
        }
    }
    for (const ModuleRule& module : architecture.modules()) {
        for (std::uint64_t layer = 0; layer < (module.isInLayers() ? layers : 1); ++layer) {
            for (const bool isBias : {false, true}) {
                const Address address{&module, layer, isBias};
                const Need need = isBias ? module.bias : module.weight;
                if (need == Need::Required && !gguf.find(address.ggufName())) {
                    shortfall.missing.push_back(address);
                }
            }
        }
    }
    return shortfall;
}

std::vector<Fault> faultsOf(const Checkpoint& gguf)
{
    const Metadata metadata(gguf);
    const std::string type = metadata.text("general.type");
    const bool claimsModel = metadata.find(metadata.keyOf("embedding_length")) || metadata.find(vocabularyModelKey);
    if (gguf.tensors.empty() || (!type.empty() && type != "model") || !claimsModel) {
        return {};
    }
    std::vector<Fault> faults;
    checkLayerCount(gguf, metadata, faults);
    checkUseOfExperts(gguf, metadata, faults);
    if (const Architecture* architecture = architectureOf(metadata)) {
        checkAgainstArchitecture(gguf, *architecture, faults);
    }
    checkVocabulary(gguf, faults);
    deferToOllama(gguf, faults);
    for (Fault& fault : faults) {
        fault.finding.file = gguf.entryFile;
    }
    return faults;
}

} // namespace shardwright::llama_cpp
