#include "core/compare/regroup_search.h"

#include "core/model/expert_keys.h"
#include "core/model/key_roles.h"
#include "shardwright/base/error.h"
#include "shardwright/edit/fuse.h"
#include "shardwright/edit/reshape.h"
#include "shardwright/edit/stack.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace shardwright {
namespace {

/// Whether the checkpoint has the parts and needs the whole, or the other way round.
enum class Regrouping : std::uint8_t { Join, Separate };

/// The wildcard that takes a module's weight, its bias and any other tensor of it.
constexpr const char* anyEnding = ".{p}";

/// A key with a wildcard for each index, in order: {i}, {j} and so on.
std::string patternOfKind(std::string_view key)
{
    std::vector<std::string> segments;
    char wildcard = 'i';
    for (const std::string_view segment : splitSegments(key)) {
        if (indexValue(segment)) {
            segments.push_back(std::string{'{', wildcard, '}'});
            ++wildcard;
        } else {
            segments.push_back(Pattern::escape(segment));
        }
    }
    return joinSegments(std::vector<std::string_view>(segments.begin(), segments.end()));
}

/// What stands before the word that names a fused tensor or its part, with 0 for each index.
std::string placeOfFusion(std::string_view key, const roles::FusionRole& role)
{
    return roles::kindOf(std::string_view(key.data(), role.word.data()));
}

/// The parts that belong with a fused tensor, in order. Empty unless all are there, beside it or in one other place.
std::vector<KeyFacts> partsFor(const KeyFacts& whole, const roles::FusionRole& role,
                               std::span<const KeyFacts> candidates)
{
    std::map<std::string, std::vector<KeyFacts>> byPlace;
    for (const KeyFacts& key : candidates) {
        for (const roles::FusionRole& other : roles::fusionRoles(key.name)) {
            const bool isPartOfSame = other.part && other.family == role.family && other.ending == role.ending;
            if (isPartOfSame && roles::expertsIn(key.name) == roles::expertsIn(whole.name)) {
                std::vector<KeyFacts>& parts = byPlace[placeOfFusion(key.name, other)];
                parts.resize(role.parts);
                parts[*other.part] = key;
            }
        }
    }
    const auto lacksAPart = [](const auto& entry) { return std::ranges::count(entry.second, "", &KeyFacts::name) > 0; };
    std::erase_if(byPlace, lacksAPart);

    if (const auto beside = byPlace.find(placeOfFusion(whole.name, role)); beside != byPlace.end()) {
        return beside->second;
    }
    if (byPlace.size() == 1) {
        return byPlace.begin()->second;
    }
    return {};
}

/// A tensor that one side has fused, and the parts that the other side has for it.
struct FusionCandidate {
    KeyFacts whole;
    std::vector<KeyFacts> parts;
    roles::FusionRole role;
    Regrouping direction = Regrouping::Join;
};

/// With grouped queries, equal parts would be wrong, and only a square matrix for each of them rules that out.
bool mayHaveGroupedQueries(const FusionCandidate& attention)
{
    const Shape* shape = attention.whole.shape;
    if (!shape) {
        return true;
    }
    return shape->size() == 2 && shape->front() != attention.parts.size() * shape->back();
}

/// The sizes to split into. Empty for equal parts. Throws if they are unknown and may be unequal.
std::vector<std::uint64_t> splitSizes(const Checkpoint& checkpoint, const FusionCandidate& candidate, std::size_t axis)
{
    std::vector<std::uint64_t> sizes;
    for (const KeyFacts& part : candidate.parts) {
        if (part.shape && !part.shape->empty()) {
            const Shape& shape = *part.shape;
            sizes.push_back(shape[std::min(axis, shape.size() - 1)]);
        }
    }

    if (sizes.size() != candidate.parts.size()) {
        constexpr std::size_t partsOfAttention = 3;
        if (candidate.parts.size() != partsOfAttention) {
            return {};
        }
        sizes = attentionSizes(checkpoint);
        if (sizes.empty() && mayHaveGroupedQueries(candidate)) {
            throw Error({.cause = "The sizes are unknown."});
        }
    }

    const bool areAllEqual = std::ranges::adjacent_find(sizes, std::not_equal_to()) == sizes.end();
    if (areAllEqual) {
        return {};
    }
    return sizes;
}

StepPtr fusionStep(const Checkpoint& checkpoint, const FusionCandidate& candidate, std::size_t axis,
                   bool takesAllEndings)
{
    const auto patternOf = [&](const KeyFacts& key) {
        if (takesAllEndings) {
            return patternOfKind(parentKey(key.name)) + anyEnding;
        }
        return patternOfKind(key.name);
    };
    Fusion fusion{.whole = patternOf(candidate.whole), .axis = static_cast<std::int64_t>(axis)};
    for (const KeyFacts& part : candidate.parts) {
        fusion.parts.push_back(patternOf(part));
    }

    if (candidate.direction == Regrouping::Join) {
        return fuseStep(fusion);
    }
    fusion.sizes = splitSizes(checkpoint, candidate, axis);
    return splitStep(fusion);
}

/// Tries the whole module, then this tensor alone, and then the next axis, until one of them works.
void offerFusion(EditTrials& trials, const FusionCandidate& candidate)
{
    const char* verb = candidate.direction == Regrouping::Join ? "Fuse" : "Split";
    const auto attempt = [&](std::size_t axis, bool takesAllEndings) {
        return trials.offer(FoundEdit::Kind::Regroup, fmt::format("{} {}", verb, candidate.role.family),
                            "The parts lie one after the other, as most code has them, and not head by head.",
                            [&] { return Recipe{fusionStep(trials.checkpoint(), candidate, axis, takesAllEndings)}; });
    };

    const bool hasEnding = lastSegment(candidate.whole.name) == candidate.role.ending;
    const bool isStack = roles::expertsIn(candidate.whole.name) == roles::Experts::Stacked;
    const std::size_t usualAxis = isStack ? 1 : 0;
    if (hasEnding && attempt(usualAxis, /*takesAllEndings=*/true)) {
        return;
    }
    if (attempt(usualAxis, /*takesAllEndings=*/false)) {
        return;
    }
    // Only shapes can show that an unusual axis is right.
    if (candidate.whole.shape && candidate.parts.front().shape) {
        attempt(usualAxis + 1, hasEnding);
    }
}

void findFusions(EditTrials& trials, std::span<const KeyFacts> wholes, std::span<const KeyFacts> others,
                 Regrouping direction)
{
    for (const KeyFacts& whole : wholes) {
        for (const roles::FusionRole& role : roles::fusionRoles(whole.name)) {
            if (role.part || roles::mayBeInterleaved(whole.name)) {
                continue;
            }
            const FusionCandidate candidate{whole, partsFor(whole, role, others), role, direction};
            if (candidate.parts.empty()) {
                continue;
            }
            const KeyFacts& result = direction == Regrouping::Join ? whole : candidate.parts.front();
            if (trials.isWanted(result.name)) {
                offerFusion(trials, candidate);
            }
        }
    }
}

std::vector<expert_keys::Key> expertKeysIn(std::span<const KeyFacts> keys, roles::Experts form)
{
    std::vector<expert_keys::Key> found;
    for (const KeyFacts& key : keys) {
        if (const auto parsed = expert_keys::parse(key.name, form)) {
            found.push_back(*parsed);
        }
    }
    return found;
}

/// `members` is one module of an expert, or the two that are fused in the stack.
Recipe stackingSteps(const expert_keys::Key& stack, std::span<const expert_keys::Key> members, bool isTransposed,
                     Regrouping direction)
{
    std::string_view ending = anyEnding;
    std::string stacked = patternOfKind(parentKey(stack.name)) + anyEnding;
    if (stack.isBare()) {
        ending = stack.endingWhenNumbered();
        stacked = patternOfKind(stack.name);
    }
    const auto inEachExpert = [&](std::string_view module) {
        return fmt::format("{}{}.{{e}}.{}{}", patternOfKind(members[0].prefix), members[0].list,
                           Pattern::escape(module), ending);
    };
    const bool isFused = members.size() > 1;
    const Stacking stacking{inEachExpert(isFused ? stack.module : members[0].module), stacked};
    std::optional<Fusion> fusion;
    if (isFused) {
        fusion = Fusion{.parts = {inEachExpert(members[0].module), inEachExpert(members[1].module)},
                        .whole = stacking.single};
    }

    Recipe steps;
    if (direction == Regrouping::Join) {
        if (fusion) {
            steps.push_back(fuseStep(*fusion));
        }
        steps.push_back(stackStep(stacking));
        if (isTransposed) {
            steps.push_back(transposeStep({stacking.stacked}));
        }
        return steps;
    }

    if (isTransposed) {
        steps.push_back(transposeStep({stacking.stacked}));
    }
    steps.push_back(unstackStep(stacking));
    if (fusion) {
        steps.push_back(splitStep(*fusion));
    }
    return steps;
}

/// A stack, and the modules of a numbered expert that it holds.
struct StackCandidate {
    expert_keys::Key stack;
    std::vector<expert_keys::Key> members;
};

const Shape* shapeIn(std::span<const KeyFacts> keys, std::string_view name)
{
    const auto found = std::ranges::find(keys, name, &KeyFacts::name);
    return found == keys.end() ? nullptr : found->shape;
}

/// Whether the stack's last axis is not that of an expert's own matrix.
bool isPlainlyTransposed(const StackCandidate& candidate, std::span<const KeyFacts> stacks,
                         std::span<const KeyFacts> others)
{
    const Shape* stack = shapeIn(stacks, candidate.stack.name);
    const Shape* member = shapeIn(others, candidate.members.front().name);
    return stack && member && stack->size() == 3 && member->size() == 2 && stack->back() != member->back();
}

/// Tries the matrices in the likelier way first, since square ones fit either way.
void offerStacking(EditTrials& trials, const expert_keys::Key& stack, std::span<const expert_keys::Key> members,
                   Regrouping direction, bool isLikelyTransposed)
{
    const char* verb = direction == Regrouping::Join ? "Stack" : "Unstack";
    const auto attempt = [&](bool isTransposed) {
        return trials.offer(FoundEdit::Kind::Regroup, fmt::format("{} the experts' {}", verb, stack.module),
                            "The experts lie in the order of their numbers.",
                            [&] { return stackingSteps(stack, members, isTransposed, direction); });
    };
    if (!attempt(isLikelyTransposed)) {
        attempt(!isLikelyTransposed);
    }
}

void findStacks(EditTrials& trials, std::span<const KeyFacts> stacks, std::span<const KeyFacts> others,
                Regrouping direction)
{
    const std::vector<expert_keys::Key> numbered = expertKeysIn(others, roles::Experts::Numbered);
    if (numbered.empty()) {
        return;
    }
    std::vector<StackCandidate> candidates;
    bool areTransposed = false;
    for (const expert_keys::Key& stack : expertKeysIn(stacks, roles::Experts::Stacked)) {
        StackCandidate candidate{stack, expert_keys::membersOf(stack, numbered)};
        if (!candidate.members.empty()) {
            areTransposed = areTransposed || isPlainlyTransposed(candidate, stacks, others);
            candidates.push_back(std::move(candidate));
        }
    }
    for (const auto& [stack, members] : candidates) {
        const expert_keys::Key& result = direction == Regrouping::Join ? stack : members.front();
        if (trials.isWanted(result.name)) {
            offerStacking(trials, stack, members, direction, areTransposed);
        }
    }
}

} // namespace

void offerRegroupings(EditTrials& trials, std::span<const KeyFacts> missing, std::span<const KeyFacts> extra)
{
    findFusions(trials, missing, extra, Regrouping::Join);
    findFusions(trials, extra, missing, Regrouping::Separate);
    findStacks(trials, missing, extra, Regrouping::Join);
    findStacks(trials, extra, missing, Regrouping::Separate);
}

} // namespace shardwright
