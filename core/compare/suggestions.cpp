#include "shardwright/analysis/suggestions.h"

#include "core/compare/adapter_remark.h"
#include "core/compare/diff_rows.h"
#include "core/compare/edit_search.h"
#include "core/compare/loader_regroupings.h"
#include "core/compare/naming_change.h"
#include "core/model/key_roles.h"
#include "core/model/tied_weights.h"
#include "core/model/token_rows.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/drop.h"
#include "shardwright/edit/graft.h"
#include "shardwright/edit/rename.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/pattern.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace shardwright {
namespace {

/// Keys that an edit has dealt with, by their names after the rules.
using SettledKeys = std::unordered_set<std::string>;

/// The stored names of the rows in this state that are not settled.
std::vector<std::string_view> namesInState(const Diff& diff, DiffState state, const SettledKeys& settled)
{
    std::vector<std::string_view> names;
    for (const DiffRow& row : diff.rows) {
        if (row.states.has(state) && !settled.contains(row.name)) {
            names.emplace_back(row.left ? row.left->name : row.name);
        }
    }
    return names;
}

/// As in "1 key has another shape" and "2 keys have another shape".
std::string keysThat(std::size_t count, std::string_view singular, std::string_view plural)
{
    return fmt::format("{} {}", countOf(count, "key"), count == 1 ? singular : plural);
}

std::string renameEvidence(std::string_view from, std::string_view to)
{
    return fmt::format("{}  →  {}", from, to);
}

/// Keys are renamed one by one here, since no rule says why they belong together.
Suggestion suggestPairingByContent(const Diff& diff, Recipe steps)
{
    std::vector<RenameRule> rules;
    Suggestion pairing{.kind = Suggestion::Kind::Fix,
                       .title = fmt::format("Pair {} by content", countOf(diff.contentPairs.size(), "key")),
                       .reason = "Their names give no rule, but each has the same bytes as a tensor on the right.",
                       .confidence = Confidence::Sure,
                       .state = DiffState::Renamed};
    for (const auto& [from, to] : diff.contentPairs) {
        rules.push_back({Pattern::escape(from), Pattern::escape(to)});
        pairing.evidence.push_back(renameEvidence(from, to));
    }
    steps.push_back(renameStep(std::move(rules)));
    pairing.steps = std::move(steps);
    return pairing;
}

Shortfall shortfallOf(const Diff& diff, const Recipe& renames, const Monitor& monitor)
{
    Shortfall shortfall;
    for (const DiffRow& row : diff.rows) {
        if (!row.right) {
            shortfall.extra.emplace_back(row.name);
        } else if (!row.left) {
            shortfall.missing.push_back(factsOfKey(row.name, row.right->shape));
        } else if (row.states.has(DiffState::Shape)) {
            shortfall.misshapen.push_back(factsOfKey(row.name, row.right->shape));
        }
    }

    shortfall.checkpoint = diff.left;
    if (shortfall.isOpen()) {
        shortfall.checkpoint = applyRecipe(renames, diff.left, monitor).checkpoint;
        addLoaderRegroupings(shortfall, diff, monitor);
    }
    return shortfall;
}

/// The edits that would close what the renames leave open. Their steps start with those renames.
std::vector<FoundEdit> editsAfterRenames(const Diff& diff, const Recipe& renames, const Monitor& monitor)
{
    const Shortfall shortfall = shortfallOf(diff, renames, monitor);
    if (!shortfall.isOpen()) {
        return {};
    }

    std::vector<FoundEdit> edits = findEdits(shortfall, monitor);
    if (auto gap = findSchemeGap(*shortfall.checkpoint, *diff.right)) {
        edits.push_back(std::move(*gap));
    }
    for (FoundEdit& edit : edits) {
        if (Recipe& steps = edit.suggestion.steps; !steps.empty()) {
            steps.insert(steps.begin(), renames.begin(), renames.end());
        }
    }
    return edits;
}

Suggestion remarkOnValues(const Diff& diff)
{
    std::vector<std::string_view> names;
    const ValuePair* worst = nullptr;
    for (const ValuePair& pair : diff.values) {
        if (pair.difference.isNone()) {
            continue;
        }
        names.emplace_back(pair.name);
        const bool isNoWorse = worst && worst->difference.relativeL2 >= pair.difference.relativeL2;
        if (!isNoWorse) {
            worst = &pair;
        }
    }

    Suggestion remark{.title = fmt::format("The values of {} of {} differ", groupDigits(names.size()),
                                           countOf(diff.values.size(), "tensor")),
                      .evidence = foldKeys(names),
                      .state = DiffState::Values};
    if (!worst) {
        return remark;
    }
    if (std::isinf(worst->difference.maxAbs)) {
        remark.reason = fmt::format("Most of all {}, which has NaN or infinite values on one side.", worst->name);
    } else if (std::isinf(worst->difference.relativeL2)) {
        remark.reason = fmt::format("Most of all {}, which is all zeros on the left.", worst->name);
    } else {
        remark.reason =
            fmt::format("Most of all {}, by {} of its norm.", worst->name, formatPercent(worst->difference.relativeL2));
    }
    return remark;
}

Suggestion suggestDropping(const std::vector<std::string_view>& names)
{
    const auto isBuffer = [](std::string_view name) {
        return vocabulary::isListed("computed_buffers", lastSegment(name));
    };
    const char* reason = "The right side has no place for them. A strict loader refuses them, and others ignore them.";
    if (std::ranges::all_of(names, isBuffer)) {
        reason = "These buffers are recomputed on load. No rename is needed.";
    }

    const std::vector<std::string> patterns = foldKeys(names);
    return {.kind = Suggestion::Kind::Leftover,
            .title = keysThat(names.size(), "has no counterpart", "have no counterpart"),
            .reason = reason,
            .evidence = patterns,
            .steps = {dropStep(patterns)},
            .state = DiffState::OnlyLeft};
}

/// Whether the left side stores this tensor only as a second name for one that the right side has.
bool isStoredCopy(const Diff& diff, std::string_view name, const std::string& embeddingModule)
{
    const Checkpoint& left = *diff.left;
    if (const Tie* tie = left.tieOf(name)) {
        const auto pairsPartner = [&](const DiffRow& row) {
            return row.left && row.right && std::ranges::count(*tie, row.left->name) > 0;
        };
        return std::ranges::any_of(diff.rows, pairsPartner);
    }

    const Tensor* embedding = left.find(roles::weightOf(embeddingModule));
    const Checkpoint& withConfig = left.config() ? left : *diff.right;
    if (!embedding || embedding->shape != left.find(name)->shape || !tied::isHeadDeclared(withConfig)) {
        return false;
    }
    return isOutputHead(name) || std::ranges::count(tied::otherModulesOf(left, embeddingModule), parentKey(name)) > 0;
}

/// Takes the heads and the copies that ties explain out of the names that only the left side has, and remarks on them.
void remarkOnTies(const Diff& diff, std::vector<std::string_view>& names, std::vector<Suggestion>& suggestions)
{
    const auto mayBeTied = [&](std::string_view name) { return token_rows::isMatrix(name) || diff.left->tieOf(name); };
    if (std::ranges::none_of(names, mayBeTied)) {
        return;
    }

    const std::string embedding = tied::findEmbeddingAndHead(*diff.left).embedding;
    std::vector<std::string_view> copies;
    std::vector<std::string_view> ownHeads;
    std::vector<std::string_view> others;
    for (const std::string_view name : names) {
        if (mayBeTied(name) && isStoredCopy(diff, name, embedding)) {
            copies.push_back(name);
        } else if (isOutputHead(name) && tied::isHeadDeclared(*diff.right)) {
            ownHeads.push_back(name);
        } else {
            others.push_back(name);
        }
    }
    names = std::move(others);

    if (!copies.empty()) {
        suggestions.push_back(
            {.title = keysThat(copies.size(), "is a stored copy of a tied weight", "are stored copies of tied weights"),
             .reason = "The right side stores a tied weight once, and the left under each of its names. Loaders that "
                       "tie the weights take both forms, so nothing needs to change.",
             .evidence = foldKeys(copies),
             .state = DiffState::OnlyLeft});
    }
    if (!ownHeads.empty()) {
        suggestions.push_back(
            {.title = "The left side has an output head of its own",
             .reason = "The right side ties its head to the embedding, and the left does not. Keep the head, and load "
                       "it with tie_word_embeddings set to false.",
             .evidence = foldKeys(ownHeads),
             .state = DiffState::OnlyLeft});
    }
}

/// A graft opens the checkpoint anew, so the tensors must be stored there just as they are now.
bool canGraftFrom(const Checkpoint& checkpoint, std::span<const std::string_view> names)
{
    const auto isAsStored = [&](std::string_view name) {
        const Tensor* tensor = checkpoint.find(name);
        return tensor->data && !tensor->original;
    };
    return !checkpoint.origin.empty() && std::ranges::all_of(names, isAsStored);
}

Suggestion remarkOnMissing(const Diff& diff, const std::vector<std::string_view>& names, const Recipe& renames)
{
    Suggestion remark{
        .title = keysThat(names.size(), "is missing on the left", "are missing on the left"),
        .reason = "No edit of the left side supplies them. A loader that needs them fails, or fills them at random.",
        .evidence = foldKeys(names),
        .state = DiffState::OnlyRight};
    if (std::ranges::all_of(names, isOutputHead) && tied::isHeadDeclared(*diff.left)) {
        remark.reason = "The left config ties the output head to the embedding, so loaders do not need it stored.";
    }

    if (canGraftFrom(*diff.right, names)) {
        remark.kind = Suggestion::Kind::Leftover;
        remark.action = "Copy them from the right…";
        remark.steps = renames;
        remark.steps.push_back(graftStep(diff.right->origin, remark.evidence));
    }
    return remark;
}

Suggestion remarkOnShapes(const std::vector<std::string_view>& names)
{
    return {.title = keysThat(names.size(), "has another shape", "have another shape"),
            .reason = "No rename helps. Check that the config, such as the vocabulary size, is the "
                      "one that the left side was trained with.",
            .evidence = foldKeys(names),
            .state = DiffState::Shape};
}

/// The change, and then what its result still needs.
std::vector<Suggestion> suggestNamingChange(const NamingChange& change, const Diff& diff, const Monitor& monitor)
{
    std::vector<Suggestion> suggestions{change.fix};
    if (!change.note.empty()) {
        suggestions.front().reason += " " + change.note;
    }
    if (diff.count(DiffState::Values) > 0) {
        suggestions.push_back(remarkOnValues(diff));
    }
    for (Suggestion& later : suggestFor(diffCheckpoints(change.result, diff.right, monitor), monitor)) {
        if (!later.steps.empty()) {
            later.steps.insert(later.steps.begin(), change.fix.steps.begin(), change.fix.steps.end());
        }
        suggestions.push_back(std::move(later));
    }
    return suggestions;
}

} // namespace

std::vector<Suggestion> suggestRules(std::span<const InferredRule> rules)
{
    std::vector<Suggestion> suggestions;
    Recipe soFar;
    for (const InferredRule& inferred : rules) {
        soFar.push_back(renameStep({inferred.rule}));
        Suggestion fix{.kind = Suggestion::Kind::Fix,
                       .title = inferred.title,
                       .reason = inferred.reason,
                       .evidence = {renameEvidence(inferred.rule.from, inferred.rule.to)},
                       .confidence = inferred.confidence,
                       .steps = {soFar.back()},
                       .state = DiffState::Renamed};
        if (inferred.needsEarlierRules) {
            fix.reason += " It builds on the fixes before it.";
            fix.steps = soFar;
        }
        suggestions.push_back(std::move(fix));
    }
    return suggestions;
}

Suggestion suggestPairing(const Diff& diff, const DiffRow& left, const DiffRow& right, const Monitor& monitor)
{
    Suggestion pairing{.kind = Suggestion::Kind::Fix, .title = "Pair two keys"};
    CheckpointPtr renamed = diff.left;
    const bool needsRules = left.left->name != left.name;
    if (needsRules) {
        pairing.steps = diff.recipe();
        renamed = applyRecipe(pairing.steps, diff.left, monitor).checkpoint;
    }

    const std::vector<InferredRule> rules =
        generalisePair(keyFactsOf(*renamed), keyFactsOf(*diff.right), left.name, right.name, monitor);
    std::size_t paired = 0;
    for (const InferredRule& inferred : rules) {
        pairing.steps.push_back(renameStep({inferred.rule}));
        pairing.evidence.push_back(renameEvidence(inferred.rule.from, inferred.rule.to));
        paired = std::max(paired, inferred.paired);
    }

    pairing.reason = fmt::format("This gives {} a counterpart.", countOf(paired, "key"));
    if (left.left->shape && right.right->shape && left.left->shape != right.right->shape) {
        pairing.reason += " The shapes of the two differ, so a loader will still refuse it.";
    }
    return pairing;
}

Recipe fixesIn(std::span<const Suggestion> suggestions)
{
    Recipe steps;
    for (const Suggestion& suggestion : suggestions) {
        if (suggestion.kind != Suggestion::Kind::Fix) {
            continue;
        }
        for (const StepPtr& step : suggestion.steps) {
            if (std::ranges::count(steps, step) == 0) {
                steps.push_back(step);
            }
        }
    }
    return steps;
}

std::vector<Suggestion> suggestFor(const Diff& diff, const Monitor& monitor)
{
    if (std::optional<Suggestion> ofAdapter = remarkOnAdapter(diff, monitor)) {
        return {std::move(*ofAdapter)};
    }
    if (diff.namingChange) {
        return suggestNamingChange(*diff.namingChange, diff, monitor);
    }
    std::vector<Suggestion> suggestions = suggestRules(diff.rules);
    if (!diff.contentPairs.empty()) {
        suggestions.push_back(suggestPairingByContent(diff, fixesIn(suggestions)));
    }
    const Recipe renames = fixesIn(suggestions);

    SettledKeys settled;
    for (FoundEdit& edit : editsAfterRenames(diff, renames, monitor)) {
        settled.insert(edit.used.begin(), edit.used.end());
        settled.insert(edit.made.begin(), edit.made.end());
        suggestions.push_back(std::move(edit.suggestion));
    }
    if (diff.count(DiffState::Values) > 0) {
        suggestions.push_back(remarkOnValues(diff));
    }

    if (auto names = namesInState(diff, DiffState::OnlyLeft, settled); !names.empty()) {
        if (names.size() == diff.left->tensors.size() && diff.values.empty()) {
            return {
                {.title = "The two have no key in common",
                 .reason = "No rename pairs them without a contradiction or a guess. They may be different models."}};
        }
        remarkOnTies(diff, names, suggestions);
        if (!names.empty()) {
            suggestions.push_back(suggestDropping(names));
        }
    }
    if (const auto names = namesInState(diff, DiffState::OnlyRight, settled); !names.empty()) {
        suggestions.push_back(remarkOnMissing(diff, names, renames));
    }
    if (const auto names = namesInState(diff, DiffState::Shape, settled); !names.empty()) {
        suggestions.push_back(remarkOnShapes(names));
    }
    return suggestions;
}

} // namespace shardwright
