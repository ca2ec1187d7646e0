// The settings that choose modules, against the modules that have factors.

#include "core/check/adapter_config.h"
#include "core/model/adapter_keys.h"
#include "core/model/key_roles.h"
#include "core/model/peft.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace shardwright::checks::adapter_config {
namespace {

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

/// The modules of which `isLeftOut` holds, without those that PEFT finds in another way.
std::vector<std::string> modulesWhere(const Factors& factors, const Config& config,
                                      const std::function<bool(const std::string&)>& isLeftOut)
{
    std::vector<std::string> modules;
    for (const auto& [module, factor] : factors) {
        if (!isLeftOut(module)) {
            continue;
        }
        // PEFT adapts the output of a MultiheadAttention without being told to.
        const bool isFoundOtherwise = adapter_keys::isInBaseLayer(factor->name) || goesByOtherRules(config, module);
        if (!isFoundOtherwise && !hasWrapper(module)) {
            modules.push_back(module);
        }
    }
    return modules;
}

/// For modules that the setting `key` keeps from loading.
Diagnosis leftOutBy(std::string_view key, const Factors& factors, const std::vector<std::string>& modules)
{
    std::vector<std::string> names;
    names.reserve(modules.size());
    for (const std::string& module : modules) {
        names.push_back(factors.at(module)->name);
    }
    Diagnosis diagnosis = mismatchOf(
        std::move(names),
        fmt::format("Its {} leaves out {} that the adapter has weights for: {}. PEFT does not load those.", key,
                    countOf(modules.size(), "module"), listSome(foldKeys({modules.begin(), modules.end()}))),
        "Use the config that was saved with these weights, or make it cover the modules that the file has.");
    diagnosis.finding.severity = Severity::Warning;
    diagnosis.fixLabel.clear();
    return diagnosis;
}

void offerField(Diagnosis& diagnosis, const char* key, const Json& value)
{
    diagnosis.fixLabel = "Correct the config…";
    diagnosis.fix = {setField(key, value)};
    diagnosis.isFixLossless = true;
}

/// PEFT then takes a list of its own for the model's type, which leaves out the feed-forward layers of a Llama.
void checkAbsentTargets(const Factors& factors, const Config& config, Diagnoses& found)
{
    const std::vector<std::string> modules = modulesWhere(factors, config, [](const std::string& module) {
        return module.ends_with("mlp.gate_proj") || module.ends_with("mlp.up_proj") ||
               module.ends_with("mlp.down_proj");
    });
    if (modules.empty() || !config.has("peft_type")) {
        return;
    }
    Diagnosis diagnosis = leftOutBy("target_modules", factors, modules);
    diagnosis.finding.message = "It has no target_modules. PEFT then adapts only a few modules, for most models q_proj "
                                "and v_proj, and does not load the others.";
    std::vector<std::string> all;
    for (const auto& [module, factor] : factors) {
        all.push_back(module);
    }
    offerField(diagnosis, "target_modules", all);
    found.push_back(std::move(diagnosis));
}

} // namespace

void checkTargets(const Factors& factors, const Config& config, Diagnoses& found)
{
    if (!config.has("target_modules")) {
        checkAbsentTargets(factors, config, found);
        return;
    }
    const peft::ModuleChoice targets(config, "target_modules");

    const std::vector<std::string> modules = modulesWhere(factors, config, [&](const std::string& module) {
        // An expression is for the whole name, which another dialect of keys does not show.
        const bool canTell = targets.isList() || (targets.isKnown() && peft::isOwnKey(factors.at(module)->name));
        return canTell && !targets.has(module);
    });
    if (modules.empty()) {
        return;
    }

    Diagnosis diagnosis = leftOutBy("target_modules", factors, modules);
    if (std::ranges::any_of(modules, isStackOfExperts)) {
        diagnosis.finding.remedy =
            "Use the config that was saved with these weights. It names stacks of experts in target_parameters.";
    } else if (targets.isList()) {
        offerField(diagnosis, "target_modules", mendedTargets(factors, config.strings("target_modules"), modules));
    }
    found.push_back(std::move(diagnosis));
}

void checkExclusions(const Factors& factors, const Config& config, Diagnoses& found)
{
    const peft::ModuleChoice excluded(config, "exclude_modules");
    const std::vector<std::string> modules =
        modulesWhere(factors, config, [&](const std::string& module) { return excluded.has(module); });
    if (!modules.empty()) {
        found.push_back(leftOutBy("exclude_modules", factors, modules));
    }
}

void checkLayers(const Factors& factors, const Config& config, Diagnoses& found)
{
    constexpr const char* key = "layers_to_transform";
    const std::vector<std::uint64_t> listed = config.sizes(key);
    std::set<std::uint64_t> layers(listed.begin(), listed.end());
    if (const std::optional<std::int64_t> only = config.integer(key); only >= 0) {
        layers.insert(static_cast<std::uint64_t>(*only));
    }
    const peft::ModuleChoice targets(config, "target_modules");
    if (layers.empty() || !targets.isList()) {
        return;
    }
    // layers_pattern may pick any of a name's numbers, and a target that is named in full needs none.
    const std::vector<std::string> modules = modulesWhere(factors, config, [&](const std::string& module) {
        const auto isListed = [&](std::string_view segment) {
            const std::optional<std::uint64_t> index = indexValue(segment);
            return index && layers.contains(*index);
        };
        return roles::layerNumber(module) && std::ranges::none_of(splitSegments(module), isListed) &&
               !targets.hasFullName(module);
    });
    if (modules.empty()) {
        return;
    }

    Diagnosis diagnosis = leftOutBy(key, factors, modules);
    for (const std::string& module : modules) {
        layers.insert(roles::layerNumber(module).value_or(0));
    }
    offerField(diagnosis, key, layers);
    found.push_back(std::move(diagnosis));
}

} // namespace shardwright::checks::adapter_config
