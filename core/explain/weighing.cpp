#include "core/explain/weighing.h"

#include "core/explain/causes.h"
#include "core/explain/causes_of_findings.h"
#include "core/explain/first_refusal.h"
#include "core/explain/gguf_remedies.h"
#include "core/explain/inquiries.h"
#include "core/explain/log_messages.h"
#include "core/explain/open_questions.h"
#include "core/explain/saved_layout.h"
#include "core/explain/second_thoughts.h"
#include "core/explain/silent_faults.h"
#include "core/formats/container.h"
#include "core/model/catalogue/catalogue.h"
#include "core/model/identity.h"
#include "shardwright/base/text.h"

#include <algorithm>

namespace shardwright::logs {
namespace {

class Weighing {
public:
    Weighing(Explanation ofKeys, const Checkpoint* checkpoint, const Monitor& monitor)
        : m_answer(std::move(ofKeys)), m_checkpoint(checkpoint), m_monitor(monitor)
    {
        m_ofKeys.swap(m_answer.causes);
        if (checkpoint) {
            m_examination = examine(*checkpoint, monitor);
            m_suspects = suspectsAmong(m_examination.diagnoses, *checkpoint);
        }
        if (m_answer.log.showsError) {
            std::erase_if(m_suspects, [](const Suspect& suspect) { return suspect.raisesNoError; });
        }
    }

    Explanation conclude()
    {
        weighComplaints();
        if (m_ofKeys.empty()) {
            addFaultsOfCheckpoint();
        } else {
            addCausesOfKeys();
        }
        addOtherNewerFields();
        if (m_checkpoint && !hasFault()) {
            offerOwnConversion(m_answer, *m_checkpoint, m_monitor);
        }

        const bool saysAllIsWell = !m_answer.remarks.empty() && !m_answer.log.showsError;
        if (m_restsOnGuess || (m_answer.causes.empty() && !saysAllIsWell)) {
            addOpenQuestions(m_answer, m_checkpoint, m_examination.verdict);
        }
        return std::move(m_answer);
    }

private:
    bool has(std::string_view id) const { return std::ranges::count(m_answer.causes, id, &Cause::id) > 0; }
    bool keysShow(std::string_view id) const { return std::ranges::count(m_ofKeys, id, &Cause::id) > 0; }

    bool hasFault() const { return std::ranges::any_of(m_suspects, &Suspect::isFault); }
    bool isForLlamaCpp() const { return m_checkpoint && containerOf(*m_checkpoint).runtime == Runtime::LlamaCpp; }

    void addUnlessTold(Cause cause)
    {
        if (!has(cause.id)) {
            m_answer.causes.push_back(std::move(cause));
        }
    }

    /// Only the most telling message counts, since the later ones of a chain pass it on in vaguer words.
    void weighComplaints()
    {
        // People paste several tries together. The one that a fault of the checkpoint bears out is the one to explain.
        std::vector<Complaint> complaints = m_answer.log.complaints;
        std::ranges::stable_partition(complaints, [this](const Complaint& each) { return isBorneOut(each); });

        if (std::ranges::any_of(complaints, [this](const Complaint& each) { return excusesAllKeys(each); })) {
            forgetKeys();
        }

        for (const Complaint& complaint : complaints) {
            const Symptom& symptom = symptomOf(complaint);
            if (!m_ofKeys.empty() && !outweighsKeys(symptom)) {
                continue;
            }
            if (m_checkpoint && yieldsToAnother(symptom)) {
                continue;
            }
            // A remark on a warning leaves an error beside it unexplained.
            const bool isTold = !m_answer.remarks.empty() && (symptom.usual.id.empty() || !m_answer.log.showsError);
            if (isTold) {
                continue;
            }
            weigh(symptom, complaint);
            if (!m_answer.causes.empty()) {
                return;
            }
        }
    }

    /// A harmless warning's keys are no cause, also where an error follows it.
    bool excusesAllKeys(const Complaint& complaint) const
    {
        const Symptom& symptom = symptomOf(complaint);
        const bool isHarmless = symptom.weight == Symptom::Weight::Warning && symptom.usual.id.empty();
        return isHarmless && symptom.explainsKeys && !listsOtherKeys(symptom);
    }

    bool isBorneOut(const Complaint& complaint) const
    {
        const Symptom& symptom = symptomOf(complaint);
        const Suspect* behind = suspectBehind(symptom);
        return symptom.weight == Symptom::Weight::Sure && behind && behind->isFault;
    }

    bool yieldsToAnother(const Symptom& symptom) const
    {
        return std::ranges::any_of(m_answer.log.complaints, [&](const Complaint& other) {
            return std::ranges::count(symptom.yieldsTo, other.symptom) > 0;
        });
    }

    bool outweighsKeys(const Symptom& symptom) const
    {
        if (symptom.weight == Symptom::Weight::Sure || symptom.explainsKeys) {
            return true;
        }
        // A weight without data may well be one that the report named.
        const bool mayFollowFromKeys = symptom.usual.id == cause_ids::offloaded || symptom.usual.id == cause_ids::tied;
        return symptom.weight == Symptom::Weight::Vague && !mayFollowFromKeys &&
               isRoutineReport(m_answer.log, m_ofKeys);
    }

    /// Null if no finding would account for the symptom.
    const Suspect* suspectBehind(const Symptom& symptom) const
    {
        for (const std::string& sought : symptom.findings) {
            for (const Suspect& suspect : m_suspects) {
                // A note matters only to the loaders that it is about.
                const bool counts = suspect.isFault || suspect.cause.id == symptom.usual.id;
                if (counts && suspect.is(sought)) {
                    return &suspect;
                }
            }
        }
        return nullptr;
    }

    /// Adds nothing if the checkpoint shows that the symptom does not apply.
    void weigh(const Symptom& symptom, const Complaint& complaint)
    {
        const Suspect* behind = suspectBehind(symptom);
        Cause cause = behind ? behind->cause : symptom.usual;
        cause.evidence.insert(cause.evidence.begin(), evidenceLine("in the log", complaint.line));

        Outcome outcome = Outcome::Settled;
        if (!behind) {
            outcome = inquire({symptom, complaint, m_checkpoint, m_examination.verdict, hasFault()}, cause);
        }
        const bool isIdleClue = symptom.weight == Symptom::Weight::Clue && outcome == Outcome::Open;
        if (outcome == Outcome::Dismissed || isIdleClue) {
            return;
        }
        if (symptom.explainsKeys && !listsOtherKeys(symptom)) {
            forgetKeys();
        }
        if (cause.id.empty()) {
            m_answer.remarks.push_back(std::move(cause));
            return;
        }
        const bool isGuess = symptom.weight == Symptom::Weight::Guess;
        if (isGuess) {
            if (hasFault()) {
                return; // What is wrong with the checkpoint is known, and a guess would only distract from it.
            }
            addEvidenceLine(cause, "a guess", "This message is not known, so this goes by its words.");
            m_restsOnGuess = true;
        }

        // A fault that is there outranks one that is only usual.
        if (outcome == Outcome::Open) {
            for (const Suspect& suspect : m_suspects) {
                if (suspect.isFault && std::ranges::count(symptom.alternatives, suspect.cause.id) > 0) {
                    addUnlessTold(suspect.cause);
                }
            }
        }
        addUnlessTold(std::move(cause));
    }

    /// A harmless warning accounts for its own few keys, and not for those of an error beside it.
    bool listsOtherKeys(const Symptom& symptom) const
    {
        const LoaderLog& log = m_answer.log;
        const auto isQuoted = [&](const std::string& key) {
            return std::ranges::any_of(log.complaints, [&](const Complaint& each) { return contains(each.line, key); });
        };
        const bool hasOthers = !log.unexpected.keys.empty() || !log.mismatches.empty() || !log.shared.empty() ||
                               !std::ranges::all_of(log.missing.keys, isQuoted);
        return symptom.weight == Symptom::Weight::Warning && hasOthers;
    }

    void forgetKeys()
    {
        m_ofKeys.clear();
        m_answer.rules.clear();
        m_answer.renames.clear();
        m_answer.notes.clear();
        m_answer.isAboutOtherCheckpoint = false;
    }

    static bool isSilentFault(const Suspect& suspect)
    {
        // A newer field has a fix only where an older loader would take other values.
        const bool misleadsOlderLoader = suspect.is("needs-newer-loader config.json") && !suspect.cause.fixes.empty();
        return misleadsOlderLoader || suspect.is("template-mismatch") || suspect.is("stop-token");
    }

    static bool mendsConfig(const Suspect& suspect)
    {
        return suspect.is("config-mismatch") && !suspect.cause.fixes.empty();
    }

    /// The loader went by a stale config, read other files too, or missed tensors that only have other names.
    static bool accountsForAllKeys(const Suspect& suspect)
    {
        const bool isSureRenaming = suspect.cause.id == cause_ids::renamed && suspect.diagnosis->isFixLossless;
        return mendsConfig(suspect) || suspect.is("shadowed-weights") || isSureRenaming;
    }

    /// Whether the finding is the reason behind what the keys show.
    bool liesBehindKeys(const Suspect& suspect) const
    {
        const std::string& id = suspect.cause.id;
        // A converter gives the model a row for each of the tokenizer's tokens, which transformers does not.
        if (id == cause_ids::tokenizerMismatch && isAboutConvertedCopy(m_answer.log, *m_checkpoint)) {
            return keysShow(cause_ids::resized);
        }
        if (!suspect.isFault || suspect.is("missing-module")) {
            return false;
        }
        if (keysShow(id)) { // These say what the keys do, and name the setting that is at fault.
            return suspect.is("quantization-mismatch") || suspect.is("stale-quantization");
        }
        if (m_checkpoint->tensors.empty()) {
            return true;
        }
        if (id == cause_ids::damagedFile) {
            // An index without its shards stands in for a list of keys.
            return std::ranges::any_of(m_checkpoint->shards,
                                       [](const Shard& shard) { return shard.state != ShardState::Missing; });
        }
        const bool areUnexplained = keysShow(cause_ids::differentArchitecture) && !keysShow(cause_ids::layout);
        if (id == cause_ids::configMismatch) {
            const bool showsOtherRows = keysShow(cause_ids::resized) || keysShow(cause_ids::differentHead);
            const bool mendsLayout = keysShow(cause_ids::layout) && mendsConfig(suspect);
            return areUnexplained || mendsLayout || (showsOtherRows && suspect.is("config-mismatch"));
        }
        if (id == cause_ids::tokenizerMismatch) {
            return keysShow(cause_ids::resized);
        }
        return areUnexplained && id != cause_ids::differentHead;
    }

    /// A loader that does not know a field takes a default, and then finds other shapes in the tensors that it sizes.
    std::optional<Cause> newerFieldBehindShapes() const
    {
        for (const Suspect& suspect : m_suspects) {
            if (suspect.is("needs-newer-loader") && suspect.sizesAnyOf(m_answer.log.mismatches, *m_checkpoint)) {
                return suspect.cause;
            }
        }
        return std::nullopt;
    }

    /// Keys that seem to be of another model often have a nearer cause, or else the loader is at fault.
    void lookBehindOtherArchitecture()
    {
        const LoaderLog& log = m_answer.log;
        std::optional<Cause> nearer = newerFieldBehindShapes();
        if (!nearer) {
            nearer = causeBehindOtherArchitecture(log, *m_checkpoint);
        }
        if (nearer) {
            std::erase_if(m_ofKeys, [](const Cause& each) { return each.id == cause_ids::differentArchitecture; });
            addUnlessTold(std::move(*nearer));
            return;
        }

        std::optional<Cause> ofLoader = faultOfLoader(log, *m_checkpoint, m_examination);
        if (!ofLoader && m_ofKeys.size() == 1 && hasOwnBytes(*m_checkpoint)) {
            ofLoader = likelyFaultOfLoader(log, *m_checkpoint, m_examination);
        }
        if (ofLoader) {
            addUnlessTold(std::move(*ofLoader));
        }
    }

    /// A loader that builds the config's own class wants no other head than the file has. And llama.cpp has learned,
    /// one architecture after another, to do without a head that is tied, and to take q, k and v either way.
    void lookBehindHeadOrFusion()
    {
        const LoaderLog& log = m_answer.log;
        const bool missesAttention = log.missing.keys.size() == 1 && contains(log.missing.keys.front(), ".attn_");
        std::optional<Cause> ofLoader;
        if (keysShow(cause_ids::differentHead) || (keysShow(cause_ids::tied) && isForLlamaCpp())) {
            ofLoader = faultOfLoader(log, *m_checkpoint, m_examination);
        } else if (keysShow(cause_ids::fused) && isForLlamaCpp() && missesAttention) {
            ofLoader = likelyFaultOfLoader(log, *m_checkpoint, m_examination);
        }
        if (ofLoader) {
            addUnlessTold(std::move(*ofLoader));
        }
    }

    /// The checkpoint fits its own class, and the log names a class of another family.
    bool buildsOtherKnownModel() const
    {
        const catalogue::Catalogue& all = catalogue::Catalogue::builtIn();
        const catalogue::Entry* built = all.entryOf(m_answer.log.modelClass);
        return built && m_examination.verdict.answer == Verdict::Answer::Loads &&
               built != all.entryOf(identify(*m_checkpoint).className);
    }

    /// The cause that makes all that the keys seem to show beside the point, if there is one.
    std::optional<Cause> causeInPlaceOfKeys() const
    {
        if (std::optional<Cause> ofExperts = findExpertsAsInMemory(m_answer.log, *m_checkpoint, m_monitor)) {
            return ofExperts;
        }
        if (std::optional<Cause> ofGuess = findWronglyGuessedConfig(m_answer.log, *m_checkpoint);
            ofGuess && !hasFault()) {
            return ofGuess;
        }
        if (std::optional<Cause> ofBiases = findFillerBiases(m_answer.log, *m_checkpoint)) {
            return ofBiases;
        }
        const bool isOfTransformers = m_answer.log.loader.name == transformersLoaderName;
        if (isOfTransformers && keysShow(cause_ids::renamed) && buildsOtherKnownModel()) {
            return causeOfOtherClass(m_answer.log, *m_checkpoint);
        }
        // Two parts of a pipeline are built of like blocks, whose names pair up by chance.
        if (keysShow(cause_ids::differentArchitecture) || buildsOtherKnownModel()) {
            return causeOfOtherComponent(m_answer.log, *m_checkpoint);
        }
        // Made-up rows are no fix for a loader that misreads the size of the vocabulary.
        if (m_ofKeys.size() == 1 && keysShow(cause_ids::resized) && isServingLoader(m_answer.log.loader) &&
            !hasFault()) {
            std::optional<Cause> ofLoader = faultOfLoader(m_answer.log, *m_checkpoint, m_examination);
            if (ofLoader) {
                ofLoader->evidence = m_ofKeys.front().evidence;
            }
            return ofLoader;
        }
        return std::nullopt;
    }

    void addCausesOfKeys()
    {
        for (const Suspect& suspect : m_suspects) {
            if (!liesBehindKeys(suspect)) {
                continue;
            }
            addUnlessTold(suspect.cause);
            if (accountsForAllKeys(suspect)) {
                std::erase_if(m_ofKeys, [](const Cause& each) {
                    return each.id == cause_ids::differentArchitecture || each.id == cause_ids::layout;
                });
            }
        }

        if (m_checkpoint) {
            if (std::optional<Cause> cause = causeInPlaceOfKeys()) {
                forgetKeys();
                addUnlessTold(std::move(*cause));
                return;
            }
        }
        if (m_checkpoint && keysShow(cause_ids::differentArchitecture)) {
            lookBehindOtherArchitecture();
        }
        if (m_checkpoint && m_ofKeys.size() == 1 && m_answer.log.mismatches.empty()) {
            lookBehindHeadOrFusion();
        }
        for (Cause& cause : m_ofKeys) {
            // The config is what has to change then, and not the rows.
            if (cause.id == cause_ids::resized && has(cause_ids::configMismatch)) {
                cause.fixes.clear();
            }
            if (cause.id == cause_ids::differentArchitecture &&
                m_examination.verdict.answer == Verdict::Answer::Loads) {
                cause.remedy = "The file is right. " + m_examination.verdict.reason +
                               " So the script builds another class or passes other settings, or the loader is too old "
                               "for this model: update it.";
            }
            m_answer.causes.push_back(std::move(cause));
        }
    }

    /// Whatever would stop the checkpoint is worth knowing, even if the log does not tell of it.
    void addFaultsOfCheckpoint()
    {
        const LoaderLog& log = m_answer.log;
        const bool loadsAndMisbehaves = !log.showsError && m_answer.causes.empty() && m_answer.remarks.empty();
        for (const Suspect& suspect : m_suspects) {
            if (suspect.isFault || (loadsAndMisbehaves && isSilentFault(suspect))) {
                addUnlessTold(suspect.cause);
            }
        }
        if (loadsAndMisbehaves && m_checkpoint) {
            for (Cause& cause : faultsInTokenRows(*m_checkpoint)) {
                addUnlessTold(std::move(cause));
            }
        }
    }

    /// A loader that fails on one field of transformers 5 gets past that, and then misreads the others.
    void addOtherNewerFields()
    {
        const auto isTold = [&](const Suspect& suspect) {
            return std::ranges::count(m_answer.causes, suspect.cause.message, &Cause::message) > 0;
        };
        std::vector<Suspect> newer = m_suspects;
        std::erase_if(newer, [](const Suspect& each) { return !each.is("needs-newer-loader"); });
        // Ollama's converter reads a config as transformers 4 does, whatever else stopped it.
        const bool isImportedByOllama = m_answer.log.loader.name == ollamaLoaderName && !isForLlamaCpp();
        if (std::ranges::none_of(newer, isTold)) {
            const bool willBeTriedAgain = isImportedByOllama && !m_answer.causes.empty();
            std::erase_if(newer, [&](const Suspect& each) {
                return !willBeTriedAgain || !each.is("needs-newer-loader config.json");
            });
        }
        for (const Suspect& suspect : newer) {
            if (!isTold(suspect) && !suspect.cause.fixes.empty()) {
                m_answer.causes.push_back(suspect.cause);
                if (isImportedByOllama) {
                    m_answer.causes.back().remedy += " Ollama's converter needs that too.";
                }
            }
        }
    }

    Explanation m_answer;
    const Checkpoint* m_checkpoint;
    const Monitor& m_monitor;
    std::vector<Cause> m_ofKeys;
    bool m_restsOnGuess = false;
    Examination m_examination;
    /// They point into the examination.
    std::vector<Suspect> m_suspects;
};

} // namespace

Explanation weighEvidence(Explanation ofKeys, const Checkpoint* checkpoint, const Monitor& monitor)
{
    return Weighing(std::move(ofKeys), checkpoint, monitor).conclude();
}

} // namespace shardwright::logs
