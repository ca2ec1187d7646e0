#include "core/compare/edit_search.h"

#include "core/compare/diff_rows.h"
#include "core/compare/edit_trials.h"
#include "core/compare/regroup_search.h"
#include "core/edit/squeeze.h"
#include "core/model/key_roles.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/reshape.h"
#include "shardwright/edit/ties.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_set>

namespace shardwright {
namespace {

/// The first of each set of keys that differ only in their indexes.
std::vector<KeyFacts> oneOfEachKind(std::span<const KeyFacts> keys)
{
    std::unordered_set<std::string> kinds;
    std::vector<KeyFacts> few;
    for (const KeyFacts& key : keys) {
        const bool isNewKind = kinds.insert(roles::kindOf(key.name)).second;
        if (isNewKind) {
            few.push_back(key);
        }
    }
    return few;
}

std::vector<KeyFacts> factsOfExtra(const Shortfall& shortfall)
{
    std::vector<KeyFacts> extra;
    for (const std::string_view name : shortfall.extra) {
        if (const Tensor* tensor = shortfall.checkpoint->find(name)) {
            extra.push_back(factsOfKey(tensor->name, tensor->shape));
        }
    }
    return extra;
}

void offerUntying(EditTrials& trials, std::span<const KeyFacts> missing)
{
    const auto mayBeTied = [&](const KeyFacts& key) {
        return roles::hasRowPerToken(key.name) || trials.checkpoint().tieOf(key.name);
    };
    if (std::ranges::any_of(missing, mayBeTied)) {
        trials.offer(FoundEdit::Kind::Untie, "Untie",
                     "The values are there under another name. Each name gets its own copy.",
                     [] { return Recipe{untieStep()}; });
    }
}

/// The misshapen tensors that an edit can mend.
struct Reshapes {
    std::vector<std::string_view> transposed;
    std::map<UnitAxes, std::vector<std::string_view>> withOtherUnitAxes;
    /// Those with a row for each token, by the number of rows that they should have.
    std::map<std::uint64_t, std::vector<std::string_view>> resized;
};

Reshapes findReshapes(const Shortfall& shortfall)
{
    Reshapes reshapes;
    for (const KeyFacts& key : shortfall.misshapen) {
        const Tensor* tensor = shortfall.checkpoint->find(key.name);
        if (!tensor || !tensor->shape || !key.shape) {
            continue;
        }
        Shape shape = *tensor->shape;
        const Shape& wanted = *key.shape;
        if (const std::optional<UnitAxes> axes = unitAxesBetween(shape, wanted)) {
            reshapes.withOtherUnitAxes[*axes].push_back(key.name);
        }
        if (shape.empty() || shape.size() != wanted.size()) {
            continue;
        }

        const bool differsOnlyInRows = std::equal(shape.begin() + 1, shape.end(), wanted.begin() + 1);
        if (differsOnlyInRows && roles::hasRowPerToken(key.name)) {
            reshapes.resized[wanted.front()].push_back(key.name);
        } else if (shape.size() == 2 || shape.size() == 3) { // A kernel of 1 × 3 is no transposed one of 3 × 1.
            std::swap(shape.back(), shape[shape.size() - 2]);
            if (shape == wanted) {
                reshapes.transposed.push_back(key.name);
            }
        }
    }
    return reshapes;
}

bool isNamedAsConv1dWeight(std::string_view name)
{
    return roles::isWeight(name) && vocabulary::isListed("conv1d_modules", lastSegment(parentKey(name)));
}

bool isStackOfExperts(std::string_view name)
{
    return roles::expertsIn(name) == roles::Experts::Stacked;
}

/// The stacks whose matrices can show no sign of being transposed.
std::vector<std::string_view> squareStacksOf(const Checkpoint& checkpoint)
{
    std::vector<std::string_view> names;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        const std::optional<Shape>& shape = tensor->shape;
        if (shape && shape->size() == 3 && shape->at(1) == shape->at(2) && isStackOfExperts(tensor->name)) {
            names.emplace_back(tensor->name);
        }
    }
    return names;
}

/// The weights that can show no sign of being transposed.
std::vector<std::string_view> squareWeightsOf(const Checkpoint& checkpoint)
{
    std::vector<std::string_view> names;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        const std::optional<Shape>& shape = tensor->shape;
        if (shape && shape->size() == 2 && shape->front() == shape->back() && roles::isWeight(tensor->name)) {
            names.emplace_back(tensor->name);
        }
    }
    return names;
}

Suggestion suggestTransposingSquare(const std::vector<std::string_view>& names)
{
    const std::vector<std::string> patterns = foldKeys(names);
    return {.kind = Suggestion::Kind::Leftover,
            .title = fmt::format("Transpose {} too", countOf(names.size(), "square weight")),
            .reason = "That is right if the file stores every Linear as Flax and TensorFlow do, and spoils the model "
                      "otherwise. It loads either way.",
            .evidence = patterns,
            .confidence = Confidence::Possible,
            .steps = {transposeStep(patterns)},
            .action = "Transpose…"};
}

void offerTransposing(EditTrials& trials, std::vector<std::string_view> names)
{
    if (names.empty()) {
        return;
    }

    std::vector<std::string_view> square = squareWeightsOf(trials.checkpoint());
    std::string reason = "Their last two axes are exchanged.";
    if (std::ranges::all_of(names, isNamedAsConv1dWeight)) {
        reason = "They are Conv1D weights on one side, and Linears on the other.";
        std::ranges::copy_if(square, std::back_inserter(names), isNamedAsConv1dWeight);
        std::erase_if(
            square, [](std::string_view name) { return isNamedAsConv1dWeight(name) || roles::isEmbeddingTable(name); });
    } else if (std::ranges::all_of(names, isStackOfExperts)) {
        reason = "The experts' matrices are transposed, and so those that are square are too.";
        std::ranges::copy(squareStacksOf(trials.checkpoint()), std::back_inserter(names));
        square.clear();
    }
    if (!square.empty()) {
        reason +=
            fmt::format(" Square weights show no such sign, and may need it too: {}.", listSome(foldKeys(square)));
    }
    const bool isKept = trials.offer(FoundEdit::Kind::Layout, "Transpose " + countOf(names.size(), "tensor"), reason,
                                     [&] { return Recipe{transposeStep(foldKeys(names))}; });
    if (isKept && !square.empty()) {
        trials.addGuess(FoundEdit::Kind::Layout, suggestTransposingSquare(square));
    }
}

void offerUnitAxes(EditTrials& trials, const std::vector<std::string_view>& names, const UnitAxes& axes)
{
    const char* verb = axes.removed.size() > axes.added.size() ? "Squeeze " : "Unsqueeze ";
    trials.offer(FoundEdit::Kind::Layout, verb + countOf(names.size(), "tensor"),
                 "The shapes differ only in axes of size 1, so no value moves.",
                 [&] { return unitAxesSteps(foldKeys(names), axes); });
}

void offerResizing(EditTrials& trials, const std::vector<std::string_view>& names, std::uint64_t rows)
{
    trials.offer(FoundEdit::Kind::Resize, "Resize the vocabulary to " + groupDigits(rows),
                 "Rows that are cut are lost, and new ones are the mean row, which means nothing until it is trained.",
                 [&] { return Recipe{resizeStep(foldKeys(names), rows)}; });
}

} // namespace

std::vector<FoundEdit> findEdits(const Shortfall& shortfall, const Monitor& monitor)
{
    EditTrials trials(shortfall, monitor);
    for (const Shortfall::Conversion& conversion : shortfall.conversions) {
        trials.offer(FoundEdit::Kind::Regroup, conversion.title, conversion.reason, [&] { return conversion.steps; });
    }
    if (!shortfall.missing.empty()) {
        const std::vector<KeyFacts> missing = oneOfEachKind(shortfall.missing);
        offerUntying(trials, missing);
        offerRegroupings(trials, missing, oneOfEachKind(factsOfExtra(shortfall)));
    }

    const Reshapes reshapes = findReshapes(shortfall);
    offerTransposing(trials, reshapes.transposed);
    for (const auto& [axes, names] : reshapes.withOtherUnitAxes) {
        offerUnitAxes(trials, names, axes);
    }
    for (const auto& [rows, names] : reshapes.resized) {
        offerResizing(trials, names, rows);
    }
    return trials.takeFound();
}

} // namespace shardwright
