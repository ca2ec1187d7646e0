#include "shardwright/analysis/rule_inference.h"

#include "core/compare/rule_replay.h"
#include "core/compare/substitution_search.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/key.h"
#include "shardwright/keys/vocabulary.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>
#include <utility>

namespace shardwright {
namespace {

using inference::Chain;
using inference::Pairing;
using inference::Substitution;

/// Finds the rules that only change how keys are spelled, and applies them. Empty if they would do harm.
Chain applyRespellings(Pairing& pairing)
{
    Chain chain = inference::findRespellings(pairing);
    if (chain.empty()) {
        return {};
    }
    inference::Outcome outcome = pairing.evaluate(chain);
    if (outcome.isHarmful) {
        return {};
    }
    pairing.commit(std::move(outcome));
    return chain;
}

/// Applies the best rules that it finds, again and again until there are no more.
Chain searchGreedily(Pairing& pairing, const Monitor& monitor)
{
    constexpr std::size_t mostRules = 96;
    Chain chain = applyRespellings(pairing);
    while (chain.size() < mostRules) {
        auto found = inference::findSubstitutions(pairing, monitor);
        // A guess could pair the layers that a shift leaves over, so the shift goes first.
        if (!found || found->chain.back().isGuess()) {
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
    if (chain.size() <= 1) {
        return chain;
    }

    // Most shorter chains are wrong, and a sample shows that at little cost.
    constexpr std::size_t sampleSize = 1000;
    std::vector<std::uint32_t> all(pairing.left().size());
    std::iota(all.begin(), all.end(), 0U);
    const std::vector<std::uint32_t> sample = inference::sampleKeys(pairing, all, sampleSize);
    const auto adoptWithout = [&](Chain candidate, std::size_t rule) {
        monitor.throwIfCancelled();
        candidate.erase(candidate.begin() + static_cast<std::ptrdiff_t>(rule));
        if (!reproduces(candidate, pairing, sample) || !reproduces(candidate, pairing, all)) {
            return false;
        }
        chain = std::move(candidate);
        return true;
    };

    for (std::size_t rule = chain.size(); rule-- > 0 && chain.size() > 1;) {
        bool isGone = adoptWithout(chain, rule);
        for (std::size_t earlier = 0; earlier < rule && !isGone; ++earlier) {
            if (const auto both = merged(chain[earlier], chain[rule])) {
                Chain joined = chain;
                joined[earlier] = *both;
                isGone = adoptWithout(std::move(joined), rule);
            }
        }
    }
    return chain;
}

/// Some keys of any two models pair up by chance. Rules count only if they pair a third of the smaller side, or half
/// of it if one of them is a guess.
bool looksRelated(const Pairing& pairing, const Chain& chain)
{
    const std::size_t paired = pairing.left().size() - pairing.looseLeft().size();
    const std::size_t smallerSide = std::min(pairing.left().size(), pairing.right().size());
    if (std::ranges::any_of(chain, &Substitution::isGuess)) {
        return paired * 2 >= smallerSide;
    }
    return paired * 3 >= smallerSide;
}

/// The key without each of its numbers in turn, and without the dot or the underscore before that number.
std::vector<std::string> withoutOneNumber(std::string_view key)
{
    std::vector<std::string> shorter;
    for (std::size_t at = 1; at < key.size(); ++at) {
        if (!isDigit(key[at]) || isDigit(key[at - 1])) {
            continue;
        }
        const bool followsMark = key[at - 1] == '.' || key[at - 1] == '_';
        const std::size_t end = std::min(key.find_first_not_of("0123456789", at), key.size());
        shorter.push_back(std::string(key.substr(0, followsMark ? at - 1 : at)).append(key.substr(end)));
    }
    return shorter;
}

/// Whether a key has lost a number, as wi_0 does in becoming wi, while a loose wi_1 has as good a claim to that name.
bool picksOneOfSeveral(const Pairing& pairing)
{
    std::unordered_set<std::string> claimedByLoose;
    for (const std::uint32_t key : pairing.looseLeft()) {
        for (std::string& name : withoutOneNumber(pairing.name(key))) {
            claimedByLoose.insert(std::move(name));
        }
    }
    for (std::uint32_t key = 0; key < pairing.left().size() && !claimedByLoose.empty(); ++key) {
        const std::string name(pairing.name(key));
        if (claimedByLoose.contains(name) &&
            withoutOneNumber(name).size() < withoutOneNumber(pairing.left()[key].name).size()) {
            return true;
        }
    }
    return false;
}

Chain findChain(Pairing& pairing, const Monitor& monitor)
{
    const std::size_t looseBefore = pairing.looseLeft().size();
    const Chain chain = searchGreedily(pairing, monitor);
    const bool helps = pairing.looseLeft().size() < looseBefore && looksRelated(pairing, chain);
    if (!helps || picksOneOfSeveral(pairing)) {
        return {};
    }
    return simplified(chain, pairing, monitor);
}

/// Whether an index after the layer's own is beyond the first few. It runs on every key, so it allocates nothing.
bool isOfLaterExpert(std::string_view key)
{
    constexpr std::uint64_t expertsKept = 2;
    bool isInLayer = false;
    for (std::size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.', dot + 1)) {
        const std::string_view rest = key.substr(dot + 1);
        if (rest.empty() || !isDigit(rest.front())) {
            continue;
        }
        const auto index = indexValue(rest.substr(0, rest.find('.')));
        if (!index) {
            continue;
        }
        if (isInLayer && *index >= expertsKept) {
            return true;
        }
        isInLayer = true;
    }
    return false;
}

/// The keys without all but the first experts of each layer, which show all that the other hundreds would.
std::vector<KeyFacts> thinned(std::span<const KeyFacts> keys)
{
    std::vector<KeyFacts> few;
    for (const KeyFacts& key : keys) {
        if (!isOfLaterExpert(key.name)) {
            few.push_back(key);
        }
    }
    return few;
}

std::set<std::uint64_t> looseKinds(const Pairing& pairing)
{
    std::set<std::uint64_t> kinds;
    for (const std::uint32_t key : pairing.looseLeft()) {
        kinds.insert(inference::formOf(pairing.name(key)).words);
    }
    return kinds;
}

/// Searches a thinned copy of both sides. Nothing unless its rules do as well for all the keys as for those few.
std::optional<std::vector<InferredRule>> inferFromFew(Pairing& pairing, const Monitor& monitor)
{
    constexpr std::size_t worthThinning = 2000;
    if (pairing.left().size() < worthThinning || pairing.looseLeft().empty()) {
        return std::nullopt;
    }
    const std::vector<KeyFacts> left = thinned(pairing.left());
    const std::vector<KeyFacts> right = thinned(pairing.right());
    const bool isHalved = left.size() * 2 <= pairing.left().size();
    if (!isHalved) {
        return std::nullopt;
    }

    Pairing few(left, right);
    const Chain chain = findChain(few, monitor);
    replay(chain, few);

    std::vector<InferredRule> rules = replay(chain, pairing);
    const bool doesAsWell = rules.size() == chain.size() && std::ranges::includes(looseKinds(few), looseKinds(pairing));
    // The few cannot show that later experts are renumbered.
    if (doesAsWell && !inference::findIndexShifts(pairing, monitor)) {
        return rules;
    }
    pairing.reset();
    return std::nullopt;
}

/// Meta's and GGUF's Llama order the rows of q and k otherwise than transformers' does, and no shape shows it.
void doubtRotaryRows(InferredRule& inferred)
{
    const auto isInterleaved = [](std::string_view pattern) {
        return std::ranges::any_of(splitSegments(pattern), [](std::string_view word) {
            return vocabulary::isListed("interleaved_rotary", word);
        });
    };
    if (isInterleaved(inferred.rule.from) != isInterleaved(inferred.rule.to)) {
        inferred.confidence = Confidence::Possible;
        inferred.reason +=
            " Under these two names, a Llama orders the rows of q and k differently: renamed, it loads "
            "and gives wrong results. Use a converter. For Meta's files, open the folder that has params.json.";
    }
}

/// The gate and the up projection have the same shape, and so has the first weight of a plain feed-forward layer.
void doubtHalfOfGatedLayer(InferredRule& inferred, std::span<const std::string> renamed,
                           std::span<const KeyFacts> right)
{
    const auto isHalf = [](std::string_view word) {
        return vocabulary::means(word, "up projection") || vocabulary::means(word, "gate projection");
    };
    if (std::ranges::none_of(splitSegments(inferred.rule.to), isHalf)) {
        return;
    }
    const std::unordered_set<std::string_view> supplied(renamed.begin(), renamed.end());
    std::set<std::string_view> suppliedHalves;
    std::set<std::string_view> absentHalves;
    for (const KeyFacts& key : right) {
        const std::string_view word = lastSegment(parentKey(key.name));
        if (isHalf(word) && supplied.contains(key.name)) {
            suppliedHalves.insert(word);
        } else if (isHalf(word)) {
            absentHalves.insert(word);
        }
    }
    if (!std::ranges::includes(suppliedHalves, absentHalves)) {
        inferred.confidence = Confidence::Possible;
        inferred.reason += " Nothing supplies the other half of that gated layer, so this may be either half, or a "
                           "layer without a gate.";
    }
}

} // namespace

std::string_view confidenceName(Confidence confidence)
{
    if (confidence == Confidence::Sure) {
        return "sure";
    }
    if (confidence == Confidence::Likely) {
        return "likely";
    }
    return "possible";
}

Inference inferRules(std::span<const KeyFacts> left, std::span<const KeyFacts> right, const Monitor& monitor)
{
    Pairing pairing(left, right);
    Inference inference;
    if (auto rules = inferFromFew(pairing, monitor)) {
        inference.rules = std::move(*rules);
    } else {
        const Chain chain = findChain(pairing, monitor);
        inference.rules = replay(chain, pairing);
    }

    inference.names.reserve(left.size());
    for (std::uint32_t key = 0; key < left.size(); ++key) {
        inference.names.emplace_back(pairing.name(key));
    }
    for (InferredRule& rule : inference.rules) {
        doubtRotaryRows(rule);
        doubtHalfOfGatedLayer(rule, inference.names, right);
    }
    return inference;
}

} // namespace shardwright
