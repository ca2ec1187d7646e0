#include "core/model/token_files.h"

#include "core/base/json.h"
#include "shardwright/base/byte_reader.h"
#include "shardwright/base/checked.h"
#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/formats/damage.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>

namespace shardwright::token_files {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::uint64_t mostFileBytes = 256'000'000;

/// `read` adds the name of the file.
[[noreturn]] void throwUnreadable(std::string cause)
{
    throw Error({.cause = std::move(cause)});
}

std::uint32_t tokenId(std::uint64_t number)
{
    if (number > UINT32_MAX) {
        throwUnreadable("It has a token id beyond 32 bits.");
    }
    return static_cast<std::uint32_t>(number);
}

void requireFewEnough(std::uint64_t count, std::string_view things)
{
    if (count >= mostTokens) {
        throwUnreadable("It has more than " + groupDigits(mostTokens) + " " + std::string(things) + ".");
    }
}

void addToken(TokenTable& tokens, const Token& token)
{
    requireFewEnough(tokens.size(), "tokens");
    tokens.add(token);
}

void addMerge(Contents& contents, std::string_view pair)
{
    requireFewEnough(contents.merges, "merges");
    ++contents.merges;
    contents.mergesSignature = mixSignature(contents.mergesSignature, std::hash<std::string_view>()(pair));
    if (contents.mergeList) {
        contents.mergeList->emplace_back(pair);
    }
}

Contents emptyContents(bool listsMerges)
{
    Contents contents;
    if (listsMerges) {
        contents.mergeList.emplace();
    }
    return contents;
}

void readIdsByText(ondemand::object ids, bool areAdded, TokenTable& tokens)
{
    for (ondemand::field field : ids) {
        const std::string_view text = field.unescaped_key();
        addToken(tokens, {tokenId(field.value().get_uint64()), text, areAdded});
    }
}

/// A Unigram model lists pairs of a text and a score, in the order of their ids.
void readScoredPieces(ondemand::array pieces, TokenTable& tokens)
{
    std::uint32_t id = 0;
    for (ondemand::array piece : pieces) {
        addToken(tokens, {id, piece.at(0).get_string()});
        ++id;
    }
}

/// Each is "a b", or ["a", "b"] since tokenizers 0.20.
void readMerges(ondemand::array merges, Contents& contents)
{
    std::string pair;
    for (ondemand::value merge : merges) {
        if (merge.type() == ondemand::json_type::string) {
            addMerge(contents, merge.get_string());
            continue;
        }
        pair.clear();
        for (const std::string_view half : merge.get_array()) {
            if (!pair.empty()) {
                pair += ' ';
            }
            pair += half;
        }
        addMerge(contents, pair);
    }
}

void readAddedTokens(ondemand::array added, TokenTable& tokens)
{
    for (ondemand::object fields : added) {
        Token token{.isAdded = true};
        for (ondemand::field field : fields) {
            const std::string_view key = field.unescaped_key();
            if (key == "id") {
                token.id = tokenId(field.value().get_uint64());
            } else if (key == "content") {
                token.text = field.value().get_string();
            } else if (key == "special") {
                token.isSpecial = field.value().get_bool();
            } else if (key == "lstrip" || key == "rstrip") {
                token.stripsSpaces = bool(field.value().get_bool()) || token.stripsSpaces;
            }
        }
        addToken(tokens, token);
    }
}

void keepSetting(Contents& contents, const std::string& key, ondemand::value& value)
{
    const std::string_view text = simdjson::to_json_string(value);
    contents.settings[key] = text;
}

void readTokenizerModel(ondemand::object model, Contents& contents)
{
    for (ondemand::field field : model) {
        const std::string_view key = field.unescaped_key();
        ondemand::value& value = field.value();
        if (key == "vocab" && value.type() == ondemand::json_type::array) {
            readScoredPieces(value.get_array(), contents.tokens);
        } else if (key == "vocab") {
            readIdsByText(value.get_object(), /*areAdded=*/false, contents.tokens);
        } else if (key == "merges") {
            readMerges(value.get_array(), contents);
        } else {
            keepSetting(contents, "model." + std::string(key), value);
        }
    }
}

void readTokenizerJson(ondemand::object root, Contents& contents)
{
    TokenTable added; // They come first in the file, and win over the vocabulary.
    for (ondemand::field field : root) {
        const std::string_view key = field.unescaped_key();
        if (key == "added_tokens") {
            readAddedTokens(field.value().get_array(), added);
        } else if (key == "model") {
            readTokenizerModel(field.value().get_object(), contents);
        } else {
            keepSetting(contents, std::string(key), field.value());
        }
    }
    contents.tokens.add(added);
}

/// Builds no tree, which for the 33 MB of Gemma's tokenizer would take several times that.
Contents readStrictJson(std::string_view name, std::string& text, bool listsMerges)
{
    text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
    ondemand::parser parser;
    ondemand::document document = parser.iterate(text.data(), text.size(), text.capacity());
    Contents contents = emptyContents(listsMerges);
    if (name == "tokenizer.json") {
        readTokenizerJson(document.get_object(), contents);
    } else {
        readIdsByText(document.get_object(), name == addedTokens, contents.tokens);
    }
    return contents;
}

Contents readAnyJson(std::string_view name, std::string text, bool listsMerges)
{
    try {
        return readStrictJson(name, text, listsMerges);
    } catch (const simdjson::simdjson_error&) {
        text = strictJson(findJsonObject(text)); // It may have been edited by hand.
    }
    try {
        return readStrictJson(name, text, listsMerges);
    } catch (const simdjson::simdjson_error& error) {
        if (error.error() == simdjson::MEMALLOC) {
            throw std::bad_alloc();
        }
        throwUnreadable("Its JSON is broken or cut off, or is not laid out as a tokenizer's.");
    }
}

Contents readLines(std::string_view name, std::string_view text, bool listsMerges)
{
    std::vector<std::string_view> lines = splitLines(text);
    while (!lines.empty() && lines.back().empty()) {
        lines.pop_back();
    }
    Contents contents = emptyContents(listsMerges);
    for (const std::string_view line : lines) {
        if (name != mergesFile) {
            addToken(contents.tokens, {tokenId(contents.tokens.size()), line});
        } else if (!line.empty() && !line.starts_with("#version")) {
            addMerge(contents, line);
        }
    }
    return contents;
}

[[noreturn]] void throwNoSentencePiece()
{
    throwUnreadable("It is cut off, or is no SentencePiece model.");
}

std::uint64_t takeProtoNumber(std::string_view& rest)
{
    constexpr unsigned bitsPerByte = 7;
    constexpr unsigned goesOn = 1U << bitsPerByte;
    std::uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && !rest.empty(); shift += bitsPerByte) {
        const auto byte = static_cast<unsigned char>(rest.front());
        rest.remove_prefix(1);
        number |= std::uint64_t{byte % goesOn} << shift;
        if (byte < goesOn) {
            return number;
        }
    }
    throwNoSentencePiece();
}

/// A field of a protocol buffer, which holds a number or bytes.
struct ProtoField {
    std::uint64_t tag = 0;
    std::uint64_t number = 0;
    std::string_view bytes;
};

ProtoField takeProtoField(std::string_view& rest)
{
    enum WireType : std::uint8_t { Number = 0, EightBytes = 1, Counted = 2, FourBytes = 5 };
    const std::uint64_t head = takeProtoNumber(rest);
    ProtoField field{.tag = head / 8};
    std::uint64_t length = 0;
    switch (head % 8) {
    case Number:
        field.number = takeProtoNumber(rest);
        break;
    case EightBytes:
        length = 8;
        break;
    case Counted:
        length = takeProtoNumber(rest);
        break;
    case FourBytes:
        length = 4;
        break;
    default:
        throwNoSentencePiece();
    }
    if (length > rest.size()) {
        throwNoSentencePiece();
    }
    field.bytes = rest.substr(0, length);
    rest.remove_prefix(length);
    return field;
}

// The numbers in the next three functions are those of sentencepiece_model.proto.

void readPiece(std::string_view piece, Contents& contents)
{
    enum Tag : std::uint8_t { Text = 1, Score = 2, Type = 3 };
    enum Kind : std::uint8_t { Unknown = 2, Control = 3, UserDefined = 4 };
    Token token{.id = tokenId(contents.tokens.size())};
    float score = 0;
    while (!piece.empty()) {
        const ProtoField field = takeProtoField(piece);
        if (field.tag == Text) {
            token.text = field.bytes;
        } else if (field.tag == Score && field.bytes.size() == sizeof score) {
            score = std::bit_cast<float>(static_cast<std::uint32_t>(decodeNumber(field.bytes)));
        } else if (field.tag == Type) {
            token.isSpecial = field.number == Unknown || field.number == Control;
            token.isMatchedWhole = field.number == UserDefined;
            if (field.number == Unknown) {
                contents.unknownId = token.id;
            }
        }
    }
    addToken(contents.tokens, token);
    contents.scores.push_back(score);
}

/// Nothing if the message has no such field.
std::optional<ProtoField> findProtoField(std::string_view message, std::uint64_t tag)
{
    while (!message.empty()) {
        if (const ProtoField field = takeProtoField(message); field.tag == tag) {
            return field;
        }
    }
    return std::nullopt;
}

Contents readSentencePiece(std::string_view model)
{
    enum Tag : std::uint8_t { Piece = 1, Trainer = 2, Normalizer = 3 };
    constexpr std::uint64_t modelTypeTag = 3;
    constexpr std::uint64_t bpeType = 2;
    constexpr std::uint64_t characterMapTag = 2;
    constexpr std::uint64_t dummyPrefixTag = 3;
    Contents contents{.settings = {{"add_dummy_prefix", "true"}}};
    while (!model.empty()) {
        const ProtoField field = takeProtoField(model);
        if (field.tag == Piece) {
            readPiece(field.bytes, contents);
        } else if (field.tag == Trainer) {
            if (findProtoField(field.bytes, modelTypeTag).value_or(ProtoField()).number == bpeType) {
                contents.settings["type"] = "\"BPE\"";
            }
        } else if (field.tag == Normalizer) {
            if (const auto prefix = findProtoField(field.bytes, dummyPrefixTag); prefix && prefix->number == 0) {
                contents.settings["add_dummy_prefix"] = "false";
            }
            if (!findProtoField(field.bytes, characterMapTag).value_or(ProtoField()).bytes.empty()) {
                contents.settings["rewrites_text"] = "true";
            }
        }
    }
    if (contents.tokens.size() == 0) {
        throwNoSentencePiece();
    }
    return contents;
}

Contents readByName(std::string_view name, std::string bytes, bool listsMerges)
{
    if (isLfsPointer(bytes)) {
        throwUnreadable("It is a Git LFS pointer, and not the file itself.");
    }
    if (name.ends_with(".model")) {
        return readSentencePiece(bytes);
    }
    if (name.ends_with(".txt")) {
        return readLines(name, decodeText(std::move(bytes)), listsMerges);
    }
    return readAnyJson(name, decodeText(std::move(bytes)), listsMerges);
}

} // namespace

std::span<const std::string_view> vocabularies()
{
    static constexpr auto names = std::to_array<std::string_view>(
        {"tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model"});
    return names;
}

bool isKnown(std::string_view name)
{
    return name == addedTokens || name == mergesFile || std::ranges::count(vocabularies(), name) > 0;
}

bool mayHoldVocabulary(std::string_view name)
{
    const bool isNamedAsOne = contains(name, "vocab") || contains(name, "tiktoken") || contains(name, "tekken") ||
                              name.ends_with(".tokenizer");
    return (isKnown(name) && name != addedTokens) || isNamedAsOne || name.ends_with(".model") || name.ends_with(".spm");
}

Contents read(std::string_view name, const ByteSource& source, bool listsMerges)
{
    std::string bytes = source.readAll(mostFileBytes);
    try {
        Contents contents = readByName(name, std::move(bytes), listsMerges);
        contents.tokens.sort();
        return contents;
    } catch (const Error& error) {
        throw Error({.cause = error.problem().cause, .file = source.name(), .remedy = "Download the file again."});
    }
}

} // namespace shardwright::token_files
