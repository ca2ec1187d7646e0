#include "shardwright/analysis/rule_inference.h"

#include "shardwright/analysis/internal/substitution_search.h"
#include "shardwright/base/error.h"
#include "shardwright/base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace shardwright {
namespace {

using inference::Chain;
using inference::Judgement;
using inference::Pairing;
using inference::Substitution;

Chain searchGreedily(Pairing& pairing, const Monitor& monitor)
{
    constexpr std::size_t mostRules = 96;
    Chain chain;
    while (chain.size() < mostRules) {
        auto found = inference::findSubstitutions(pairing, monitor);
        // A guess could pair the layers that a shift leaves over, so the shift goes first.
        if (!found || found->chain.back().judgement.kind == Judgement::Kind::Guess) {
            if (auto shifts = inference::findIndexShifts(pairing, monitor)) {
                found = std::move(shifts);
            }
        }
        if (!found) {
            break;
        }
        chain.insert(chain.end(), found->chain.begin(), found->chain.end());
        pairing.commit(std::move(found->outcome));
    }
    return chain;
}

/// Whether the chain, applied to the names as stored, gives these keys the names that they have now.
bool reproduces(const Chain& chain, const Pairing& pairing, std::span<const std::uint32_t> keys)
{
    try {
        const std::vector<Renamer> renamers = inference::compile(chain);
        return std::ranges::all_of(keys, [&](std::uint32_t key) {
            const std::string_view stored = pairing.left()[key].name;
            return inference::applyChain(renamers, stored).value_or(std::string(stored)) == pairing.name(key);
        });
    } catch (const Error&) {
        return false;
    }
}

/// Drops the rules that later ones made needless, and joins those that differ in one word.
Chain simplified(Chain chain, const Pairing& pairing, const Monitor& monitor)
{
    std::vector<std::uint32_t> all(pairing.left().size());
    std::iota(all.begin(), all.end(), 0U);
    const std::vector<std::uint32_t> sample = chain.size() > 1 ? inference::sampleKeys(pairing, all, 1000) : all;
    const auto adopt = [&](Chain shorter, std::size_t without) {
        monitor.throwIfCancelled();
        shorter.erase(shorter.begin() + static_cast<std::ptrdiff_t>(without));
        const bool holds = reproduces(shorter, pairing, sample) && reproduces(shorter, pairing, all);
        if (holds) {
            chain = std::move(shorter);
        }
        return holds;
    };
    for (std::size_t rule = chain.size(); rule-- > 0 && chain.size() > 1;) {
        bool isGone = adopt(chain, rule);
        for (std::size_t earlier = 0; earlier < rule && !isGone; ++earlier) {
            if (const auto both = merged(chain[earlier], chain[rule])) {
                Chain joined = chain;
                joined[earlier] = *both;
                isGone = adopt(std::move(joined), rule);
            }
        }
    }
    return chain;
}

/// Some keys of any two models pair up by chance. Rules count only if they bring much of the smaller side together.
bool looksRelated(const Pairing& pairing, const Chain& chain)
{
    const std::size_t paired = pairing.left().size() - pairing.looseLeft().size();
    const bool hasGuess = std::ranges::any_of(
        chain, [](const Substitution& rule) { return rule.judgement.kind == Judgement::Kind::Guess; });
    return paired * (hasGuess ? 2 : 3) >= std::min(pairing.left().size(), pairing.right().size());
}

InferredRule describeRule(const Substitution& substitution, std::span<const std::uint32_t> moved,
                          const Pairing& pairing)
{
    InferredRule rule{.rule = substitution.rule(), .title = substitution.title(), .renamed = moved.size()};
    std::size_t agreeing = 0;
    std::size_t differing = 0;
    for (const std::uint32_t key : moved) {
        if (const KeyFacts* other = pairing.counterpart(pairing.name(key))) {
            ++rule.paired;
            differing += pairing.fit(key) == Pairing::Fit::ShapeDiffers ? 1 : 0;
            agreeing += pairing.fit(key) == Pairing::Fit::Good && other->shape && pairing.left()[key].shape ? 1 : 0;
        }
    }
    const std::string wrapper = substitution.wrapper();
    const Judgement::Kind kind = substitution.judgement.kind;
    rule.reason = wrapper.empty() ? "" : "Added by " + wrapper + ". ";
    rule.reason += fmt::format("Matches {} of {}; ", groupDigits(rule.paired), countOf(rule.renamed, "key"));
    if (differing > 0) {
        rule.reason += fmt::format("the shapes of {} differ.", groupDigits(differing));
    } else {
        rule.reason += agreeing > 0 ? "all shapes agree." : "shapes are unknown.";
    }
    if (kind == Judgement::Kind::Guess) {
        rule.reason += " The words are unrelated, so check that they name the same part.";
    }
    const bool isConfirmed = differing == 0 && (agreeing > 0 || !wrapper.empty());
    if (kind == Judgement::Kind::Structural && isConfirmed) {
        rule.confidence = Confidence::Sure;
    } else if (kind != Judgement::Kind::Guess || agreeing >= 8) {
        rule.confidence = Confidence::Likely;
    }
    return rule;
}

/// Applies the rules one at a time from the start, as a recipe will, and stops at one that would collide there.
std::vector<InferredRule> replay(const Chain& chain, Pairing& pairing)
{
    std::vector<std::vector<std::uint32_t>> moved;
    std::vector<bool> needsEarlier;
    pairing.reset();
    for (const Substitution& substitution : chain) {
        inference::Outcome outcome = pairing.evaluate({substitution}, Pairing::Breaking::IsAllowed);
        if (outcome.isHarmful || outcome.moves.empty()) {
            break;
        }
        const Renamer renamer(substitution.rule());
        const auto worksAlone = [&](const auto& move) { return renamer(pairing.left()[move.first].name).has_value(); };
        needsEarlier.push_back(!moved.empty() &&
                               (substitution.shift != 0 || !std::ranges::all_of(outcome.moves, worksAlone)));
        std::ranges::transform(outcome.moves, std::back_inserter(moved.emplace_back()),
                               [](const auto& move) { return move.first; });
        pairing.commit(std::move(outcome));
    }
    std::vector<InferredRule> rules;
    for (std::size_t i = 0; i < moved.size(); ++i) {
        rules.push_back(describeRule(chain[i], moved[i], pairing));
        rules.back().needsEarlierRules = needsEarlier[i];
    }
    return rules;
}

} // namespace

std::string_view confidenceName(Confidence confidence)
{
    if (confidence == Confidence::Sure) {
        return "sure";
    }
    return confidence == Confidence::Likely ? "likely" : "possible";
}

Inference inferRules(std::span<const KeyFacts> left, std::span<const KeyFacts> right, const Monitor& monitor)
{
    Pairing pairing(left, right);
    Inference inference;
    if (const Chain chain = searchGreedily(pairing, monitor); !chain.empty()) {
        inference.rules = replay(looksRelated(pairing, chain) ? simplified(chain, pairing, monitor) : Chain(), pairing);
    }
    inference.names.reserve(left.size());
    for (std::uint32_t key = 0; key < left.size(); ++key) {
        inference.names.emplace_back(pairing.name(key));
    }
    return inference;
}

} // namespace shardwright
