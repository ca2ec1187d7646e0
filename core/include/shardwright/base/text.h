#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shardwright {

/// Text as editors and shells save it, as UTF-8 without a byte-order mark. Reads UTF-8, UTF-16 and UTF-32 with or
/// without a mark, and Windows-1252 where the bytes are not UTF-8.
std::string decodeText(std::string bytes);

/// Whether the first bytes of a file are text in one of those encodings.
bool looksLikeText(std::string_view head);

bool isUtf8(std::string_view text);
void appendUtf8(std::string& text, char32_t character);

/// One line that is safe to show: control characters, direction overrides and invalid bytes become escapes.
std::string printable(std::string_view text);

/// The number of characters in UTF-8 text.
std::size_t characterCount(std::string_view text);

/// At most `characters` of the text, ending in an ellipsis if any were cut.
std::string abbreviated(std::string_view text, std::size_t characters);

/// One word of a POSIX shell command.
std::string shellQuoted(std::string_view text);

/// Without spaces at either end, no-break and zero-width ones included.
std::string_view trimmed(std::string_view text);

/// Splits at LF, CRLF and CR.
std::vector<std::string_view> splitLines(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

/// "a, b, c and 7 more".
std::string listSome(std::span<const std::string> items, std::size_t most = 3);

/// "a, b or c".
std::string listChoices(std::span<const std::string> items);

std::string asciiLower(std::string_view text);

constexpr bool contains(std::string_view text, std::string_view part)
{
    return text.find(part) != std::string_view::npos;
}

/// Whether the byte continues a character of UTF-8, and starts none.
constexpr bool isInsideCharacter(char byte)
{
    return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

constexpr bool isDigit(char character)
{
    return character >= '0' && character <= '9';
}

/// The value of text that is all decimal digits.
std::optional<std::uint64_t> parseUnsigned(std::string_view text);

} // namespace shardwright
