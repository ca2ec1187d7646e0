#pragma once

#include "core/model/tokenizer.h"

/// The tokens with which a chat template begins and ends a turn.
namespace shardwright::chat_tokens {

/// Those that the template uses and the tokenizer has. They point into the tokenizer.
std::vector<Token> markersOf(const Tokenizer& tokenizer);

/// Well-known markers that the template uses and the tokenizer lacks, so that it cuts them into pieces.
std::vector<std::string> absentMarkersOf(const Tokenizer& tokenizer);

/// The template ends a turn with a token at which `generate` does not stop.
struct MissingStop {
    std::string token;
    /// The tokenizer too says that this token ends a text.
    bool isTokenizersEnd = false;
    /// The file and the key of the ids at which it stops, and their list with this token's added, as JSON.
    std::string file;
    std::string key;
    std::string rightIds;
};

std::optional<MissingStop> findMissingStop(const Checkpoint& checkpoint, const Tokenizer& tokenizer);

} // namespace shardwright::chat_tokens
