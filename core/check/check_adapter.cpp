#include "core/check/checks.h"
#include "core/model/adapter_keys.h"
#include "core/model/peft.h"
#include "shardwright/base/text.h"
#include "shardwright/edit/rename.h"

namespace shardwright::checks {
namespace {

Finding wrapperFinding(const Checkpoint& checkpoint, std::vector<std::string> names, std::string message,
                       std::string remedy)
{
    return {.id = "wrapper-prefix",
            .severity = Severity::Warning,
            .message = std::move(message),
            .remedy = std::move(remedy),
            .file = checkpoint.entryFile,
            .tensors = std::move(names)};
}

/// Finds a whole model that was saved with PEFT's wrappers still around its modules.
void checkWrappedModel(const Checkpoint& checkpoint, Diagnoses& found)
{
    if (!checkpoint.config()) {
        return;
    }
    std::vector<std::string> names = namesLike(checkpoint, adapter_keys::isInBaseLayer);
    if (names.empty()) {
        return;
    }
    found.push_back(
        {wrapperFinding(checkpoint, std::move(names),
                        "The whole model was saved while PEFT wrapped it, so its keys have base_layer in them. "
                        "transformers does not find those weights, and leaves them at random.",
                        "Load it into the same PEFT model, call merge_and_unload, and save that. Renaming alone would "
                        "lose what the adapter learned. If merge_adapter ran before this save, call unload instead.")});
}

void checkAdapterNameInKeys(const Checkpoint& checkpoint, Diagnoses& found)
{
    std::vector<std::string> names = namesLike(checkpoint, adapter_keys::isLoraWithDefaultName);
    if (names.empty()) {
        return;
    }
    Finding finding =
        wrapperFinding(checkpoint, std::move(names),
                       "The keys have the adapter's name, default, which PEFT adds by itself on loading. It "
                       "then finds none of them, and the adapter stays untrained.",
                       "Remove .default from the names.");
    Recipe fix;
    if (hasNameLike(checkpoint, adapter_keys::isInSavedModule)) {
        fix.push_back(renameStep({adapter_keys::ruleToUnwrapSavedModules()}));
    }
    const bool isSure = fix.empty();
    fix.push_back(renameStep({adapter_keys::ruleToRemoveDefaultName()}));
    found.push_back({std::move(finding), "Rename…", std::move(fix), /*isFixLossless=*/isSure});
}

void checkPeftPrefix(const Checkpoint& checkpoint, Diagnoses& found)
{
    if (checkpoint.tensors.empty() || hasNameLike(checkpoint, adapter_keys::mentionsBaseModel)) {
        return;
    }
    Finding finding =
        wrapperFinding(checkpoint, namesOf(checkpoint.tensors),
                       "The keys lack the prefix base_model.model., so PeftModel finds none of them, and the "
                       "adapter stays untrained.",
                       "Add the prefix, unless another loader is to read it.");
    const RenameRule addPrefix{.from = "**", .to = std::string(peft::rootPrefix) + "**"};
    found.push_back({std::move(finding), "Rename…", {renameStep({addPrefix})}});
}

void checkDoubledPrefix(const Checkpoint& checkpoint, Diagnoses& found)
{
    std::vector<std::string> names = namesLike(checkpoint, peft::hasDoubledPrefix);
    if (names.empty() || names.size() < checkpoint.tensors.size()) {
        return;
    }
    Finding finding =
        wrapperFinding(checkpoint, std::move(names),
                       "The keys have PEFT's prefix twice, as when training wraps a model in "
                       "PEFT twice. On a plain base model, PeftModel finds none of them.",
                       "Remove one of the two, unless you load into a model that is wrapped the same way.");
    const RenameRule removePrefix{.from = std::string(peft::rootPrefix) + "**", .to = "**"};
    found.push_back({std::move(finding), "Rename…", {renameStep({removePrefix})}, /*isFixLossless=*/true});
}

/// For each tensor that ends in `ending`, adds the name of its other half if that is not stored.
void addAbsentHalves(const Checkpoint& checkpoint, std::string_view ending, std::string_view otherEnding,
                     std::vector<std::string>& absent)
{
    for (const TensorPtr& tensor : checkpoint.tensors) {
        const std::string& name = tensor->name;
        if (!name.ends_with(ending)) {
            continue;
        }
        std::string otherHalf = name.substr(0, name.size() - ending.size());
        otherHalf += otherEnding;
        if (!checkpoint.find(otherHalf)) {
            absent.push_back(std::move(otherHalf));
        }
    }
}

} // namespace

void peftNames(const Checkpoint& checkpoint, Diagnoses& found)
{
    const Config* config = checkpoint.config(peft::configFile);
    const bool isRunOfAdapter = checkpoint.extras->ranks && config;
    if (!isRunOfAdapter && !checkpoint.entryFile.starts_with(adapter_keys::fileStem)) {
        checkWrappedModel(checkpoint, found);
        return;
    }
    if (config && adapter_keys::declaresLora(*config)) {
        checkAdapterNameInKeys(checkpoint, found);
        checkPeftPrefix(checkpoint, found);
        checkDoubledPrefix(checkpoint, found);
    }
}

void loraPairs(const Checkpoint& checkpoint, Diagnoses& found)
{
    if (checkpoint.shards.size() > 1) {
        return;
    }
    std::vector<std::string> absent;
    addAbsentHalves(checkpoint, adapter_keys::downEnding, adapter_keys::upEnding, absent);
    addAbsentHalves(checkpoint, adapter_keys::upEnding, adapter_keys::downEnding, absent);
    if (absent.empty()) {
        return;
    }
    found.push_back({{.id = "missing-tensor",
                      .severity = Severity::Warning,
                      .message = "Half of a LoRA pair is absent: " + listSome(absent) +
                                 ". PEFT leaves it as it starts out, so those modules are not what was trained.",
                      .remedy = "Save the adapter again, whole.",
                      .file = checkpoint.entryFile,
                      .tensors = absent}});
}

} // namespace shardwright::checks
