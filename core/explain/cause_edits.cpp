#include "core/explain/cause_edits.h"

#include "core/compare/edit_search.h"
#include "core/explain/causes.h"
#include "core/explain/log_messages.h"
#include "core/model/key_roles.h"
#include "shardwright/base/error.h"

#include <algorithm>
#include <deque>

namespace shardwright::logs {
namespace {

/// The id of the cause that this kind of edit mends. Empty if it mends none.
std::string_view causeIdFor(FoundEdit::Kind kind)
{
    switch (kind) {
    case FoundEdit::Kind::Untie:
        return cause_ids::tied;
    case FoundEdit::Kind::Regroup:
        return cause_ids::fused;
    case FoundEdit::Kind::Layout:
        return cause_ids::layout;
    case FoundEdit::Kind::Resize:
        return cause_ids::resized;
    case FoundEdit::Kind::Requantize:
        break;
    }
    return {};
}

bool mayHaveEdit(const Cause& cause)
{
    return cause.id == cause_ids::tied || cause.id == cause_ids::fused || cause.id == cause_ids::resized;
}

/// Keeps alive what a `Shortfall` points to. The items of a deque stay in place as it grows.
struct ShortfallStorage {
    std::deque<std::string> names;
    std::deque<Shape> shapes;
};

/// A loader that stops at the embedding would fail on the head next.
void addOtherTokenRows(Shortfall& shortfall, ShortfallStorage& storage)
{
    const KeyFacts first = shortfall.misshapen.front();
    const Tensor* stored = shortfall.checkpoint->find(first.name);
    const auto rowsOf = [](const Tensor& tensor) -> MaybeSize {
        const bool hasRows = roles::hasRowPerToken(tensor.name) && tensor.shape && !tensor.shape->empty();
        return hasRows ? tensor.shape->front() : MaybeSize();
    };
    if (!stored || !rowsOf(*stored) || first.shape->empty()) {
        return;
    }
    for (const TensorPtr& tensor : shortfall.checkpoint->tensors) {
        if (tensor.get() != stored && rowsOf(*tensor) == rowsOf(*stored)) {
            Shape& wanted = storage.shapes.emplace_back(*tensor->shape);
            wanted.front() = first.shape->front();
            shortfall.misshapen.push_back({tensor->name, &wanted});
        }
    }
}

/// What the model wants and the renamed checkpoint still does not give it.
Shortfall shortfallOf(const CheckpointPtr& renamed, const LoaderLog& log, const Sides& sides, ShortfallStorage& storage)
{
    Shortfall shortfall{.checkpoint = renamed, .isWhole = log.missing.extent == LoggedKeys::Extent::Whole};
    for (const std::string& wanted : sides.wanted) {
        const std::string& name = storage.names.emplace_back(sides.scope + wanted);
        if (!renamed->find(name)) {
            shortfall.missing.push_back({name, sides.shapeWantedFor(wanted)});
        }
    }

    for (const ShapeMismatch& mismatch : log.mismatches) {
        const std::string& name = storage.names.emplace_back(sides.scope + mismatch.key);
        Shape& shape = storage.shapes.emplace_back(mismatch.model);
        if (log.loader.reversesShapes) {
            std::ranges::reverse(shape);
        }
        shortfall.misshapen.push_back({name, &shape});
    }

    // transformers 4 loads one module at a time, and torch then names that as the model.
    const bool stopsAtFirst =
        buildsFromFileAlone(log.loader) || log.modelClass == "Linear" || log.modelClass == "Embedding";
    if (stopsAtFirst && shortfall.misshapen.size() == 1) {
        addOtherTokenRows(shortfall, storage);
    }

    for (const TensorPtr& tensor : renamed->tensors) {
        shortfall.extra.emplace_back(tensor->name);
    }
    return shortfall;
}

/// Rows are only ever added: those that a resize would cut may be trained, and it is the config that is stale. An
/// adapter's rows are not touched either, since it is the base model that has to follow it.
bool mayResize(const Shortfall& shortfall, const Sides& sides)
{
    if (!sides.checkpoint || std::ranges::any_of(sides.stored, roles::isAdapterPart, &StoredKey::name)) {
        return false;
    }
    const auto wouldShrink = [&](const KeyFacts& key) {
        const Tensor* tensor = shortfall.checkpoint->find(key.name);
        return tensor && tensor->elements() > elementCount(*key.shape);
    };
    return std::ranges::none_of(shortfall.misshapen, wouldShrink);
}

/// Looks for edits other than renames, and adds each to the cause that it mends. `renaming` is applied first.
void addEdits(std::vector<Cause>& causes, const Recipe& renaming, const LoaderLog& log, const Sides& sides,
              const Monitor& monitor)
{
    if (log.mismatches.empty() && std::ranges::none_of(causes, mayHaveEdit)) {
        return;
    }
    CheckpointPtr renamed;
    try {
        renamed = applyRecipe(renaming, checkpointIn(sides), monitor).checkpoint;
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return; // Applying the renames will tell the user why.
    }

    ShortfallStorage storage;
    Shortfall shortfall = shortfallOf(renamed, log, sides, storage);
    // A kernel that is permuted already would be turned back by a transposition.
    const auto layout = std::ranges::find(causes, cause_ids::layout, &Cause::id);
    if (layout != causes.end() && !layout->fixes.empty()) {
        std::erase_if(shortfall.misshapen, [](const KeyFacts& key) { return roles::isKernel(key.name, *key.shape); });
    }
    for (FoundEdit& edit : findEdits(shortfall, monitor)) {
        const auto cause = std::ranges::find(causes, causeIdFor(edit.kind), &Cause::id);
        if (cause == causes.end() || (edit.kind == FoundEdit::Kind::Resize && !mayResize(shortfall, sides))) {
            continue;
        }
        if (edit.kind == FoundEdit::Kind::Untie && !canBeUntiedFor(log, sides)) {
            continue;
        }
        cause->fixes.push_back(std::move(edit.suggestion));
    }
}

} // namespace

void addCausesAfterRenaming(Explanation& answer, std::vector<Cause> causes, const Sides& sides, const Monitor& monitor)
{
    // The other fixes name keys as they are after the renames, so each starts with those.
    const Recipe renaming = answer.recipe();
    addEdits(causes, renaming, answer.log, sides, monitor);
    for (Cause& cause : causes) {
        for (Suggestion& fix : cause.fixes) {
            fix.steps.insert(fix.steps.begin(), renaming.begin(), renaming.end());
        }
        answer.causes.push_back(std::move(cause));
    }
}

} // namespace shardwright::logs
