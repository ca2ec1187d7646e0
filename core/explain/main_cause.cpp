#include "core/explain/main_cause.h"

#include "core/explain/causes.h"
#include "shardwright/base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::logs {
namespace {

/// The inner dictionary that the renames take all their keys out of. Empty if there is none.
std::string sectionLeftBy(const Explanation& answer, const Checkpoint& checkpoint)
{
    for (const std::string& section : checkpoint.sections) {
        const std::string prefix = section + ".";
        const auto leavesIt = [&](const auto& names) {
            return names.first.starts_with(prefix) && !names.second.starts_with(prefix);
        };
        if (!answer.renames.empty() && std::ranges::all_of(answer.renames, leavesIt)) {
            return section;
        }
    }
    return {};
}

/// The other inner dictionaries that have tensors of all the same names.
std::vector<std::string> twinsOf(const std::string& section, const Checkpoint& checkpoint)
{
    std::vector<std::string> twins;
    for (const std::string& other : checkpoint.sections) {
        const auto isInOther = [&](const TensorPtr& tensor) {
            return checkpoint.find(other + tensor->name.substr(section.size())) != nullptr;
        };
        if (other != section && std::ranges::all_of(checkpoint.under(section), isInOther)) {
            twins.push_back(other);
        }
    }
    return twins;
}

/// Where the names differ because of the dictionary around the weights, that is the cause, and the renaming its fix.
void putNestingFirst(Explanation& answer, const Checkpoint& checkpoint)
{
    const std::string section = sectionLeftBy(answer, checkpoint);
    // If the names differ inside the dictionary too, the script may well have taken that out itself.
    const bool isShownByLog = std::ranges::count(answer.causes, cause_ids::nested, &Cause::id) > 0;
    const auto onlyLeavesIt = [&](const auto& names) { return names.first == section + "." + names.second; };
    if (section.empty() || (!isShownByLog && !std::ranges::all_of(answer.renames, onlyLeavesIt))) {
        return;
    }
    std::vector<Cause> nested = takeIf(answer.causes, [](const Cause& each) { return each.id == cause_ids::nested; });
    Cause cause = nestingIn(section);
    if (!nested.empty()) {
        nested.front().remedy = std::move(cause.remedy);
        cause = std::move(nested.front());
    }
    if (const std::vector<std::string> twins = twinsOf(section, checkpoint); !twins.empty()) {
        cause.remedy += fmt::format(
            " {} would fit as well, with other values. An averaged (EMA) copy often does better.", listChoices(twins));
    }
    if (cause.fixes.empty()) {
        cause.fixes.swap(std::ranges::find(answer.causes, cause_ids::renamed, &Cause::id)->fixes);
    }
    answer.causes.insert(answer.causes.begin(), std::move(cause));
}

/// A renaming that supplies few of the wanted keys is not the main cause, if most of them need new data.
void putMinorRenamingSecond(Explanation& answer, const Sides& sides)
{
    std::vector<Cause>& causes = answer.causes;
    const bool isMinor = 2 * answer.renames.size() < sides.wanted.size() &&
                         std::ranges::none_of(answer.rules, &InferredRule::changesPrefix);
    if (answer.rules.empty() || causes.size() < 2 || !isMinor) {
        return;
    }
    if (causes[1].id == cause_ids::fused || causes[1].id == cause_ids::quantizationMismatch) {
        std::swap(causes[0], causes[1]);
    }
}

/// Splitting or fusing some tensors is of no use while others have another number of axes.
void putOtherModelBeforeFusion(Explanation& answer)
{
    std::vector<Cause>& causes = answer.causes;
    const auto hasOtherAxes = [](const ShapeMismatch& each) {
        return !each.checkpoint.empty() && !each.model.empty() && each.checkpoint.size() != each.model.size();
    };
    if (causes.size() > 1 && causes[0].id == cause_ids::fused && causes[1].id == cause_ids::differentArchitecture &&
        std::ranges::any_of(answer.log.mismatches, hasOtherAxes)) {
        std::swap(causes[0], causes[1]);
    }
}

/// Buffers are harmless, and dropping them leaves the other fault as it is.
void putBuffersLast(std::vector<Cause>& causes)
{
    std::ranges::stable_partition(causes, [](const Cause& each) { return each.id != cause_ids::staleBuffers; });
}

} // namespace

void putMainCauseFirst(Explanation& answer, const Sides& sides)
{
    putBuffersLast(answer.causes);
    putMinorRenamingSecond(answer, sides);
    putOtherModelBeforeFusion(answer);
    if (sides.checkpoint) {
        putNestingFirst(answer, *sides.checkpoint);
    }
}

} // namespace shardwright::logs
