#include "core/compare/naming_change.h"

#include "core/edit/gguf_steps.h"
#include "core/edit/squeeze.h"
#include "core/edit/typed_fields.h"
#include "core/llama_cpp/meta_layout.h"
#include "core/model/key_roles.h"
#include "core/model/key_signs.h"
#include "core/model/namings.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/fuse.h"
#include "shardwright/edit/rename.h"
#include "shardwright/edit/reshape.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

namespace shardwright {
namespace {

/// A naming as one side uses it.
struct NamingInUse {
    const namings::Naming* naming = nullptr;
    /// What stands before the naming's keys, such as a wrapper.
    std::string prefix;
    bool hasBody = true;

    std::string withoutAbsentBody(std::string key) const
    {
        if (!hasBody && key.starts_with(naming->body + ".")) {
            key.erase(0, naming->body.size() + 1);
        }
        return key;
    }

    namings::Place place(std::size_t row) const
    {
        namings::Place found = naming->places[row];
        for (std::string& pattern : found.patterns) {
            pattern = Pattern::escape(prefix) + withoutAbsentBody(pattern);
        }
        return found;
    }
};

/// Nothing if no key has that ending, or if several have, as for a model and its averaged copy.
std::optional<std::string> solePrefixBefore(std::string_view ending, std::span<const KeyFacts> keys)
{
    std::optional<std::string> found;
    for (const KeyFacts& key : keys) {
        if (!key.name.ends_with(ending)) {
            continue;
        }
        const std::string_view prefix = key.name.substr(0, key.name.size() - ending.size());
        if (!prefix.empty() && !isSeparator(prefix.back())) {
            continue;
        }
        if (found) {
            return std::nullopt;
        }
        found = prefix;
    }
    return found;
}

std::vector<NamingInUse> namingsIn(std::span<const KeyFacts> keys, const namings::Model& model)
{
    std::vector<NamingInUse> found;
    for (const namings::Naming& naming : model.namings) {
        NamingInUse use{.naming = &naming};
        std::optional<std::string> prefix = solePrefixBefore(naming.sign, keys);
        if (!prefix && !naming.body.empty()) {
            use.hasBody = false;
            prefix = solePrefixBefore(use.withoutAbsentBody(naming.sign), keys);
        }
        if (prefix) {
            use.prefix = std::move(*prefix);
            found.push_back(std::move(use));
        }
    }
    return found;
}

/// For a tensor that is cut, joined or has other axes on the two sides.
Recipe reshapingSteps(const namings::Place& from, const namings::Place& to)
{
    if (to.patterns.size() > 1) {
        return {splitStep({.parts = to.patterns, .whole = from.patterns.front()})};
    }
    if (from.patterns.size() > 1) {
        return {fuseStep({.parts = from.patterns, .whole = to.patterns.front()})};
    }
    const Shape kernelAxes{2, 3};
    Recipe steps;
    if (from.axes == namings::Axes::Convolution) {
        steps = unitAxesSteps(from.patterns, {.removed = kernelAxes});
    } else if (to.axes == namings::Axes::Convolution) {
        steps = unitAxesSteps(from.patterns, {.added = kernelAxes});
    } else {
        steps = {transposeStep(from.patterns)};
    }
    steps.push_back(renameStep({{from.patterns.front(), to.patterns.front()}}));
    return steps;
}

/// `names` match the first of the old patterns.
void addReshapes(NamingChange& change, std::span<const std::string> names, const namings::Place& from,
                 const namings::Place& to)
{
    for (const std::string& oldPattern : from.patterns) {
        const Renamer oldName({from.patterns.front(), oldPattern});
        for (const std::string& newPattern : to.patterns) {
            const Renamer newName({from.patterns.front(), newPattern});
            for (const std::string& name : names) {
                change.reshapes.emplace_back(oldName(name).value_or(name), newName(name).value_or(name));
            }
        }
    }
}

/// The steps for the rows that the checkpoint has tensors for. The result is not made yet.
NamingChange plannedChange(const Checkpoint& checkpoint, const NamingInUse& source, const NamingInUse& target)
{
    NamingChange change;
    std::vector<RenameRule> rules;
    for (std::size_t row = 0; row < source.naming->places.size(); ++row) {
        const namings::Place from = source.place(row);
        const namings::Place to = target.place(row);
        const Pattern pattern(from.patterns.front());
        std::vector<std::string> names;
        for (const TensorPtr& tensor : checkpoint.tensors) {
            if (pattern.matches(tensor->name)) {
                names.push_back(tensor->name);
            }
        }
        if (names.empty() || from.patterns == to.patterns) {
            continue;
        }

        if (from.patterns.size() != to.patterns.size() || from.axes != to.axes) {
            std::ranges::copy(reshapingSteps(from, to), std::back_inserter(change.fix.steps));
            addReshapes(change, names, from, to);
            continue;
        }
        const Renamer renamer(rules.emplace_back(from.patterns.front(), to.patterns.front()));
        for (const std::string& name : names) {
            change.renames.emplace_back(name, renamer(name).value_or(name));
        }
        change.rules.push_back({.rule = rules.back(), .renamed = names.size(), .paired = names.size()});
    }
    if (!rules.empty()) {
        change.fix.steps.insert(change.fix.steps.begin(), renameStep(std::move(rules)));
    }
    return change;
}

/// A renaming that takes tensors out of an inner dictionary and gives them a prefix at once would only rename that
/// dictionary. So they are taken out first.
Recipe stepsOutOfSection(const Checkpoint& checkpoint, const std::string& section, NamingInUse source,
                         const NamingInUse& target)
{
    Checkpoint lifted;
    for (const TensorPtr& tensor : checkpoint.under(section)) {
        lifted.tensors.push_back(std::make_shared<Tensor>(Tensor{.name = tensor->name.substr(section.size() + 1)}));
    }
    source.prefix.erase(0, section.size() + 1);
    Recipe steps = plannedChange(lifted, source, target).fix.steps;
    steps.insert(steps.begin(), renameStep({{Pattern::escape(section) + ".**", "**"}}));
    return steps;
}

NamingChange changeBetween(const Checkpoint& checkpoint, const NamingInUse& source, const NamingInUse& target)
{
    NamingChange change = plannedChange(checkpoint, source, target);
    for (const std::string& section : checkpoint.sections) {
        if (source.prefix.starts_with(section + ".") && !target.prefix.starts_with(section + ".")) {
            change.fix.steps = stepsOutOfSection(checkpoint, section, source, target);
            change.leftSection = section + ".";
            break;
        }
    }
    return change;
}

/// A head, or a tensor that the model does without at inference. Either side may have it alone.
bool isOptional(std::string_view key)
{
    const bool isProjectionOfClip =
        key.ends_with("text_projection.weight") || key.ends_with("visual_projection.weight");
    return isProjectionOfClip || roles::isTaskHead(key) || isOutputHead(key) || roles::isComputedBuffer(key) ||
           key_signs::isBatchCounter(key) || lastSegment(key) == "mask_token";
}

/// Whether the result has each key that is wanted, and in the wanted shape where both are known.
bool fillsModel(const Checkpoint& result, std::span<const KeyFacts> wanted)
{
    return std::ranges::all_of(wanted, [&](const KeyFacts& key) {
        const Tensor* tensor = result.find(key.name);
        const bool hasOtherShape = tensor && tensor->shape && key.shape && *tensor->shape != *key.shape;
        return isOptional(key.name) || (tensor && !hasOtherShape);
    });
}

/// As ViT's norm_pre, without which the rest computes something else.
bool marksVariant(std::string_view key)
{
    return std::ranges::any_of(splitSegments(key), [](std::string_view segment) {
        return vocabulary::isListed("signs_of_variants", segment);
    });
}

/// What is left over may be a further part, such as a decoder or a loss, but nothing of the model itself.
bool leavesOnlyOtherParts(const NamingChange& change, std::span<const KeyFacts> wanted)
{
    std::unordered_set<std::string_view> converted;
    std::unordered_set<std::string_view> touchedLayers;
    for (const auto* pairs : {&change.renames, &change.reshapes}) {
        for (const auto& [oldName, newName] : *pairs) {
            converted.insert(newName);
            touchedLayers.insert(roles::layerOf(std::string_view(oldName).substr(change.leftSection.size())));
        }
    }
    touchedLayers.erase("");
    std::unordered_set<std::string_view> wantedNames;
    for (const KeyFacts& key : wanted) {
        wantedNames.insert(key.name);
    }

    return std::ranges::all_of(change.result->tensors, [&](const TensorPtr& tensor) {
        const std::string& name = tensor->name;
        if (wantedNames.contains(name) || isOptional(name)) {
            return true;
        }
        return !converted.contains(name) && !touchedLayers.contains(roles::layerOf(name)) && !marksVariant(name);
    });
}

void describe(NamingChange& change, std::string_view model, std::string_view from, std::string_view to)
{
    change.summary = fmt::format("This is {} with the names of {}, and the model has those of {}.", model, from, to);

    Suggestion& fix = change.fix;
    fix.kind = Suggestion::Kind::Fix;
    fix.state = DiffState::Renamed;
    fix.title = fmt::format("Convert {} for {}", model, to);
    fix.confidence = Confidence::Likely;
    fix.reason = "Both libraries' names for it are known, and the model gets every key. What no tensor shows, such as "
                 "the number of heads, has to match too.";
    std::vector<std::string> ops;
    for (const StepPtr& step : fix.steps) {
        const std::string& op = typedFieldsOf(*step).first->op;
        if (std::ranges::count(ops, op) == 0) {
            ops.push_back(op);
        }
    }
    fix.evidence = {fmt::format("{}: {}", countOf(fix.steps.size(), "step"), join(ops, ", "))};
    for (InferredRule& inferred : change.rules) {
        inferred.title = fix.title;
        inferred.reason = fix.reason;
        inferred.confidence = Confidence::Likely;
    }
}

std::string noteFor(const namings::Model& model, const NamingInUse& source, const Checkpoint& checkpoint)
{
    const bool goesByConfig = source.naming->library == "transformers" || source.naming->library == "diffusers";
    if (!checkpoint.config() || !goesByConfig) {
        return model.note;
    }
    return std::string(trimmed(model.note + " The class in config.json will no longer load the result, and you will be "
                                            "warned of that."));
}

/// Makes the result of the planned steps. Nothing unless that is what is wanted.
std::optional<NamingChange> tried(NamingChange change, const CheckpointPtr& checkpoint,
                                  std::span<const KeyFacts> wanted, const Monitor& monitor)
{
    try {
        change.result = applyRecipe(change.fix.steps, checkpoint, monitor).checkpoint;
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return std::nullopt;
    }
    if (!fillsModel(*change.result, wanted) || !leavesOnlyOtherParts(change, wanted)) {
        return std::nullopt;
    }
    return change;
}

/// Meta's names are no row of the table, since the rows of q and k have to be reordered by the number of heads.
std::optional<NamingChange> changeFromMeta(const CheckpointPtr& checkpoint, std::span<const KeyFacts> wanted,
                                           const Monitor& monitor)
{
    std::optional<NamingChange> change = tried({.fix = {.steps = {toTransformersStep()}}}, checkpoint, wanted, monitor);
    if (change) {
        change->note = "Renaming is not enough, since the rows of q and k have another order.";
        describe(*change, "Llama or Mistral", "its makers' own code", "transformers");
    }
    return change;
}

} // namespace

std::optional<NamingChange> findNamingChange(const CheckpointPtr& checkpoint, std::span<const KeyFacts> wanted,
                                             const Monitor& monitor)
{
    if (llama_cpp::hasMetaLayout(*checkpoint) && solePrefixBefore("layers.0.self_attn.q_proj.weight", wanted)) {
        return changeFromMeta(checkpoint, wanted, monitor);
    }
    const std::vector<KeyFacts> stored = keyFactsOf(*checkpoint);
    for (const namings::Model& model : namings::allModels()) {
        const std::vector<NamingInUse> sources = namingsIn(stored, model);
        if (sources.empty()) {
            continue;
        }
        const std::vector<NamingInUse> targets = namingsIn(wanted, model);
        for (const NamingInUse& source : sources) {
            // Between two versions of one library, the loader's own rules decide.
            const auto isOfSameLibrary = [&](const NamingInUse& target) {
                return target.naming->library == source.naming->library;
            };
            if (std::ranges::any_of(targets, isOfSameLibrary)) {
                continue;
            }
            for (const NamingInUse& target : targets) {
                if (auto change = tried(changeBetween(*checkpoint, source, target), checkpoint, wanted, monitor)) {
                    change->note = noteFor(model, source, *checkpoint);
                    describe(*change, model.name, source.naming->library, target.naming->library);
                    return change;
                }
            }
        }
    }
    return std::nullopt;
}

} // namespace shardwright
