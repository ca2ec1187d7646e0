#include "shardwright/analysis/explain.h"

#include "core/explain/causes.h"
#include "core/explain/explain_keys.h"
#include "core/explain/gguf_remedies.h"
#include "core/explain/trials.h"
#include "core/explain/weighing.h"
#include "core/model/file_kind.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/rename.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

namespace cause_ids = logs::cause_ids;

/// Lists the rules and the pairs of a renaming that did not come from the log's keys.
void adoptRenames(Explanation& answer, Cause& cause, const CheckpointPtr& checkpoint, const Monitor& monitor)
{
    const Suggestion& fix = cause.fixes.front();
    for (const KeyChange& change : previewRecipe(fix.steps, checkpoint, monitor)) {
        if (change.newName) {
            answer.renames.emplace_back(change.tensor->name, *change.newName);
        }
    }
    for (const StepPtr& step : fix.steps) {
        for (RenameRule& rule : renameRulesOf(*step)) {
            answer.rules.push_back({.rule = std::move(rule),
                                    .title = fix.title,
                                    .reason = fix.reason,
                                    .confidence = fix.confidence.value_or(Confidence::Sure)});
        }
    }
    logs::addPairs(cause, answer.renames);
}

/// Two causes may mend the same tensors, each in its own way. The earlier one's fixes stay.
void dropFixesAtOdds(std::vector<Cause>& causes, const Checkpoint& checkpoint, const Monitor& monitor)
{
    Explanation soFar;
    for (Cause& cause : causes) {
        const Recipe earlier = soFar.recipe();
        soFar.causes.push_back(cause);
        const Recipe together = soFar.recipe();
        if (earlier.empty() || together.size() == earlier.size() || logs::canBeApplied(together, checkpoint, monitor)) {
            continue;
        }
        if (logs::canBeApplied(earlier, checkpoint, monitor)) {
            cause.fixes.clear();
            soFar.causes.pop_back();
        }
    }
}

void holdAgainstCheckpoint(Explanation& answer, const Checkpoint& checkpoint, const Monitor& monitor)
{
    if (!checkpoint.tensors.empty()) {
        const FileKind kind = fileKindOf(checkpoint);
        const auto saysDataIsLost = [](const Cause& cause) {
            return cause.id == cause_ids::damagedFile || cause.id == cause_ids::emptyShards;
        };
        // "A whole model" tells it from a part of one, and would read here as if nothing were missing.
        if (kind.group != FileKind::Group::Whole || std::ranges::none_of(answer.causes, saysDataIsLost)) {
            answer.file = trimmed(fmt::format("{} is {}. {}", checkpoint.name, kind.what, kind.where));
        }
    }
    dropFixesAtOdds(answer.causes, checkpoint, monitor);
    // The fixes for keys have been tried already, or are for keys that a partial checkpoint lacks.
    if (answer.causes.empty() || !answer.rules.empty()) {
        return;
    }

    // A fix from a table need not suit this checkpoint, and one that cannot be applied is no offer.
    Cause& first = answer.causes.front();
    std::erase_if(first.fixes,
                  [&](const Suggestion& fix) { return !logs::canBeApplied(fix.steps, checkpoint, monitor); });
    if (first.id == cause_ids::renamed && !first.fixes.empty()) {
        adoptRenames(answer, first, std::make_shared<const Checkpoint>(checkpoint), monitor);
    }
}

} // namespace

Recipe Explanation::recipe() const
{
    Recipe steps;
    for (const Cause& cause : causes) {
        // Resizing makes up rows, so the user has to choose it.
        const bool mayResize = cause.id == cause_ids::resized || cause.id == cause_ids::tokenizerMismatch;
        for (const Suggestion& fix : cause.fixes) {
            if (fix.kind == Suggestion::Kind::Leftover && (mayResize || fix.confidence == Confidence::Possible)) {
                continue;
            }
            for (const StepPtr& step : fix.steps) {
                if (std::ranges::count(steps, step) == 0) {
                    steps.push_back(step);
                }
            }
        }
    }
    return steps;
}

Explanation explain(LoaderLog log, const Checkpoint* checkpoint, const Monitor& monitor)
{
    // A file that is too damaged to list has no keys to hold against the log's.
    const bool hasLoggedNames =
        checkpoint && !checkpoint->tensors.empty() && !logs::isAboutConvertedCopy(log, *checkpoint);
    const Checkpoint* listed = hasLoggedNames ? checkpoint : nullptr;
    Explanation answer = logs::weighEvidence(logs::explainKeys(std::move(log), listed, monitor), checkpoint, monitor);
    if (checkpoint) {
        holdAgainstCheckpoint(answer, *checkpoint, monitor);
    }
    return answer;
}

std::string describeLog(const LoaderLog& log)
{
    std::vector<std::string> counts;
    const auto add = [&](std::size_t count, std::string_view noun) {
        if (count > 0) {
            counts.push_back(countOf(count, noun));
        }
    };
    add(log.missing.keys.size(), "missing key");
    add(log.unexpected.keys.size(), "unexpected key");
    add(log.mismatches.size(), "wrong shape");
    add(log.shared.size(), "shared set");
    if (counts.empty()) {
        return {};
    }
    return fmt::format("{}: {}", log.loader.name, join(counts, ", "));
}

} // namespace shardwright
