#pragma once

#include "shardwright/analysis/explain.h"

/// The messages that list no keys, and what they mean. The data is resources/symptoms.json, compiled in.
namespace shardwright::logs {

/// Messages of several loaders that say the same thing.
struct Symptom {
    /// How much it tells, from the most to the least.
    enum class Weight : std::uint8_t {
        Sure,
        Vague,      ///< It often follows from a more exact message, so it counts only without one.
        Warning,    ///< The loader went on.
        Clue,       ///< A line of the traceback. It counts only where the checkpoint settles what it means.
        Guess,      ///< Its words are typical of one cause, and count only in the line of an error that is not known.
        Bare,       ///< It says no more than that something failed, or is under way.
        Unfinished, ///< The process ended without a word. It counts only where no error and no fault is known.
    };

    struct Message {
        std::string loader;
        /// In the notation of log_words.h, in any case.
        std::string words;
        /// Other words that the log must have somewhere. Usually empty.
        std::string context;
    };

    std::string id;
    Weight weight = Weight::Sure;
    /// What it means as a rule. The id is empty if it is no fault, or tells no cause.
    Cause usual;
    /// The ids of the other causes that can bring it about.
    std::vector<std::string> alternatives;
    /// The findings that would account for it, the likeliest first. They are written as `Suspect::is` takes them.
    std::vector<std::string> findings;
    /// The names of the inquiries that look at it more closely, in their order.
    std::vector<std::string> inquiries;
    /// Symptoms that tell more even if they come later in the log, as long as the checkpoint is at hand.
    std::vector<std::string> yieldsTo;
    /// The id of the container that the loader was reading, and the kind of file that it wanted. Often empty.
    std::string reads;
    std::string wants;
    /// The keys that the same message names have this cause too.
    bool explainsKeys = false;
    std::vector<Message> messages;

    /// Whether its words are one loader's own.
    bool tellsLoader() const { return weight != Weight::Clue && weight != Weight::Guess; }
    /// Whether its cause is only the likeliest one.
    bool isGuess() const { return weight == Weight::Guess || weight == Weight::Unfinished; }
};

std::span<const Symptom> symptoms();

/// Throws if there is none of that id.
const Symptom& symptomOf(const Complaint& complaint);

} // namespace shardwright::logs
