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
constexpr auto turnEnds =
    std::to_array<std::string_view>({"<|im_end|>", "<|eot_id|>", "<|eot|>", "<end_of_turn>", "<|end_of_turn|>",
                                     "<|END_OF_TURN_TOKEN|>", "<|end|>", "<|return|>"});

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
    // gpt-oss ends its thoughts with the one, and its answer with the other.
    if (std::ranges::count(texts, "<|return|>") > 0) {
        std::erase(texts, "<|end|>");
    }
    // Beside a marker of its own, a template may use eos_token only after the whole conversation.
    const std::string_view endOfText = endOfTextIn(tokenizer);
    const bool namesEndOfText = texts.empty() && contains(tokenizer.chatTemplate, "eos_token");
    if (!endOfText.empty() && (namesEndOfText || contains(tokenizer.chatTemplate, endOfText))) {
        texts.push_back(endOfText);
    }
    return tokensOf(texts, tokenizer);
}

struct StopIds {
    std::string file;
    std::string key;
    std::vector<std::uint64_t> ids;
};

/// A generation config takes the place of the model's. Nothing if they are a class's default, or cannot be read.
std::optional<StopIds> stopIdsOf(const Config& config, const Config* generation)
{
    const Config& settings = generation ? *generation : config;
    StopIds stop{.file = settings.file(), .key = "eos_token_id"};
    if (!generation && !config.has(stop.key)) {
        stop.key.insert(0, config_keys::textScope(config));
    }

    stop.ids = settings.sizes(stop.key);
    if (const std::int64_t one = settings.integer(stop.key).value_or(-1); one >= 0) {
        stop.ids = {static_cast<std::uint64_t>(one)};
    }
    const bool hasNone = generation && generation->fault().empty() && !generation->has(stop.key);
    if (stop.ids.empty() && !hasNone) {
        return std::nullopt;
    }
    return stop;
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
    std::optional<StopIds> stop = stopIdsOf(*config, checkpoint.config("generation_config.json"));
    const std::vector<Token> ends = endsOfTurn(tokenizer);
    const auto stopsAt = [&](const Token& end) { return std::ranges::count(stop->ids, end.id) > 0; };
    if (!stop || ends.empty() || std::ranges::any_of(ends, stopsAt)) {
        return std::nullopt;
    }

    const auto own = std::ranges::find(ends, endOfTextIn(tokenizer), &Token::text);
    const Token& end = own == ends.end() ? ends.front() : *own;
    stop->ids.push_back(end.id);
    return MissingStop{.token = std::string(end.text),
                       .isTokenizersEnd = own != ends.end(),
                       .file = stop->file,
                       .key = stop->key,
                       .rightIds = Json(stop->ids).dump()};
}

} // namespace shardwright::chat_tokens
