#include "core/explain/first_refusal.h"

#include "core/explain/causes.h"
#include "core/explain/log_messages.h"
#include "core/fit/judgement.h"
#include "core/formats/folder_listing.h"
#include "core/llama_cpp/meta_layout.h"
#include "core/model/key_roles.h"
#include "core/model/older_names.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/edit/rename.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/open/open.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::logs {
namespace {

Suggestion suggestRenaming(std::string title, std::string reason, const std::vector<RenameRule>& rules)
{
    Suggestion fix{.kind = Suggestion::Kind::Fix,
                   .title = std::move(title),
                   .reason = std::move(reason),
                   .confidence = Confidence::Sure,
                   .steps = {renameStep(rules)}};
    for (const RenameRule& rule : rules) {
        fix.evidence.push_back(rule.from + "  →  " + rule.to);
    }
    return fix;
}

/// The refused key is an entry beside the dictionary that holds the weights.
std::optional<Cause> findEntryBesideWeights(const std::string& refused, const Checkpoint& checkpoint)
{
    const bool isEntry = std::ranges::count(checkpoint.sections, refused) > 0 ||
                         std::ranges::count(checkpoint.metadata, refused, &MetadataEntry::key) > 0;
    if (!isEntry || checkpoint.sections.empty()) {
        return std::nullopt;
    }
    return Cause{.id = cause_ids::nested,
                 .message =
                     "The loader got a whole training checkpoint, and the weights lie in a dictionary inside it.",
                 .remedy = fmt::format("Load the entry that holds them. The file has tensors under {}.",
                                       listSome(checkpoint.sections))};
}

/// transformers adds the prefix of a model's body by itself, and most other loaders do not.
std::optional<Cause> findBodyWithoutPrefix(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const KnownClassPtr known = identify(checkpoint).known;
    if (!known || known->bodyPrefix().empty() || !checkpoint.under(known->bodyPrefix()).empty()) {
        return std::nullopt;
    }
    const std::string prefix = known->bodyPrefix() + ".";
    const auto isInBody = [&](const TensorPtr& tensor) {
        return known->parameter(prefix + tensor->name) || known->parameter(tensor->name);
    };
    const auto wantsPrefix = [&](const Slot& slot) { return slot.name.starts_with(prefix); };
    const bool buildsHead = std::ranges::any_of(known->slots(), wantsPrefix) || log.loader.rewritesNames;
    if (!buildsHead || !std::ranges::all_of(checkpoint.tensors, isInBody)) {
        return std::nullopt;
    }
    Cause cause{.id = cause_ids::renamed,
                .message = fmt::format("The checkpoint is a model's body alone, and {} wants its names under {}",
                                       log.loader.name, prefix),
                .remedy = "Add the prefix. If it is an embedding model, you can instead tell the loader that task.",
                .fixes = {suggestRenaming("Add the prefix " + prefix, "transformers reads the names with it too.",
                                          {{.from = "**", .to = prefix + "**"}})}};
    if (fitOf(checkpoint, *known).isBodyAlone) {
        cause.remedy = "If it is an embedding model, tell the loader that task, and add the prefix if it still fails. "
                       "To write text it needs its output head, which is not in the file.";
        Suggestion& fix = cause.fixes.front();
        fix.kind = Suggestion::Kind::Leftover;
        fix.confidence = Confidence::Possible;
        fix.reason = "A loader may then make up the head without a word, so this is only for embeddings.";
    }
    return cause;
}

/// The loader printed a stored name with the file's own first segment before it once more.
std::optional<Cause> findDoubledPrefix(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const std::string& refused = log.unexpected.keys.front();
    const std::string prefix = refused.substr(0, refused.find('.') + 1);
    const std::string stored = refused.substr(prefix.size());
    if (prefix.empty() || !stored.starts_with(prefix) || !checkpoint.find(stored) || checkpoint.find(refused)) {
        return std::nullopt;
    }
    return Cause{.id = cause_ids::renamed,
                 .message = fmt::format("{} puts {} before every name, and the file's names have that already.",
                                        log.loader.name, prefix),
                 .remedy = "Update the loader, or give it a copy without the prefix.",
                 .fixes = {suggestRemovingPrefix(prefix, "This loader adds it again.")}};
}

std::optional<Cause> findUnwrappedTower(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const std::optional<RenameRule> rule = older_names::ruleForVisionTower(checkpoint);
    if (!rule || !contains(log.unexpected.keys.front(), "vision_tower.")) {
        return std::nullopt;
    }
    return Cause{.id = cause_ids::renamed,
                 .message = fmt::format("transformers 5 saves the vision tower without the segment vision_model, and "
                                        "this version of {} wants it.",
                                        log.loader.name),
                 .remedy = "Update the loader, or save a copy with the older names.",
                 .fixes = {suggestRenaming("Give the tower its older names", "No tensor changes.", {*rule})}};
}

std::optional<Cause> findMetasNames(const LoaderLog& log, const Checkpoint& checkpoint)
{
    if (!llama_cpp::hasMetaLayout(checkpoint) || !log.loader.rewritesNames) {
        return std::nullopt;
    }
    Cause cause;
    settleAsMetaLayout(cause);
    return cause;
}

/// transformers passes over such a tower, and a serving loader does not.
std::optional<Cause> findTowerWithoutConfig(const LoaderLog& log, const Checkpoint& checkpoint)
{
    if (!isServingLoader(log.loader)) {
        return std::nullopt;
    }
    const std::vector<std::string> spare = spareTensorsOf(checkpoint);
    const auto isRefused = [&](const std::string& name) { return name.starts_with(log.unexpected.keys.front()); };
    if (std::ranges::none_of(spare, isRefused) || std::ranges::none_of(spare, roles::isVisionOrAudio)) {
        return std::nullopt;
    }
    Suggestion fix = suggestDroppingStored(spare, "tensor", "The copy can then read only text.");
    fix.confidence = Confidence::Possible;
    return Cause{.id = cause_ids::configMismatch,
                 .message = "The config describes a language model alone, and the weights have a vision or audio tower "
                            "too.",
                 .remedy = "Use the config of the whole model. If you need only text, drop the other parts.",
                 .fixes = {std::move(fix)}};
}

std::optional<Cause> findMovedParts(const LoaderLog& log, const Checkpoint& checkpoint)
{
    if (!log.loader.rewritesNames || !older_names::hasMovedParts(checkpoint)) {
        return std::nullopt;
    }
    std::optional<Suggestion> fix = suggestOlderNames(checkpoint);
    if (!fix) {
        return std::nullopt;
    }
    return Cause{.id = cause_ids::renamed,
                 .message = fmt::format("transformers 4.52 moved the parts of its vision models, and this version of "
                                        "{} wants them where they were.",
                                        log.loader.name),
                 .remedy = "Update the loader, or save a copy with the older names.",
                 .fixes = {std::move(*fix)}};
}

/// Whether it has a tensor of this name, or some under it.
bool holdsKey(const Checkpoint& checkpoint, const std::string& key)
{
    return checkpoint.find(key) || !checkpoint.under(key).empty();
}

bool fileHoldsKey(const Path& file, const std::string& key)
{
    try {
        return holdsKey(*openCheckpoint(file), key);
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return false;
    }
}

/// Without an index, a serving loader reads every file of the folder that has the weights' extension.
std::optional<Cause> findKeyInOtherFile(const LoaderLog& log, const Checkpoint& checkpoint)
{
    const std::string& refused = log.unexpected.keys.front();
    const bool isFolderGiven = !checkpoint.folder.empty() && checkpoint.origin == checkpoint.folder;
    if (!isServingLoader(log.loader) || holdsKey(checkpoint, refused) || !isFolderGiven) {
        return std::nullopt;
    }
    for (const std::string& file : listFolder(checkpoint.folder).files) {
        const bool isOwnFile = std::ranges::count(checkpoint.shards, file, &Shard::file) > 0;
        if (isOwnFile || !file.ends_with(".safetensors") || !fileHoldsKey(checkpoint.folder / file, refused)) {
            continue;
        }
        return Cause{.id = cause_ids::script,
                     .message = fmt::format("{} also read {}, which lies in the model's folder and is no part of it.",
                                            log.loader.name, file),
                     .remedy = "Move that file out of the folder."};
    }
    return std::nullopt;
}

} // namespace

void settleAsMetaLayout(Cause& cause)
{
    cause.id = cause_ids::wrongFormat;
    cause.message = "The weights have the layout of Meta's or Mistral's own code, and the loader wants transformers'.";
    cause.remedy = "Convert them here, which needs their params.json, or download the model's version for "
                   "transformers. Renaming is not enough, since the rows of q and k have another order.";
    cause.furtherStep = "to-transformers";
}

Suggestion suggestRemovingPrefix(const std::string& prefix, std::string reason)
{
    return suggestRenaming("Remove the prefix " + prefix, std::move(reason),
                           {{.from = Pattern::escape(prefix) + "**", .to = "**"}});
}

std::optional<Suggestion> suggestOlderNames(const Checkpoint& checkpoint)
{
    const std::vector<RenameRule> rules = older_names::rulesFor(checkpoint);
    if (rules.empty()) {
        return std::nullopt;
    }
    return suggestRenaming("Give the parts their older names", "Newer versions of transformers read those too.", rules);
}

std::optional<Cause> causeBehindOtherArchitecture(const LoaderLog& log, const Checkpoint& checkpoint)
{
    if (log.unexpected.keys.empty() || log.unexpected.extent == LoggedKeys::Extent::Whole || !log.mismatches.empty()) {
        return std::nullopt;
    }
    std::optional<Cause> cause = findEntryBesideWeights(log.unexpected.keys.front(), checkpoint);
    for (const auto find : {findKeyInOtherFile, findBodyWithoutPrefix, findDoubledPrefix, findUnwrappedTower,
                            findMovedParts, findMetasNames, findTowerWithoutConfig}) {
        if (!cause) {
            cause = find(log, checkpoint);
        }
    }
    if (cause) {
        addEvidence(*cause, "unexpected", log.unexpected.keys);
    }
    return cause;
}

} // namespace shardwright::logs
