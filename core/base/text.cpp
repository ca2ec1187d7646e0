#include "shardwright/base/text.h"

#include "shardwright/base/units.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

namespace shardwright {
namespace {

using namespace std::string_view_literals;

struct Encoding {
    std::size_t unitBytes = 1;
    bool bigEndian = false;
    std::size_t markBytes = 0;
};

Encoding detectEncoding(std::string_view bytes)
{
    constexpr std::array marks{
        std::pair{"\xFF\xFE\0\0"sv, Encoding{4, false, 4}}, std::pair{"\0\0\xFE\xFF"sv, Encoding{4, true, 4}},
        std::pair{"\xFF\xFE"sv, Encoding{2, false, 2}},     std::pair{"\xFE\xFF"sv, Encoding{2, true, 2}},
        std::pair{"\xEF\xBB\xBF"sv, Encoding{1, false, 3}},
    };
    for (const auto& [mark, encoding] : marks) {
        if (bytes.starts_with(mark)) {
            return encoding;
        }
    }
    // Without a mark, wide text shows itself by the zero bytes of its ASCII characters.
    const std::string_view sample = bytes.substr(0, 256);
    for (const Encoding wide : {Encoding{4, false}, Encoding{4, true}, Encoding{2, false}, Encoding{2, true}}) {
        const std::size_t units = sample.size() / wide.unitBytes;
        std::size_t ascii = 0;
        for (std::size_t i = 0; i < units; ++i) {
            const std::string_view unit = sample.substr(i * wide.unitBytes, wide.unitBytes);
            const char low = wide.bigEndian ? unit.back() : unit.front();
            ascii += low != 0 && static_cast<std::size_t>(std::ranges::count(unit, '\0')) == unit.size() - 1 ? 1 : 0;
        }
        if (units > 0 && ascii * 4 >= units * 3) {
            return wide;
        }
    }
    return {};
}

std::string decodeWide(std::string_view bytes, const Encoding& encoding)
{
    const auto unitAt = [&](std::size_t at) {
        char32_t unit = 0;
        for (std::size_t i = 0; i < encoding.unitBytes; ++i) {
            const std::size_t byte = encoding.bigEndian ? i : encoding.unitBytes - 1 - i;
            unit = unit << 8 | static_cast<unsigned char>(bytes[at + byte]);
        }
        return unit;
    };
    std::string text;
    for (std::size_t at = encoding.markBytes; at + encoding.unitBytes <= bytes.size(); at += encoding.unitBytes) {
        char32_t character = unitAt(at);
        const bool startsPair = encoding.unitBytes == 2 && (character & 0xFC00) == 0xD800 && at + 4 <= bytes.size();
        if (startsPair && (unitAt(at + 2) & 0xFC00) == 0xDC00) {
            at += 2;
            character = 0x10000 + ((character & 0x3FF) << 10 | (unitAt(at) & 0x3FF));
        }
        appendUtf8(text, character);
    }
    return text;
}

std::string decodeWindows1252(std::string_view bytes)
{
    constexpr std::u32string_view from0x80 = U"€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008DŽ\u008F\u0090‘’“”•–—˜™š›œ\u009DžŸ";
    std::string text;
    for (const char character : bytes) {
        const auto byte = static_cast<unsigned char>(character);
        appendUtf8(text, byte >= 0x80 && byte < 0xA0 ? from0x80[byte - 0x80] : byte);
    }
    return text;
}

bool isContinuation(char byte)
{
    return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

/// The first character and its length, which is zero if the bytes are not UTF-8.
std::pair<char32_t, std::size_t> firstCharacter(std::string_view text)
{
    const auto lead = static_cast<unsigned char>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) {
        return {lead, 1};
    }
    if (length > text.size() || !isUtf8(text.substr(0, length))) {
        return {lead, 0};
    }
    char32_t character = lead & (0x7FU >> length);
    for (std::size_t i = 1; i < length; ++i) {
        character = character << 6 | (static_cast<unsigned char>(text[i]) & 0x3FU);
    }
    return {character, length};
}

bool isControl(char32_t c)
{
    return c < 0x20 || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

} // namespace

bool isUtf8(std::string_view text)
{
    return simdjson::validate_utf8(text.data(), text.size());
}

void appendUtf8(std::string& text, char32_t character)
{
    if (character > 0x10FFFF || (character >= 0xD800 && character < 0xE000)) {
        character = 0xFFFD;
    }
    if (character < 0x80) {
        text += static_cast<char>(character);
        return;
    }
    const int following = 1 + static_cast<int>(character >= 0x800) + static_cast<int>(character >= 0x10000);
    text += static_cast<char>((0xFF80U >> following) | (character >> (6 * following)));
    for (int i = following - 1; i >= 0; --i) {
        text += static_cast<char>(0x80 | ((character >> (6 * i)) & 0x3F));
    }
}

std::string decodeText(std::string bytes)
{
    const Encoding encoding = detectEncoding(bytes);
    if (encoding.unitBytes > 1) {
        bytes = decodeWide(bytes, encoding);
    } else {
        bytes.erase(0, encoding.markBytes);
        if (!isUtf8(bytes)) {
            bytes = decodeWindows1252(bytes);
        }
    }
    if (bytes.ends_with('\x1A')) { // The end-of-file mark that DOS tools append.
        bytes.pop_back();
    }
    return bytes;
}

bool looksLikeText(std::string_view head)
{
    return std::ranges::none_of(decodeText(std::string(head)), [](char character) {
        return static_cast<unsigned char>(character) < 0x20 && !contains("\t\n\r\f\x1B", {&character, 1});
    });
}

std::string printable(std::string_view text)
{
    std::string result;
    result.reserve(text.size());
    while (!text.empty()) {
        const auto [character, length] = firstCharacter(text);
        if (length > 0 && !isControl(character)) {
            result += text.substr(0, length);
        } else if (character == '\n' || character == '\t') {
            result += character == '\n' ? "\\n" : "\\t";
        } else if (length > 1) {
            result += fmt::format("\\u{:04x}", static_cast<unsigned>(character));
        } else {
            result += fmt::format("\\x{:02x}", static_cast<unsigned>(character));
        }
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

std::size_t characterCount(std::string_view text)
{
    return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, isContinuation));
}

std::string abbreviated(std::string_view text, std::size_t characters)
{
    std::size_t seen = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (!isContinuation(text[at]) && seen++ == characters) {
            return std::string(text.substr(0, at)) + "…";
        }
    }
    return std::string(text);
}

std::string shellQuoted(std::string_view text)
{
    constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:+";
    if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos) {
        return std::string(text);
    }
    // A terminal acts on pasted control characters whatever the quotes, so they are spelled out with $'...'.
    const bool spellOut = printable(text) != text;
    std::string word = spellOut ? "$'" : "'";
    for (const char character : text) {
        const auto byte = static_cast<unsigned char>(character);
        if (spellOut && (byte < 0x20 || byte >= 0x7F || character == '\'' || character == '\\')) {
            word += fmt::format("\\{:03o}", byte);
        } else if (character == '\'') {
            word += "'\\''";
        } else {
            word += character;
        }
    }
    return word + "'";
}

std::string_view trimmed(std::string_view text)
{
    constexpr std::array spaces{" "sv,      "\t"sv,     "\r"sv,     "\n"sv,     "\f"sv,
                                "\u00A0"sv, "\u200B"sv, "\u202F"sv, "\u3000"sv, "\uFEFF"sv};
    for (std::size_t before = 0; before != text.size();) {
        before = text.size();
        for (const std::string_view space : spaces) {
            if (text.starts_with(space)) {
                text.remove_prefix(space.size());
            }
            if (text.ends_with(space)) {
                text.remove_suffix(space.size());
            }
        }
    }
    return text;
}

std::vector<std::string_view> splitLines(std::string_view text)
{
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const auto isBreak = [](char character) { return character == '\n' || character == '\r'; };
        const auto end = static_cast<std::size_t>(std::ranges::find_if(text, isBreak) - text.begin());
        lines.push_back(text.substr(0, end));
        text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
    }
    return lines;
}

std::vector<std::string_view> split(std::string_view text, char separator)
{
    std::vector<std::string_view> parts;
    for (std::size_t end = text.find(separator); end != std::string_view::npos; end = text.find(separator)) {
        parts.push_back(text.substr(0, end));
        text.remove_prefix(end + 1);
    }
    parts.push_back(text);
    return parts;
}

std::string join(std::span<const std::string> parts, std::string_view separator)
{
    return fmt::format("{}", fmt::join(parts, separator));
}

std::string listSome(std::span<const std::string> items, std::size_t most)
{
    if (items.size() > most) {
        return join(items.first(most), ", ") + " and " + groupDigits(items.size() - most) + " more";
    }
    return items.size() < 2 ? join(items, "") : join(items.first(items.size() - 1), ", ") + " and " + items.back();
}

std::string asciiLower(std::string_view text)
{
    std::string lower(text);
    for (char& character : lower) {
        if (character >= 'A' && character <= 'Z') {
            character = static_cast<char>(character - 'A' + 'a');
        }
    }
    return lower;
}

std::optional<std::uint64_t> parseUnsigned(std::string_view text)
{
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || end != text.data() + text.size()) {
        return std::nullopt;
    }
    return value;
}

} // namespace shardwright
