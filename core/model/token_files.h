#pragma once

#include "core/model/token_table.h"
#include "shardwright/base/byte_source.h"

#include <map>
#include <span>

/// The files that list a tokenizer's tokens or its merges.
namespace shardwright::token_files {

struct Contents {
    TokenTable tokens;
    std::uint64_t merges = 0;
    /// A hash of the merges in their order, however the file spells them.
    std::uint64_t mergesSignature = 0;
    /// What else a tokenizer.json says, as JSON text, under keys such as "normalizer" and "model.type".
    /// For a SentencePiece model, "type", "add_dummy_prefix" and "rewrites_text".
    std::map<std::string, std::string> settings;
    /// Each as "a b". It is there only if it was asked for.
    std::optional<std::vector<std::string>> mergeList;
    /// From a SentencePiece model: one for each piece, and the piece that stands for unknown text.
    std::vector<float> scores;
    std::optional<std::uint32_t> unknownId;
};

/// The files that hold a whole vocabulary, in the order in which loaders prefer them.
std::span<const std::string_view> vocabularies();

inline constexpr const char* addedTokens = "added_tokens.json";
inline constexpr const char* mergesFile = "merges.txt";

/// Whether `read` takes a file of this name.
bool isKnown(std::string_view name);

/// Whether a tokenizer could have its vocabulary in a file of this name, also in a form that is not read here.
bool mayHoldVocabulary(std::string_view name);

/// Throws if the bytes are not what a file of this name should hold.
Contents read(std::string_view name, const ByteSource& source, bool listsMerges = false);

} // namespace shardwright::token_files
