// What the keys of a log seem to show, against what the checkpoint shows.

#include "core/checkpoint/files_beside.h"
#include "core/explain/causes.h"
#include "core/explain/deliberation.h"
#include "core/explain/first_refusal.h"
#include "core/explain/gguf_remedies.h"
#include "core/explain/log_messages.h"
#include "core/explain/saved_layout.h"
#include "core/explain/second_thoughts.h"
#include "core/explain/trials.h"
#include "core/model/catalogue/catalogue.h"
#include "core/model/identity.h"
#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"

#include <algorithm>

namespace shardwright::logs {
namespace {

bool mendsConfig(const Suspect& suspect)
{
    return suspect.is("config-mismatch") && !suspect.cause.fixes.empty();
}

/// The loader went by a stale config, read other files too, or missed tensors that only have other names.
bool accountsForAllKeys(const Suspect& suspect)
{
    const bool isSureRenaming = suspect.cause.id == cause_ids::renamed && suspect.diagnosis->isFixLossless;
    const bool isGapInGguf = suspect.is("missing-tensor") && suspect.cause.id == cause_ids::configMismatch;
    return mendsConfig(suspect) || suspect.is("shadowed-weights") || isSureRenaming || isGapInGguf;
}

/// Whether the loader met a tensor in another shape than the opened weights have it in.
bool logsShapeOfOtherFile(const Deliberation& state)
{
    return std::ranges::any_of(state.answer.log.mismatches, [&](const ShapeMismatch& mismatch) {
        const Tensor* stored = state.checkpoint->find(mismatch.key);
        return stored && stored->shape == mismatch.model;
    });
}

/// Whether the finding is the reason behind what the keys show.
bool liesBehindKeys(const Deliberation& state, const Suspect& suspect)
{
    const std::string& id = suspect.cause.id;
    // A converter gives the model a row for each of the tokenizer's tokens, which transformers does not.
    if (id == cause_ids::tokenizerMismatch && isAboutConvertedCopy(state.answer.log, *state.checkpoint)) {
        return state.keysShow(cause_ids::resized);
    }
    if (!suspect.isFault || suspect.is("missing-module")) {
        return false;
    }
    // A loader that only finds other shapes has found the names, so the script deals with the wrapper.
    if (suspect.is("wrapper-prefix") && state.answer.log.missing.keys.empty() && !state.answer.log.mismatches.empty()) {
        return false;
    }
    // A loader that misses the embedding too has not found the names, and a flag would not help it.
    if (suspect.is("tie-mismatch") && suspect.cause.fixes.empty() &&
        std::ranges::any_of(state.answer.log.missing.keys, isTokenEmbedding) &&
        state.keysShow(cause_ids::differentArchitecture)) {
        return false;
    }
    if (state.isForLlamaCpp() && mendsConfig(suspect)) { // It asks for the tensors that the metadata calls for.
        return true;
    }
    if (suspect.is("shadowed-weights") && logsShapeOfOtherFile(state)) {
        return true;
    }
    // Spare buffers are harmless, so the error after them has another cause.
    const bool showsOnlyBuffers = state.ofKeys.size() == 1 && state.keysShow(cause_ids::staleBuffers);
    if (showsOnlyBuffers && state.answer.log.showsError && isRoutineReport(state.answer.log, state.ofKeys)) {
        return true;
    }
    if (state.keysShow(id)) { // These say what the keys do, and name the setting that is at fault.
        return suspect.is("quantization-mismatch") || suspect.is("stale-quantization");
    }
    if (state.checkpoint->tensors.empty()) {
        return true;
    }
    if (id == cause_ids::damagedFile) {
        // An index without its shards stands in for a list of keys.
        return std::ranges::any_of(state.checkpoint->shards,
                                   [](const Shard& shard) { return shard.state != ShardState::Missing; });
    }
    const bool areUnexplained = state.keysShow(cause_ids::differentArchitecture) && !state.keysShow(cause_ids::layout);
    if (id == cause_ids::configMismatch) {
        const bool showsOtherRows = state.keysShow(cause_ids::resized) || state.keysShow(cause_ids::differentHead);
        const bool mendsLayout = state.keysShow(cause_ids::layout) && mendsConfig(suspect);
        return areUnexplained || mendsLayout || (showsOtherRows && suspect.is("config-mismatch"));
    }
    if (id == cause_ids::tokenizerMismatch) {
        return state.keysShow(cause_ids::resized);
    }
    return areUnexplained && id != cause_ids::differentHead;
}

/// A loader that does not know a field takes a default, and then finds other shapes in the tensors that it sizes.
std::optional<Cause> newerFieldBehindShapes(const Deliberation& state)
{
    for (const Suspect& suspect : state.suspects) {
        if (suspect.is("needs-newer-loader") && suspect.sizesAnyOf(state.answer.log.mismatches, *state.checkpoint)) {
            return suspect.cause;
        }
    }
    return std::nullopt;
}

/// Keys that seem to be of another model often have a nearer cause, or else the loader is at fault.
void lookBehindOtherArchitecture(Deliberation& state)
{
    const LoaderLog& log = state.answer.log;
    std::optional<Cause> nearer = newerFieldBehindShapes(state);
    if (!nearer) {
        nearer = causeBehindOtherArchitecture(log, *state.checkpoint);
    }
    if (nearer) {
        std::erase_if(state.ofKeys, [](const Cause& each) { return each.id == cause_ids::differentArchitecture; });
        state.addUnlessTold(std::move(*nearer));
        return;
    }

    std::optional<Cause> ofLoader = faultOfLoader(log, *state.checkpoint, state.examination);
    if (!ofLoader && state.ofKeys.size() == 1 && hasOwnBytes(*state.checkpoint)) {
        ofLoader = likelyFaultOfLoader(log, *state.checkpoint, state.examination);
    }
    if (ofLoader) {
        state.addUnlessTold(std::move(*ofLoader));
    }
}

/// A loader that builds the config's own class wants no other head than the file has. And llama.cpp has learned,
/// one architecture after another, to do without a head that is tied, and to take q, k and v either way.
void lookBehindHeadOrFusion(Deliberation& state)
{
    const LoaderLog& log = state.answer.log;
    const bool missesAttention = log.missing.keys.size() == 1 && contains(log.missing.keys.front(), ".attn_");
    std::optional<Cause> ofLoader;
    if (state.keysShow(cause_ids::differentHead) || (state.keysShow(cause_ids::tied) && state.isForLlamaCpp())) {
        ofLoader = faultOfLoader(log, *state.checkpoint, state.examination);
    } else if (state.keysShow(cause_ids::fused) && state.isForLlamaCpp() && missesAttention) {
        ofLoader = likelyFaultOfLoader(log, *state.checkpoint, state.examination);
    }
    if (ofLoader) {
        state.addUnlessTold(std::move(*ofLoader));
    }
}

/// The checkpoint fits its own class, and the log names a class of another family.
bool buildsOtherKnownModel(const Deliberation& state)
{
    const catalogue::Catalogue& all = catalogue::Catalogue::builtIn();
    const catalogue::Entry* built = all.entryOf(state.answer.log.modelClass);
    return built && state.examination.verdict.answer == Verdict::Answer::Loads &&
           built != all.entryOf(identify(*state.checkpoint).className);
}

/// transformers reports the names that it gave the keys, so the rules of its log may miss those in the file. And names
/// that seem to need a rule may be those of the class under another flag.
std::optional<Cause> betterFixOfClass(const Deliberation& state)
{
    const LoaderLog& log = state.answer.log;
    const bool isOfClassLoader = log.loader.name == transformersLoaderName || log.loader.name == diffusersLoaderName;
    const bool buildsOwnClass = log.modelClass.empty() || log.modelClass == identify(*state.checkpoint).className;
    if (!isOfClassLoader || !buildsOwnClass || !state.keysShow(cause_ids::renamed)) {
        return std::nullopt;
    }
    for (const Suspect& suspect : state.suspects) {
        if (!suspect.isFault || !accountsForAllKeys(suspect) || suspect.cause.fixes.empty()) {
            continue;
        }
        const Recipe ofClass = Explanation{.causes = {suspect.cause}}.recipe();
        const Recipe ofLog = Explanation{.causes = state.ofKeys}.recipe();
        const bool isNeeded = mendsConfig(suspect) || !fitsAfter(ofLog, *state.checkpoint, state.monitor);
        if (isNeeded && fitsAfter(ofClass, *state.checkpoint, state.monitor)) {
            return suspect.cause;
        }
    }
    return std::nullopt;
}

/// Renaming them too would then undo the fix. A log about another checkpoint renames none of this one's tensors.
bool areNamesRightForMendedConfig(const Deliberation& state)
{
    if (!state.checkpoint) {
        return false;
    }
    const auto isStored = [&](const auto& names) { return state.checkpoint->find(names.first) != nullptr; };
    return std::ranges::any_of(state.answer.renames, isStored) &&
           fitsAfter(state.answer.recipe(), *state.checkpoint, state.monitor);
}

/// The cause that makes all that the keys seem to show beside the point, if there is one.
std::optional<Cause> causeInPlaceOfKeys(const Deliberation& state)
{
    if (std::optional<Cause> ofExperts = findExpertsAsInMemory(state.answer.log, *state.checkpoint, state.monitor)) {
        return ofExperts;
    }
    if (std::optional<Cause> ofOrder = findMissedKeysBeside(state.answer.log, *state.checkpoint, state.monitor)) {
        return ofOrder;
    }
    if (std::optional<Cause> ofClass = betterFixOfClass(state)) {
        return ofClass;
    }
    if (std::optional<Cause> ofGuess = findWronglyGuessedConfig(state.answer.log, *state.checkpoint);
        ofGuess && !state.hasFault()) {
        return ofGuess;
    }
    if (std::optional<Cause> ofBiases = findFillerBiases(state.answer.log, *state.checkpoint)) {
        return ofBiases;
    }
    if (std::optional<Cause> ofHead = findQuantizedTiedHead(state.answer.log, *state.checkpoint);
        ofHead && state.examination.verdict.answer != Verdict::Answer::WillNotLoad) {
        return ofHead;
    }
    const bool seemsOtherBody = state.keysShow(cause_ids::renamed) || state.keysShow(cause_ids::differentArchitecture);
    if (seemsOtherBody && state.examination.verdict.answer == Verdict::Answer::Loads) {
        if (std::optional<Cause> ofTask = findClassOfOtherTask(state.answer.log, *state.checkpoint)) {
            return ofTask;
        }
    }
    const bool isOfTransformers = state.answer.log.loader.name == transformersLoaderName;
    // A model of text and images has a model of another family inside it.
    const bool hasInnerModel = state.checkpoint->config() && state.checkpoint->config()->has("text_config");
    if (isOfTransformers && !hasInnerModel && state.keysShow(cause_ids::renamed) && buildsOtherKnownModel(state)) {
        return causeOfOtherClass(state.answer.log, *state.checkpoint);
    }
    // Two parts of a pipeline are built of like blocks, whose names pair up by chance.
    if (state.keysShow(cause_ids::differentArchitecture) || buildsOtherKnownModel(state)) {
        return causeOfOtherComponent(state.answer.log, *state.checkpoint);
    }
    // Made-up rows are no fix for a loader that misreads the size of the vocabulary.
    if (state.ofKeys.size() == 1 && state.keysShow(cause_ids::resized) && isServingLoader(state.answer.log.loader) &&
        !state.hasFault()) {
        std::optional<Cause> ofLoader = faultOfLoader(state.answer.log, *state.checkpoint, state.examination);
        if (ofLoader) {
            ofLoader->evidence = state.ofKeys.front().evidence;
        }
        return ofLoader;
    }
    return std::nullopt;
}

} // namespace

void addCausesOfKeys(Deliberation& state)
{
    for (const Suspect& suspect : state.suspects) {
        if (!liesBehindKeys(state, suspect)) {
            continue;
        }
        state.addUnlessTold(suspect.cause);
        if (accountsForAllKeys(suspect)) {
            std::erase_if(state.ofKeys, [](const Cause& each) {
                return each.id == cause_ids::differentArchitecture || each.id == cause_ids::layout;
            });
        }
    }

    if (state.has(cause_ids::configMismatch) && state.keysShow(cause_ids::renamed)) {
        if (state.isForLlamaCpp() || areNamesRightForMendedConfig(state)) {
            state.forgetKeys();
        }
    }
    if (state.checkpoint) {
        if (std::optional<Cause> cause = causeInPlaceOfKeys(state)) {
            state.forgetKeys();
            state.addUnlessTold(std::move(*cause));
            return;
        }
    }
    if (state.checkpoint && state.keysShow(cause_ids::differentArchitecture)) {
        lookBehindOtherArchitecture(state);
    }
    if (state.checkpoint && state.ofKeys.size() == 1 && state.answer.log.mismatches.empty()) {
        lookBehindHeadOrFusion(state);
    }
    for (Cause& cause : state.ofKeys) {
        // The config is what has to change then, and not the rows.
        if (cause.id == cause_ids::resized && state.has(cause_ids::configMismatch)) {
            cause.fixes.clear();
        }
        if (cause.id == cause_ids::differentArchitecture &&
            state.examination.verdict.answer == Verdict::Answer::Loads) {
            cause.remedy = "The file is right. " + state.examination.verdict.reason +
                           " So the script builds another class or passes other settings, or the loader is too old "
                           "for this model: update it.";
        }
        state.answer.causes.push_back(std::move(cause));
    }
}

} // namespace shardwright::logs
