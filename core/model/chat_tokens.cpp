#include "core/model/chat_tokens.h"

#include "core/model/config_keys.h"
#include "core/model/model_classes.h"
#include "shardwright/base/text.h"

#include <algorithm>
#include <array>

namespace shardwright::chat_tokens {
namespace {

constexpr auto turnStarts = std::to_array<std::string_view>(
    {"<|im_start|>", "<|start_header_id|>", "<start_of_turn>", "<|START_OF_TURN_TOKEN|>"});
constexpr auto turnEnds = std::to_array<std::string_view>(
    {"<|im_end|>", "<|eot_id|>", "<|eot|>", "<end_of_turn>", "<|end_of_turn|>", "<|END_OF_TURN_TOKEN|>", "<|end|>"});

/// Empty if it names none.
std::string_view endOfTextIn(const Tokenizer& tokenizer)
{
    const auto named = tokenizer.named.find("eos_token");
    if (named == tokenizer.named.end()) {
        return {};
    }
    return named->second;
}

std::vector<std::string_view> usedByTemplate(std::span<const std::string_view> texts, const Tokenizer& tokenizer)
{
    std::vector<std::string_view> used;
    std::ranges::copy_if(texts, std::back_inserter(used),
                         [&](std::string_view text) { return contains(tokenizer.chatTemplate, text); });
    return used;
}

std::vector<std::string_view> knownMarkersIn(const Tokenizer& tokenizer)
{
    std::vector<std::string_view> texts = usedByTemplate(turnStarts, tokenizer);
    std::ranges::copy(usedByTemplate(turnEnds, tokenizer), std::back_inserter(texts));
    return texts;
}

std::vector<Token> tokensOf(std::span<const std::string_view> texts, const Tokenizer& tokenizer)
{
    std::vector<Token> found;
    for (std::size_t position = 0; !texts.empty() && position < tokenizer.tokens.size(); ++position) {
        if (const Token token = tokenizer.tokens[position]; std::ranges::count(texts, token.text) > 0) {
            found.push_back(token);
        }
    }
    return found;
}

std::vector<Token> endsOfTurn(const Tokenizer& tokenizer)
{
    std::vector<std::string_view> texts = usedByTemplate(turnEnds, tokenizer);
    const std::string_view endOfText = endOfTextIn(tokenizer);
    if (!endOfText.empty() &&
        (contains(tokenizer.chatTemplate, "eos_token") || contains(tokenizer.chatTemplate, endOfText))) {
        texts.push_back(endOfText);
    }
    return tokensOf(texts, tokenizer);
}

} // namespace

std::vector<Token> markersOf(const Tokenizer& tokenizer)
{
    return tokensOf(knownMarkersIn(tokenizer), tokenizer);
}

std::vector<std::string> absentMarkersOf(const Tokenizer& tokenizer)
{
    if (tokenizer.file.empty()) {
        return {};
    }
    const std::vector<Token> present = markersOf(tokenizer);
    std::vector<std::string> absent;
    for (const std::string_view text : knownMarkersIn(tokenizer)) {
        if (std::ranges::count(present, text, &Token::text) == 0) {
            absent.emplace_back(text);
        }
    }
    return absent;
}

std::optional<MissingStop> findMissingStop(const Checkpoint& checkpoint, const Tokenizer& tokenizer)
{
    const Config* config = checkpoint.config();
    if (!config || !model_classes::predictsTokens(*config)) {
        return std::nullopt;
    }
    // A generation config takes the place of the model's, unless it was made from that and says nothing.
    const Config* settings = checkpoint.config("generation_config.json");
    std::string key = "eos_token_id";
    if (!settings || (!settings->has(key) && settings->has("_from_model_config"))) {
        settings = config;
        key.insert(0, config->has(key) ? "" : config_keys::textScope(*config));
    }
    if (!settings->fault().empty() || (settings == config && !config->has(key))) {
        return std::nullopt;
    }

    std::vector<std::uint64_t> ids = settings->sizes(key);
    if (const std::int64_t one = settings->integer(key).value_or(-1); one >= 0) {
        ids = {static_cast<std::uint64_t>(one)};
    }
    const std::vector<Token> ends = endsOfTurn(tokenizer);
    if (ends.empty() ||
        std::ranges::any_of(ends, [&](const Token& end) { return std::ranges::count(ids, end.id) > 0; })) {
        return std::nullopt;
    }

    const auto own = std::ranges::find(ends, endOfTextIn(tokenizer), &Token::text);
    const Token& end = own == ends.end() ? ends.front() : *own;
    ids.push_back(end.id);
    return MissingStop{std::string(end.text), own != ends.end(), settings->file(), key, Json(ids).dump()};
}

} // namespace shardwright::chat_tokens
