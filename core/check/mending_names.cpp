#include "core/check/mending.h"
#include "core/fit/logical_weights.h"
#include "core/model/key_roles.h"
#include "shardwright/analysis/rule_inference.h"
#include "shardwright/base/error.h"
#include "shardwright/edit/recipe.h"
#include "shardwright/edit/rename.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"

#include <algorithm>
#include <unordered_set>

namespace shardwright::checks {
namespace {

/// Fills in what the rules leave wrong. Nothing if they cannot be applied, or mend nothing.
std::optional<Renaming> tried(Renaming renaming, const Checkpoint& checkpoint, const KnownClass& known, const Fit& fit,
                              const Monitor& monitor)
{
    if (renaming.rules.empty()) {
        return std::nullopt;
    }
    Recipe recipe;
    for (const RenameRule& rule : renaming.rules) {
        recipe.push_back(renameStep({rule}));
    }
    try {
        const StepResult result = applyRecipe(recipe, std::make_shared<const Checkpoint>(checkpoint), monitor);
        renaming.rest = fitOf(*result.checkpoint, known);
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return std::nullopt;
    }
    // A rule that leaves both strangers and gaps has more likely met another architecture than a misnamed one.
    const Fit& rest = renaming.rest;
    const bool pairsAll = rest.missing.empty() || rest.unexpected.empty();
    const bool isIdleGuess = renaming.isGuess && !rest.missing.empty();
    if (rest.missing.size() >= fit.missing.size() || !pairsAll || isIdleGuess) {
        return std::nullopt;
    }
    return renaming;
}

/// The commonest fault needs no search. Of the prefixes that would do, the one that gives the class's own name wins.
Renaming removalOfPrefix(const KnownClass& known, const Fit& fit)
{
    const std::string& name = fit.unexpected[fit.unexpected.size() / 2].name;
    std::string prefix;
    for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
        const std::string_view rest = std::string_view(name).substr(dot + 1);
        const Place place = known.placeOf(rest);
        if (!place) {
            continue;
        }
        const bool isOwnName =
            rest == place.parameter->name || (place.slot && rest == place.slot->nameOf(place.member));
        if (prefix.empty() || isOwnName) {
            prefix = name.substr(0, dot + 1);
        }
        if (isOwnName) {
            break;
        }
    }
    const auto hasPrefix = [&](const NamedShape& each) { return each.name.starts_with(prefix); };
    if (prefix.empty() || !std::ranges::all_of(fit.unexpected, hasPrefix)) {
        return {};
    }
    return Renaming{.rules = {{Pattern::escape(prefix) + "**", "**"}}, .titles = {"Remove the prefix " + prefix}};
}

KeyFacts factsOf(const NamedShape& tensor)
{
    return {tensor.name, tensor.shape ? &*tensor.shape : nullptr};
}

/// The keys that have a place stand on both sides, so that no rule disturbs them.
Renaming inferredRenaming(const Checkpoint& checkpoint, const Fit& fit, std::span<const NamedShape> wanted,
                          const Monitor& monitor)
{
    std::unordered_set<std::string_view> strangers;
    std::vector<KeyFacts> left;
    std::vector<KeyFacts> right;
    for (const NamedShape& tensor : fit.unexpected) {
        strangers.insert(tensor.name);
        left.push_back(factsOf(tensor));
    }
    std::unordered_set<std::string_view> wantedNames;
    for (const NamedShape& tensor : wanted) {
        wantedNames.insert(tensor.name);
        right.push_back(factsOf(tensor));
    }
    std::vector<std::string> placed;
    forEachLogicalWeight(checkpoint, [&](const LogicalWeight& weight) {
        if (!strangers.contains(weight.name) && !wantedNames.contains(weight.name)) {
            placed.emplace_back(weight.name);
        }
    });
    for (const std::string& name : placed) {
        left.push_back({name});
        right.push_back({name});
    }
    std::ranges::sort(left, naturalLess, &KeyFacts::name);
    std::ranges::sort(right, naturalLess, &KeyFacts::name);

    Renaming renaming;
    for (const InferredRule& inferred : inferRules(left, right, monitor).rules) {
        renaming.rules.push_back(inferred.rule);
        renaming.titles.push_back(inferred.title);
        renaming.isGuess = renaming.isGuess || inferred.confidence == Confidence::Possible;
    }
    return renaming;
}

/// A state dict that was saved by hand has the names that the model has in memory.
std::vector<NamedShape> underLoadedNames(const KnownClass& known, std::span<const NamedShape> missing)
{
    std::vector<NamedShape> loaded;
    std::unordered_set<const Parameter*> seen;
    for (const NamedShape& tensor : missing) {
        const Parameter* parameter = known.placeOf(tensor.name).parameter;
        if (parameter && seen.insert(parameter).second) {
            loaded.push_back({parameter->name, parameter->shape});
        }
    }
    return loaded;
}

} // namespace

bool hasUnmergedAdapter(const Fit& fit)
{
    return std::ranges::any_of(fit.unexpected, roles::isAdapterPart, &NamedShape::name);
}

std::optional<Renaming> findRenaming(const Checkpoint& checkpoint, const KnownClass& known, const Fit& fit,
                                     const Monitor& monitor)
{
    if (fit.missing.empty() || fit.unexpected.empty() || hasUnmergedAdapter(fit)) {
        return std::nullopt;
    }
    if (auto removal = tried(removalOfPrefix(known, fit), checkpoint, known, fit, monitor)) {
        return removal;
    }
    if (auto inferred =
            tried(inferredRenaming(checkpoint, fit, fit.missing, monitor), checkpoint, known, fit, monitor)) {
        return inferred;
    }
    const std::vector<NamedShape> loaded = underLoadedNames(known, fit.missing);
    if (std::ranges::equal(loaded, fit.missing, {}, &NamedShape::name, &NamedShape::name)) {
        return std::nullopt;
    }
    return tried(inferredRenaming(checkpoint, fit, loaded, monitor), checkpoint, known, fit, monitor);
}

} // namespace shardwright::checks
