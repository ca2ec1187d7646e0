#include "core/edit/fold.h"
#include "core/explain/causes.h"
#include "core/explain/log_words.h"
#include "core/model/key_roles.h"
#include "core/model/key_signs.h"
#include "core/model/reparametrizations.h"
#include "core/model/training_names.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/edit/drop.h"
#include "shardwright/edit/rename.h"
#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <unordered_set>

namespace shardwright::logs {
namespace {

/// The tensors on one side from which weights are computed, and those weights on the other.
struct ComputedWeights {
    std::vector<std::string> parts;
    std::vector<std::string> weights;
    const reparametrizations::Kind* kind = nullptr;
};

/// Takes nothing unless the parts show how the weights are computed.
ComputedWeights takeComputedWeights(std::vector<std::string>& withParts, std::vector<std::string>& withWeights)
{
    const std::unordered_set<std::string> plain(withWeights.begin(), withWeights.end());
    const auto isPart = [&](const std::string& key) {
        return plain.contains(reparametrizations::weightComputedFrom(key));
    };

    ComputedWeights found;
    std::unordered_set<std::string> computed;
    for (const std::string& key : withParts) {
        const reparametrizations::Kind* kind = reparametrizations::kindShownBy(key);
        if (kind && isPart(key)) {
            found.kind = kind;
            computed.insert(reparametrizations::weightComputedFrom(key));
        }
    }
    if (found.kind) {
        found.parts = takeIf(withParts, isPart);
        found.weights = takeIf(withWeights, [&](const std::string& key) { return computed.contains(key); });
    }
    return found;
}

/// Takes the parts of wanted weights whose formula is not known, and those weights. Returns the parts.
std::vector<std::string> takeOtherParametrizations(Leftovers& left)
{
    const std::unordered_set<std::string> wanted(left.absent.begin(), left.absent.end());
    std::vector<std::string> parts = takeIf(left.extra, [&](const std::string& key) {
        return contains(key, "parametrizations.") && wanted.contains(reparametrizations::weightComputedFrom(key));
    });
    std::unordered_set<std::string> computed;
    std::ranges::transform(parts, std::inserter(computed, computed.end()), reparametrizations::weightComputedFrom);
    std::erase_if(left.absent, [&](const std::string& key) { return computed.contains(key); });
    return parts;
}

Suggestion suggestFolding(const ComputedWeights& found, const std::string& scope)
{
    std::vector<std::string> parts;
    for (const std::string& part : found.parts) {
        parts.push_back(scope + part);
    }
    return {.kind = Suggestion::Kind::Fix,
            .title = "Compute " + countOf(found.weights.size(), "weight"),
            .reason = "The model gives the same results. To go on training, keep the original.",
            .steps = {foldStep(foldKeys(viewsOf(parts)))}};
}

/// The prefixes under which the file has most of the keys that the model wants, and how many each has.
std::map<std::string, std::size_t> prefixesOfCopies(const Leftovers& left)
{
    const std::unordered_set<std::string_view> wanted(left.absent.begin(), left.absent.end());
    std::map<std::string, std::size_t> counts;
    for (const std::string_view key : left.extra) {
        for (std::size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.', dot + 1)) {
            if (wanted.contains(key.substr(dot + 1))) {
                ++counts[std::string(key.substr(0, dot + 1))];
                break;
            }
        }
    }
    // Such runs often give each copy another head.
    std::erase_if(counts, [&](const auto& entry) { return 4 * entry.second < 3 * wanted.size(); });
    return counts;
}

Suggestion suggestCopy(const std::string& scope, const std::string& prefix, std::size_t keys)
{
    const std::string stored = Pattern::escape(scope + prefix) + "**";
    return {.kind = Suggestion::Kind::Leftover,
            .title = "Take the copy under " + prefix,
            .reason = fmt::format("It gives {}. All other tensors are left out.", countOf(keys, "key")),
            .confidence = Confidence::Possible,
            .steps = {keepStep({stored}), renameStep({{stored, Pattern::escape(scope) + "**"}})},
            .action = "Take this one…"};
}

/// Each norm that only one side has is a bias on the other, and no weight.
bool showFoldedNorms(std::span<const std::string> ofFolded, std::span<const std::string> ofApart)
{
    const auto isMean = [](const std::string& key) { return key == key_signs::runningMeanBeside(key); };
    const auto norms = std::ranges::count_if(ofApart, isMean);
    const auto isOfLayer = [](const std::string& key) { return roles::isWeight(key) || roles::isBias(key); };
    const auto weightsOfNorms =
        std::ranges::count_if(ofApart, roles::isWeight) - std::ranges::count_if(ofFolded, roles::isWeight);
    return norms > 1 && weightsOfNorms == norms && std::ranges::all_of(ofFolded, isOfLayer) &&
           std::ranges::count_if(ofFolded, roles::isBias) == norms;
}

} // namespace

void findComputedWeights(Leftovers& left)
{
    Cause cause{.id = cause_ids::differentArchitecture};
    if (const ComputedWeights inFile = takeComputedWeights(left.extra, left.absent); inFile.kind) {
        cause.message = fmt::format("The file was saved with {} on {}, and the model has plain weights there.",
                                    inFile.kind->name, countOf(inFile.weights.size(), "layer"));
        cause.remedy = fmt::format("No rename helps: each weight has to be computed from its parts. Fold them here, or "
                                   "apply {} to those layers before you load the file, and {} afterwards.",
                                   inFile.kind->adding, inFile.kind->removing);
        cause.fixes.push_back(suggestFolding(inFile, left.sides.scope));
        addEvidence(cause, "unexpected", inFile.parts);
        addEvidence(cause, "missing", inFile.weights);
    } else if (const ComputedWeights inModel = takeComputedWeights(left.absent, left.extra); inModel.kind) {
        cause.message = fmt::format("The model has {} on {}, and the file has plain weights there.", inModel.kind->name,
                                    countOf(inModel.weights.size(), "layer"));
        cause.remedy = fmt::format("No rename helps. Take it off those layers with {} before you load the file.",
                                   inModel.kind->removing);
        addEvidence(cause, "unexpected", inModel.weights);
        addEvidence(cause, "missing", inModel.parts);
    } else if (const std::vector<std::string> parts = takeOtherParametrizations(left); !parts.empty()) {
        cause.message =
            "The file was saved with a parametrization on some layers, and the model has plain weights there.";
        cause.remedy = "No rename helps, and only its own code can compute the weights. Register it on those layers "
                       "before you load the file, and call remove_parametrizations afterwards.";
        addEvidence(cause, "unexpected", parts);
    } else {
        return;
    }
    left.causes.push_back(std::move(cause));
}

void findCopiesOfModel(Leftovers& left)
{
    constexpr std::size_t leastKeysOfModel = 8;
    constexpr std::size_t mostCopies = 4;
    if (left.absent.size() < leastKeysOfModel) {
        return;
    }
    const std::map<std::string, std::size_t> copies = prefixesOfCopies(left);
    if (copies.size() < 2 || copies.size() > mostCopies) {
        return;
    }

    Cause cause{
        .id = cause_ids::nested,
        .remedy =
            "Choose one, since their values usually differ. MoCo's authors use encoder_q, and DINO's the teacher."};
    std::vector<std::string> prefixes;
    for (const auto& [prefix, keys] : copies) {
        prefixes.push_back(prefix.substr(0, prefix.size() - 1));
        cause.fixes.push_back(suggestCopy(left.sides.scope, prefix, keys));
    }
    cause.message = fmt::format("The file holds the model more than once, under {}.", listSome(prefixes, mostCopies));
    left.extra.clear();
    left.absent.clear();
    left.causes.push_back(std::move(cause));
}

void findAbsentAverage(Leftovers& left)
{
    const auto isAveraged = [](const StoredKey& key) { return training_names::isInAveragedCopy(key.name); };
    const bool missesOnlyAverage =
        !left.absent.empty() && std::ranges::all_of(left.absent, training_names::isInAveragedCopy);
    if (!missesOnlyAverage || !left.log.unexpected.keys.empty() || std::ranges::any_of(left.sides.stored, isAveraged)) {
        return;
    }
    Cause cause{.id = cause_ids::differentArchitecture,
                .message = "The model keeps an averaged (EMA) copy of its weights, and the file has none.",
                .remedy = "Build it without the average, or load with strict=False and then start the average from "
                          "the loaded weights."};
    addEvidence(cause, "missing", left.absent);
    left.absent.clear();
    left.causes.push_back(std::move(cause));
}

void findRunningStatistics(Leftovers& left)
{
    const auto areStatistics = [](const std::vector<std::string>& keys) {
        return !keys.empty() && std::ranges::all_of(keys, key_signs::isRunningStatistic);
    };
    Cause cause{.id = cause_ids::differentArchitecture};
    if (areStatistics(left.extra) && left.absent.empty()) {
        cause.message = "The file has the running statistics of its norms, and the model's norms keep none.";
        cause.remedy = "Build them as BatchNorm, or with track_running_stats=True. Without the statistics the model "
                       "loads, and gives other results in eval mode.";
    } else if (areStatistics(left.absent) && left.extra.empty()) {
        cause.message = "The model's norms keep running statistics, and the file has none.";
        cause.remedy = "If it was trained with InstanceNorm, GroupNorm or track_running_stats=False, build it so. If "
                       "it was saved from named_parameters(), they are lost: save its state_dict().";
    } else {
        return;
    }
    accountForAllNames(left, std::move(cause));
}

void findFoldedNorms(Leftovers& left)
{
    Cause cause{.id = cause_ids::differentArchitecture};
    if (!left.mismatches.empty()) {
        return;
    }
    if (showFoldedNorms(left.extra, left.absent)) {
        cause.message = "Probably the file was saved with its BatchNorms folded into the convolutions, and the model "
                        "has them apart.";
        cause.remedy = "No rename helps, and folding cannot be undone. Fuse the model in the same way before you load "
                       "the file, or use the checkpoint from before that step.";
    } else if (showFoldedNorms(left.absent, left.extra)) {
        cause.message =
            "Probably the model has its BatchNorms folded into the convolutions, and the file has them apart.";
        cause.remedy = "Load the file first, and fuse the model afterwards.";
    } else {
        return;
    }
    accountForAllNames(left, std::move(cause));
}

void findWeightsOfLoss(Leftovers& left)
{
    if (left.extra.empty() || !std::ranges::all_of(left.extra, roles::isWeightOfLoss)) {
        return;
    }
    // A matrix there may be a classifier that the loss has learned.
    const auto isExtraMatrix = [&](const StoredKey& key) {
        return key.shape && key.shape->size() > 1 && std::ranges::count(left.extra, key.name) > 0;
    };
    if (std::ranges::any_of(left.sides.stored, isExtraMatrix)) {
        return;
    }

    Cause cause{.id = cause_ids::staleBuffers,
                .message = "The file has the class weights of the loss, and this model's loss was built without any.",
                .remedy = "To go on training, give the loss its weights again. Otherwise drop them, or load with "
                          "strict=False.",
                .fixes = {suggestDropping(left, left.extra, "Drop the class weights", "Only training uses them.")}};
    if (!left.sides.checkpoint) {
        cause.remedy += " A matrix under such a name is learned, which only the checkpoint would show.";
        cause.fixes.clear();
    }
    addEvidence(cause, "unexpected", left.extra);
    left.extra.clear();
    left.causes.push_back(std::move(cause));
}

void findSpareParts(Leftovers& left)
{
    const Sides& sides = left.sides;
    const bool isModelFilled =
        left.absent.empty() && left.mismatches.empty() && left.log.missing.extent == LoggedKeys::Extent::Whole;
    // If no name had to change, nothing shows that the script means to take a part of the file.
    if (!sides.checkpoint || !isModelFilled || left.extra.empty() || sides.wanted.empty()) {
        return;
    }
    // Without their numbers, so that a further stage of a deeper model is no part of its own.
    std::set<std::string> partsOfModel;
    for (const std::string& key : sides.wanted) {
        partsOfModel.insert(withoutDigits(splitSegments(key).front()));
    }
    for (const StoredKey& key : sides.stored) {
        if (key.isLoaded()) {
            partsOfModel.insert(withoutDigits(splitSegments(key.name).front()));
        }
    }
    std::set<std::string> spare;
    for (const std::string& key : left.extra) {
        const std::string_view part = splitSegments(key).front();
        if (partsOfModel.contains(withoutDigits(part))) {
            return;
        }
        spare.emplace(part);
    }
    // A single norm or token more is a variant of the model, and no part beside it.
    if (std::ranges::all_of(left.extra, [](const std::string& key) { return roles::layerOf(key).empty(); })) {
        return;
    }

    Suggestion drop = suggestDropping(left, left.extra, "Leave out " + countOf(left.extra.size(), "tensor"),
                                      "What they have learned is lost, so keep the original.");
    drop.confidence = Confidence::Possible;
    const std::vector<std::string> names(spare.begin(), spare.end());
    accountForAllNames(
        left, {.id = cause_ids::differentArchitecture,
               .message = fmt::format("That fills the whole model, and the file also has {}.", listSome(names)),
               .remedy = "If that served only training, as a projector or MAE's decoder does, or is another part of "
                         "the whole, leave it out or load with strict=False. If not, the model lacks a part.",
               .fixes = {std::move(drop)}});
}

} // namespace shardwright::logs
