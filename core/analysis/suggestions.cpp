#include "shardwright/analysis/suggestions.h"

#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/drop.h"
#include "shardwright/edit/rename.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

std::vector<std::string_view> namesInState(const Diff& diff, DiffState state)
{
    std::vector<std::string_view> names;
    for (const DiffRow& row : diff.rows) {
        if (row.states.has(state)) {
            names.emplace_back(row.left ? row.left->name : row.name);
        }
    }
    return names;
}

std::string keysThat(std::size_t count, std::string_view singular, std::string_view plural)
{
    return fmt::format("{} {}", countOf(count, "key"), count == 1 ? singular : plural);
}

Recipe renamesOf(std::span<const InferredRule> rules)
{
    Recipe steps;
    std::ranges::transform(rules, std::back_inserter(steps),
                           [](const InferredRule& each) { return renameStep({each.rule}); });
    return steps;
}

Suggestion suggestDropping(const std::vector<std::string_view>& names)
{
    const bool areBuffers = std::ranges::all_of(
        names, [](std::string_view name) { return vocabulary::isListed("computed_buffers", lastSegment(name)); });
    const std::vector<std::string> patterns = foldKeys(names);
    return {.kind = Suggestion::Kind::Leftover,
            .title = keysThat(names.size(), "has no counterpart", "have no counterpart"),
            .reason =
                areBuffers
                    ? "These buffers are recomputed on load. No rename is needed."
                    : "The right side has no place for them. A strict loader refuses them, and others ignore them.",
            .evidence = patterns,
            .steps = {dropStep(patterns)},
            .state = DiffState::OnlyLeft};
}

Suggestion remarkOnMissing(const Diff& diff, const std::vector<std::string_view>& names)
{
    const Config* config = diff.left->config();
    const bool isTiedHead =
        std::ranges::all_of(names, isOutputHead) && config && tiesEmbeddings(*config).value_or(false);
    return {.title = keysThat(names.size(), "is missing on the left", "are missing on the left"),
            .reason = isTiedHead
                          ? "The left config ties the output head to the embedding, so loaders do not need it stored."
                          : "No rename supplies them. A loader that needs them fails, or fills them at random.",
            .evidence = foldKeys(names),
            .state = DiffState::OnlyRight};
}

} // namespace

std::vector<Suggestion> suggestRules(std::span<const InferredRule> rules)
{
    std::vector<Suggestion> suggestions;
    Recipe soFar;
    for (const InferredRule& inferred : rules) {
        soFar.push_back(renameStep({inferred.rule}));
        suggestions.push_back(
            {.kind = Suggestion::Kind::Fix,
             .title = inferred.title,
             .reason = inferred.reason + (inferred.needsEarlierRules ? " It builds on the fixes before it." : ""),
             .evidence = {inferred.rule.from + "  →  " + inferred.rule.to},
             .confidence = inferred.confidence,
             .steps = inferred.needsEarlierRules ? soFar : Recipe{soFar.back()},
             .state = DiffState::Renamed});
    }
    return suggestions;
}

Suggestion suggestPairing(const Diff& diff, const DiffRow& left, const DiffRow& right, const Monitor& monitor)
{
    const bool needsRules = left.left->name != left.name;
    const CheckpointPtr renamed =
        needsRules ? applyRecipe(renamesOf(diff.rules), diff.left, monitor).checkpoint : diff.left;
    Suggestion pairing{.kind = Suggestion::Kind::Fix,
                       .title = "Pair two keys",
                       .steps = needsRules ? renamesOf(diff.rules) : Recipe()};
    std::size_t paired = 0;
    for (const InferredRule& inferred :
         generalisePair(keyFactsOf(*renamed), keyFactsOf(*diff.right), left.name, right.name, monitor)) {
        pairing.steps.push_back(renameStep({inferred.rule}));
        pairing.evidence.push_back(inferred.rule.from + "  →  " + inferred.rule.to);
        paired = std::max(paired, inferred.paired);
    }
    pairing.reason = fmt::format("This gives {} a counterpart.", countOf(paired, "key"));
    if (left.left->shape && right.right->shape && left.left->shape != right.right->shape) {
        pairing.reason += " The shapes of the two differ, so a loader will still refuse it.";
    }
    return pairing;
}

std::vector<Suggestion> suggestFor(const Diff& diff)
{
    std::vector<Suggestion> suggestions = suggestRules(diff.rules);
    const auto onlyLeft = namesInState(diff, DiffState::OnlyLeft);
    if (!onlyLeft.empty() && onlyLeft.size() == diff.left->tensors.size()) {
        return {{.title = "The two have no key in common",
                 .reason = "No rename pairs them without a contradiction or a guess. They may be different models."}};
    }
    if (!onlyLeft.empty()) {
        suggestions.push_back(suggestDropping(onlyLeft));
    }
    if (const auto names = namesInState(diff, DiffState::OnlyRight); !names.empty()) {
        suggestions.push_back(remarkOnMissing(diff, names));
    }
    if (const auto names = namesInState(diff, DiffState::Shape); !names.empty()) {
        suggestions.push_back({.title = keysThat(names.size(), "has another shape", "have another shape"),
                               .reason = "No rename helps. Check that the config, such as the vocabulary size, is the "
                                         "one that the left side was trained with.",
                               .evidence = foldKeys(names),
                               .state = DiffState::Shape});
    }
    return suggestions;
}

} // namespace shardwright
