#include "core/explain/log_words.h"

#include "shardwright/base/text.h"

#include <algorithm>
#include <vector>

namespace shardwright::logs {
namespace {

/// Text with a special meaning in a message's words, and the RE2 expression that it stands for.
struct Placeholder {
    std::string_view text;
    std::string expression;
};

/// One that starts with another comes before it.
std::vector<Placeholder> makePlaceholders()
{
    // A shape is in brackets, perhaps after the name of its type, or else it is bare numbers.
    const std::string typeName =
        R"((?:t\s?o\s?r\s?c\s?h\s?\.\s?S\s?i\s?z\s?e\s?|tensor\(\.\.\., device='meta', size=)?)";
    const std::string inBrackets = R"([(\[\s]+[\d,\s]*[)\]\s]*[)\]])";
    const std::string bareNumbers = R"(\s*\d+(?:(?:,| x)\s*\d+)*)";
    const std::string shape = typeName + inBrackets + "|" + bareNumbers;
    return {
        {"'<key>'", R"(["'`](?P<key>\w[\w./\n-]*)["'`])"},
        {"<key>", R"((?P<key>(?:\w|\{\d[\d,. ]*\})(?:[\w./-]|\{\d[\d,. ]*\})*))"},
        {"<number>", R"((?P<number>\d+))"},
        {"<name>", R"((?P<name>[\w./\\:@+-]*))"},
        {"<word>", "[A-Za-z]+"},
        {"<unfinished>", R"(\d{1,2}%[^\n%]*(?:\n[^\n%]*){0,3}\s*\z)"},
        {"<end>", R"(\b)"},
        {"<checkpoint>", "(?P<checkpoint>" + shape + ")"},
        {"<model>", "(?P<model>" + shape + ")"},
        {"<class>", R"([\w.\s]*)"},
        {"<missing keys>", R"((?i:missing[ _]keys?)["']?\s*[:=]?)"},
        {"<unexpected keys>", R"((?i:unexpected[ _]keys?)["']?\s*[:=]?)"},
        {"<list>", R"((?P<list>[\[{]))"},
        {" | ", R"( *[|\t│]\s*)"},
        {" ~ ", R"([^\n:]*?\n?[^\n:]*?)"},
        {" ... ", R"([^\n]*?\n?[^\n]*?)"},
        {" ", R"(\s*)"},
        // Markdown takes backticks away, and leaves only the spacing.
        {"'", R"((?:["'`]+|\s|^|$))"},
    };
}

} // namespace

std::string expressionFor(std::string_view words)
{
    static const std::vector<Placeholder> placeholders = makePlaceholders();
    std::string expression;
    while (!words.empty()) {
        const auto isNext = [&](const Placeholder& each) { return words.starts_with(each.text); };
        const auto placeholder = std::ranges::find_if(placeholders, isNext);
        if (placeholder != placeholders.end()) {
            expression += placeholder->expression;
            words.remove_prefix(placeholder->text.size());
            continue;
        }

        expression += RE2::QuoteMeta({words.data(), 1});
        words.remove_prefix(1);
        if (!words.empty() && !isInsideCharacter(words.front())) {
            expression += R"(\n?)"; // A line may break inside any word.
        }
    }
    return expression;
}

std::string_view capturedBy(const char* name, const RE2& expression, std::span<const re2::StringPiece> groups)
{
    const auto& numbers = expression.NamedCapturingGroups();
    const auto number = numbers.find(name);
    if (number == numbers.end()) {
        return {};
    }
    const re2::StringPiece group = groups[static_cast<std::size_t>(number->second)];
    return {group.data(), group.size()};
}

Shape shapeIn(std::string_view text)
{
    // diffusers prints a tensor, which ends in `size=(2, 3)`.
    if (const std::size_t equals = text.rfind('='); equals != std::string_view::npos) {
        text.remove_prefix(equals + 1);
    }
    std::string list(text);
    std::ranges::replace(list, 'x', ','); // As older versions of llama.cpp print it.
    std::erase_if(list, [](char c) { return !isDigit(c) && c != ','; });
    return parseShape(list).value_or(Shape());
}

std::string withoutDigits(std::string_view name)
{
    std::string letters(name);
    std::erase_if(letters, isDigit);
    return letters;
}

} // namespace shardwright::logs
