#include "shardwright/analysis/diff.h"

#include "core/compare/diff_rows.h"
#include "core/compare/loader_pairs.h"
#include "core/compare/naming_change.h"
#include "core/llama_cpp/translation.h"
#include "shardwright/base/text.h"
#include "shardwright/edit/rename.h"
#include "shardwright/keys/key.h"

#include <algorithm>
#include <map>

namespace shardwright {
namespace {

DiffStates statesOf(const Tensor* left, const Tensor* right)
{
    DiffStates states;
    if (!left || !right) {
        states.add(left ? DiffState::OnlyLeft : DiffState::OnlyRight);
        return states;
    }
    if (left->name != right->name) {
        states.add(DiffState::Renamed);
    }
    if (left->shape && right->shape && left->shape != right->shape) {
        states.add(DiffState::Shape);
    }
    if (left->dtype && right->dtype && left->dtype != right->dtype) {
        states.add(DiffState::DType);
    }
    if (states.isEmpty()) {
        states.add(DiffState::Same);
    }
    return states;
}

/// Two known namings of one model need no search.
Inference rulesOf(const Diff& diff, const Monitor& monitor)
{
    const NamingChange* change = diff.namingChange.get();
    if (!change || change->rules.empty()) {
        return inferRulesWithLoader(*diff.left, *diff.right, monitor);
    }
    const std::map<std::string, std::string> newNames(change->renames.begin(), change->renames.end());
    Inference inference{.rules = change->rules};
    for (const TensorPtr& tensor : diff.left->tensors) {
        const auto found = newNames.find(tensor->name);
        inference.names.push_back(found == newNames.end() ? tensor->name : found->second);
    }
    return inference;
}

} // namespace

std::string_view diffStateName(DiffState state)
{
    constexpr std::array<std::string_view, 7> names{"renamed", "only left", "only right", "shape",
                                                    "dtype",   "same",      "values"};
    return names[static_cast<std::size_t>(state)];
}

std::size_t Diff::count(DiffState state) const
{
    return static_cast<std::size_t>(
        std::ranges::count_if(rows, [&](const DiffRow& row) { return row.states.has(state); }));
}

std::optional<Problem> Diff::whyIncomplete() const
{
    for (const Checkpoint* side : {left.get(), right.get()}) {
        for (const Shard& shard : side->shards) {
            if (!shard.isListed) {
                return Problem{.code = ErrorCode::NoData,
                               .cause = "It is missing or damaged, so its tensors were not compared.",
                               .file = (side->folder / shard.file).string(),
                               .remedy = "Get the file again."};
            }
        }
    }
    if (uncompared.empty()) {
        return std::nullopt;
    }
    return Problem{.code = ErrorCode::NoData,
                   .cause = "The values of " + listSome(uncompared) +
                            " are absent on one side, or are not decoded, so they were not compared.",
                   .remedy = "Compare complete copies of the weights, or compare only the keys."};
}

Recipe Diff::recipe() const
{
    Recipe steps;
    for (const InferredRule& inferred : rules) {
        steps.push_back(renameStep({inferred.rule}));
    }
    return steps;
}

std::vector<KeyFacts> keyFactsOf(const Checkpoint& checkpoint)
{
    std::vector<KeyFacts> facts;
    facts.reserve(checkpoint.tensors.size());
    for (const TensorPtr& tensor : checkpoint.tensors) {
        facts.push_back(factsOfKey(tensor->name, tensor->shape));
    }
    return facts;
}

Diff diffCheckpoints(CheckpointPtr left, CheckpointPtr right, const Monitor& monitor)
{
    Diff diff{.left = std::move(left), .right = std::move(right)};
    if (CheckpointPtr translated = llama_cpp::laidOutLike(*diff.left, *diff.right)) {
        diff.right = std::move(translated);
        diff.warnings.emplace_back("One side is a GGUF file, so the right side's tensors are named and laid out as the "
                                   "left side's for this comparison.");
    }
    if (std::optional<NamingChange> change = findNamingChange(diff.left, keyFactsOf(*diff.right), monitor)) {
        diff.namingChange = std::make_shared<const NamingChange>(std::move(*change));
    }
    Inference inference = rulesOf(diff, monitor);
    diff.rules = std::move(inference.rules);

    std::vector<DiffRow> leftRows;
    leftRows.reserve(inference.names.size());
    for (std::size_t i = 0; i < inference.names.size(); ++i) {
        leftRows.push_back({.left = diff.left->tensors[i].get(), .name = std::move(inference.names[i])});
    }
    diff.rows = mergeDiffRows(std::move(leftRows), *diff.right);
    return diff;
}

std::vector<DiffRow> mergeDiffRows(std::vector<DiffRow> leftRows, const Checkpoint& right)
{
    if (!std::ranges::is_sorted(leftRows, naturalLess, &DiffRow::name)) {
        std::ranges::sort(leftRows, naturalLess, &DiffRow::name);
    }

    std::vector<DiffRow> rows;
    rows.reserve(std::max(leftRows.size(), right.tensors.size()));
    auto next = leftRows.begin();
    for (const TensorPtr& tensor : right.tensors) {
        for (; next != leftRows.end() && naturalLess(next->name, tensor->name); ++next) {
            rows.push_back(std::move(*next));
        }
        if (next != leftRows.end() && next->name == tensor->name) {
            rows.push_back(std::move(*next));
            ++next;
        } else {
            rows.push_back({.name = tensor->name});
        }
        rows.back().right = tensor.get();
    }
    std::move(next, leftRows.end(), std::back_inserter(rows));

    for (DiffRow& row : rows) {
        row.states = statesOf(row.left, row.right);
    }
    return rows;
}

std::vector<std::string_view> namesOnlyIn(const Checkpoint& checkpoint, const Checkpoint& other)
{
    std::vector<std::string_view> names;
    auto next = other.tensors.begin();
    for (const TensorPtr& tensor : checkpoint.tensors) {
        while (next != other.tensors.end() && naturalLess((*next)->name, tensor->name)) {
            ++next;
        }
        if (next == other.tensors.end() || (*next)->name != tensor->name) {
            names.emplace_back(tensor->name);
        }
    }
    return names;
}

} // namespace shardwright
