#include "core/base/json.h"
#include "core/check/checks.h"
#include "core/model/adapter_keys.h"
#include "core/model/declared_sizes.h"
#include "core/model/key_roles.h"
#include "core/model/peft.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/set_values.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

namespace shardwright::checks {
namespace {

/// The first factor of each module, by the base model's name for that module.
using Factors = std::map<std::string, TensorPtr>;

Factors factorsOf(const Checkpoint& adapter)
{
    Factors factors;
    for (const TensorPtr& tensor : adapter.tensors) {
        if (tensor->name.ends_with(adapter_keys::downEnding)) {
            factors.emplace(peft::baseModuleOf(tensor->name), tensor);
        }
    }
    return factors;
}

Diagnosis mismatchOf(std::vector<std::string> tensors, std::string message, std::string remedy)
{
    return {{.id = "config-mismatch",
             .message = std::move(message),
             .remedy = std::move(remedy),
             .file = peft::configFile,
             .tensors = std::move(tensors)},
            "Correct the config…"};
}

StepPtr setField(const char* key, const Json& value)
{
    return setConfigStep(key, value.dump(-1, ' ', false, Json::error_handler_t::replace), peft::configFile);
}

/// PEFT adapts a stack of experts as a parameter, and its factors hold those of all the experts.
bool isStackOfExperts(std::string_view module)
{
    const auto isList = [](std::string_view segment) { return vocabulary::isListed("expert_lists", segment); };
    return isList(lastSegment(module)) ||
           (adapter_keys::isInBaseLayer(roles::weightOf(module)) && isList(lastSegment(parentKey(module))));
}

void checkRanks(const Factors& factors, const Config& config, Diagnoses& found)
{
    const std::optional<std::uint64_t> declared = declared_sizes::rankOfAdapter(config);
    if (!declared) {
        return;
    }
    Json otherRanks = Json::object();
    std::vector<std::string> names;
    for (const auto& [module, factor] : factors) {
        const bool isMatrix = factor->shape && factor->shape->size() == 2 && factor->elements() != 0U;
        if (isMatrix && factor->shape->front() != *declared && !isStackOfExperts(module)) {
            otherRanks[module] = factor->shape->front();
            names.push_back(factor->name);
        }
    }
    if (names.empty()) {
        return;
    }

    const Json rank = otherRanks.front();
    const bool isRankOfAll = std::cmp_equal(std::count(otherRanks.begin(), otherRanks.end(), rank), factors.size());
    std::string message = fmt::format("It has r = {}, and {} has the rank {}. Loaders report a size mismatch.",
                                      *declared, names.front(), rank.dump());
    Diagnosis diagnosis = mismatchOf(std::move(names), std::move(message),
                                     "Use the config that was saved with these weights, or take the ranks from the "
                                     "tensors. The strength is lora_alpha / r, so check lora_alpha too.");
    if (isRankOfAll) {
        diagnosis.fix = {setField("r", rank)};
    } else {
        diagnosis.fix = {setField("rank_pattern", otherRanks)};
    }
    found.push_back(std::move(diagnosis));
}

/// The fault is then in the name, and another check reports it.
bool hasWrapper(std::string_view module)
{
    const auto isWrapper = [](std::string_view segment) { return !vocabulary::wrapperSource(segment).empty(); };
    return std::ranges::any_of(splitSegments(module), isWrapper);
}

/// Keeps the targets that name a module of the file, or one of its embeddings.
std::vector<std::string> mendedTargets(const Factors& factors, std::vector<std::string> targets,
                                       std::span<const std::string> leftOut)
{
    std::unordered_set<std::string_view> usable;
    for (const auto& [module, factor] : factors) {
        std::ranges::copy(peft::targetsThatName(module), std::inserter(usable, usable.end()));
    }
    std::erase_if(targets, [&](const std::string& target) {
        return !usable.contains(target) && !roles::isEmbeddingTable(roles::weightOf(target));
    });
    targets.insert(targets.end(), leftOut.begin(), leftOut.end());
    return targets;
}

void checkTargets(const Factors& factors, const Config& config, Diagnoses& found)
{
    // A single string is an expression, and parameters are named in a list of their own.
    if (!config.json("target_modules").starts_with('[') || !config.strings("target_parameters").empty()) {
        return;
    }
    const std::vector<std::string> targets = config.strings("target_modules");
    const std::unordered_set<std::string_view> listed(targets.begin(), targets.end());
    const auto isListed = [&](std::string_view target) { return listed.contains(target); };
    std::vector<std::string> modules;
    std::vector<std::string> names;
    for (const auto& [module, factor] : factors) {
        // PEFT adapts a tied head, and the output of a MultiheadAttention, without being told to.
        if (roles::hasRowPerToken(roles::weightOf(module)) || adapter_keys::isInBaseLayer(factor->name)) {
            continue;
        }
        if (std::ranges::none_of(peft::targetsThatName(module), isListed) && !hasWrapper(module)) {
            modules.push_back(module);
            names.push_back(factor->name);
        }
    }
    if (names.empty()) {
        return;
    }

    Diagnosis diagnosis = mismatchOf(
        std::move(names),
        fmt::format("Its target_modules leaves out {} that the adapter has weights for: {}. PEFT does not load those.",
                    countOf(modules.size(), "module"), listSome(foldKeys({modules.begin(), modules.end()}))),
        "List the modules that the file has.");
    diagnosis.finding.severity = Severity::Warning;
    if (std::ranges::any_of(modules, isStackOfExperts)) {
        diagnosis.finding.remedy =
            "Use the config that was saved with these weights. It names stacks of experts in target_parameters.";
    } else {
        diagnosis.fix = {setField("target_modules", mendedTargets(factors, targets, modules))};
        diagnosis.isFixLossless = true;
    }
    found.push_back(std::move(diagnosis));
}

/// For tensors that PEFT loads only if the config sets this flag. `what` names them.
Diagnosis unsetFlag(const char* flag, std::string_view what, std::vector<std::string> tensors)
{
    Diagnosis diagnosis = mismatchOf(
        std::move(tensors),
        fmt::format(
            "It does not set {}, and the adapter has {}. PEFT leaves them out, so the model is not what was trained.",
            flag, what),
        fmt::format("Set {} to true.", flag));
    diagnosis.finding.severity = Severity::Warning;
    diagnosis.fix = {setField(flag, true)};
    diagnosis.isFixLossless = true;
    return diagnosis;
}

void checkMagnitudes(const Checkpoint& adapter, const Config& config, Diagnoses& found)
{
    std::vector<std::string> names = namesLike(adapter, adapter_keys::isMagnitude);
    const bool declaresDora = config.boolean("use_dora").value_or(false);
    if (names.empty() && declaresDora && !adapter.tensors.empty()) {
        Diagnosis diagnosis =
            mismatchOf({},
                       "It sets use_dora, and the adapter has none of DoRA's magnitudes. PEFT makes "
                       "them up, so the model is not what was trained.",
                       "If it was trained as a plain LoRA, set use_dora to false. Otherwise save it again.");
        diagnosis.finding.severity = Severity::Warning;
        diagnosis.fix = {setField("use_dora", false)};
        found.push_back(std::move(diagnosis));
    }
    if (!names.empty() && !declaresDora) {
        found.push_back(unsetFlag("use_dora", "DoRA's magnitudes", std::move(names)));
    }
}

void checkBiases(const Checkpoint& adapter, const Config& config, Diagnoses& found)
{
    std::vector<std::string> names =
        namesWhere(adapter, [](const Tensor& tensor) { return tensor.name.ends_with(".lora_B.bias"); });
    if (!names.empty() && !config.boolean("lora_bias").value_or(false)) {
        found.push_back(unsetFlag("lora_bias", "biases", std::move(names)));
    }
}

/// An encoder-decoder has a prompt for each of its halves.
void checkPromptLength(const Checkpoint& adapter, const Config& config, Diagnoses& found)
{
    const Tensor* prompt = adapter.find("prompt_embeddings");
    const std::int64_t declared = config.integer("num_virtual_tokens").value_or(0);
    const bool hasOnePrompt = config.integer("num_transformer_submodules") == 1;
    if (!prompt || !prompt->shape || prompt->shape->size() != 2 || declared <= 0 || !hasOnePrompt) {
        return;
    }
    const std::uint64_t rows = prompt->shape->front();
    if (rows == 0 || std::cmp_equal(rows, declared)) {
        return;
    }
    Diagnosis diagnosis = mismatchOf({prompt->name},
                                     fmt::format("It has num_virtual_tokens = {}, and the prompt has {}. PEFT reports "
                                                 "a size mismatch.",
                                                 declared, countOf(rows, "row")),
                                     fmt::format("Set it to {}.", rows));
    diagnosis.fix = {setField("num_virtual_tokens", rows)};
    diagnosis.isFixLossless = true;
    found.push_back(std::move(diagnosis));
}

} // namespace

void adapterConfig(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config(peft::configFile);
    if (!config || !isAdapter(checkpoint)) {
        return;
    }
    if (!adapter_keys::declaresLora(*config)) {
        checkPromptLength(checkpoint, *config, found);
        return;
    }
    const Factors factors = factorsOf(checkpoint);
    checkRanks(factors, *config, found);
    checkTargets(factors, *config, found);
    checkMagnitudes(checkpoint, *config, found);
    checkBiases(checkpoint, *config, found);
}

} // namespace shardwright::checks
