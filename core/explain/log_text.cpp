#include "core/explain/log_text.h"

#include "shardwright/analysis/loader_log.h"
#include "shardwright/base/text.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <unordered_map>

namespace shardwright::logs {
namespace {

struct Replacement {
    std::string_view from;
    std::string_view to;
};

/// Replaces in one pass. `starts` holds the first byte of everything to replace.
std::string withReplacements(std::string_view text, std::string_view starts, std::span<const Replacement> table)
{
    std::string result;
    result.reserve(text.size());
    while (true) {
        const std::string_view plain = text.substr(0, text.find_first_of(starts));
        result.append(plain);
        text.remove_prefix(plain.size());
        if (text.empty()) {
            return result;
        }

        const auto found =
            std::ranges::find_if(table, [&](const Replacement& row) { return text.starts_with(row.from); });
        if (found == table.end()) {
            result += text.front();
            text.remove_prefix(1);
        } else {
            result.append(found->to);
            text.remove_prefix(found->from.size());
        }
    }
}

/// In a quoted Windows path, \t and \n are the starts of names such as torch and nodes.py.
void turnBackslashesOfPaths(std::string& text)
{
    static const RE2 quotedPath(R"(["']([A-Za-z]:\\[^\\"'\n][^"'\n]*)["'])");
    re2::StringPiece rest(text);
    re2::StringPiece path;
    while (RE2::FindAndConsume(&rest, quotedPath, &path)) {
        const auto begin = text.begin() + (path.data() - text.data());
        const auto end = begin + static_cast<std::ptrdiff_t>(path.size());
        // A backslash at the very end escapes the quotation mark.
        std::replace(begin, end - 1, '\\', '/');
    }
}

/// No key has a backslash, so a Windows path without quotation marks is all that this can garble.
std::string withoutEscapes(std::string text)
{
    static constexpr auto escapes = std::to_array<Replacement>({
        {"\\\\", "\\"},
        {"\\n", "\n"},
        {"\\r", ""},
        {"\\t", "\t"},
        {"\\\"", "\""},
        {"\\'", "'"},
        {"\\/", "/"},
        {"\\_", "_"},
        {"\\[", "["},
        {"\\]", "]"},
        {"\\|", "|"},
        {"\\u001b", "\x1B"},
        {"\\u001B", "\x1B"},
        {"\\x1b", "\x1B"},
        {"\\033", "\x1B"},
        {"\\u0027", "'"},
        {"\\u0022", "\""},
        {"\\u2026", "..."},
    });
    // A message may be a string inside JSON inside JSON.
    constexpr int deepestNesting = 3;
    for (int depth = 0; depth < deepestNesting && contains(text, "\\"); ++depth) {
        turnBackslashesOfPaths(text);
        text = withReplacements(text, "\\", escapes);
    }
    return text;
}

/// Undoes typographic quotation marks, HTML, Markdown fences and terminal colours.
std::string inPlainCharacters(std::string_view text)
{
    static constexpr auto characters = std::to_array<Replacement>({
        {"\r\n", "\n"},  {"\r", "\n"},     {"“", "\""},     {"”", "\""},      {"„", "\""},     {"«", "\""},
        {"»", "\""},     {"‘", "'"},       {"’", "'"},      {"´", "'"},       {"…", "..."},    {"\u00A0", " "},
        {"\u200B", ""},  {"\u00AD", ""},   {"␛", "\x1B"},   {"&quot;", "\""}, {"&#34;", "\""}, {"&#39;", "'"},
        {"&#x27;", "'"}, {"&apos;", "'"},  {"&nbsp;", " "}, {"&gt;", ">"},    {"&lt;", "<"},   {"<br>", "\n"},
        {"<br/>", "\n"}, {"<br />", "\n"}, {"```", "\n"},
    });
    constexpr std::string_view firstBytes = "\r\xE2\xC2&<`";
    return withoutColours(withReplacements(text, firstBytes, characters));
}

/// A line without what launchers and loggers put before it.
struct BareLine {
    /// The part of the prefixes that names the process. Empty if there is none.
    std::string process;
    std::string_view text;
};

BareLine withoutPrefixes(std::string_view line)
{
    static const RE2 prefix(
        // The one group takes a rank, a process id, a host or a container.
        R"((\[(?i:rank|default) ?\d+\]:? ?|\([^()]*pid=\d+[^()]*\) ?|\[\d+,\d+\]<std(?:out|err)>:| ?\d{1,4}: )"
        R"(|[\w.]*[\w-]-\d+: |\d+\.\d+\.\d+\.\d+: |[a-z]+\d+: |[\w-]+[-_]\d+ +\| ))"
        // These are a date with a time, and a time as syslog prints it.
        R"(|\[?\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?\]?(?: [-|] |:? ?))"
        R"(|(?:[A-Z][a-z]{2} [ \d]\d )?\[?\d\d:\d\d:\d\d(?:[.,]\d+)?\]? (?:\S+ \S+\[\d+\]: )?)"
        // These are a logger's level and its place in the source.
        R"(|\[?(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\]?:? +(?:\d\d-\d\d )?|\[?[\w.]+\.py:\d+\] ?)"
        // These are a notebook's seconds and line number, a quotation, pytest's mark and the border of a box.
        R"(|\d+\.\ds[\t ]\d+[\t ]|>+ |E {2,}|│ ?)");

    BareLine bare;
    re2::StringPiece rest(line.data(), line.size());
    re2::StringPiece name;
    while (RE2::Consume(&rest, prefix, &name)) {
        bare.process.append(name.data(), name.size());
    }
    bare.text = {rest.data(), rest.size()};
    return bare;
}

/// Removes the right side of a box that was drawn around a traceback.
std::string_view withoutRightBorder(std::string_view line)
{
    constexpr std::string_view border = "│";
    if (!line.ends_with(border)) {
        return line;
    }
    line.remove_suffix(border.size());
    return trimmed(line);
}

/// The width of a line on a terminal, which widens the tabs that it starts with.
std::size_t columnsOf(std::string_view line)
{
    constexpr std::size_t tabStop = 8;
    const std::size_t tabs = std::min(line.find_first_not_of('\t'), line.size());
    return characterCount(line) + tabs * (tabStop - 1);
}

/// Whether `next` could be the rest of `line`, and not a line of its own that happens to follow a long one.
bool mayContinue(std::string_view line, std::string_view next)
{
    constexpr std::size_t comparedBytes = 8;
    const bool startsAlike = line.substr(0, comparedBytes) == next.substr(0, comparedBytes);
    // The lines of a box around a traceback are all as wide as the terminal.
    const bool isOfBox = line.ends_with("│") || line.ends_with("╮") || line.ends_with("╯");
    if (next.empty() || startsAlike || isOfBox) {
        return false;
    }
    const bool hasPrefix = withoutPrefixes(next).text.size() < next.size();
    return !hasPrefix;
}

/// Whether `line` is a sentence that ends in a name, and `next` holds nothing but the rest of a name.
bool breaksInsideName(std::string_view line, std::string_view next)
{
    static const RE2 sentence(R"(.* [\w.]*\.[\w.]*)");
    static const RE2 rest(R"([a-z0-9_.][\w.]*)");
    return RE2::FullMatch({line.data(), line.size()}, sentence) && RE2::FullMatch({next.data(), next.size()}, rest);
}

/// Whether the line fills a terminal of this width, with its tabs widened or not.
bool hasWidth(std::string_view line, std::size_t width)
{
    constexpr std::size_t mostAddedByTabs = 32;
    if (line.size() + mostAddedByTabs < width) {
        return false;
    }
    return columnsOf(line) == width || characterCount(line) == width;
}

/// Whether the lines with the numbers in `full`, which all have this width, were broken there by a terminal.
bool areWrappedAt(std::size_t width, std::span<const std::string_view> lines, std::span<const std::size_t> full)
{
    // The user's own words around the log may be longer, but nothing inside it.
    const auto inside = lines.subspan(full.front(), full.back() - full.front());
    const auto isLonger = [width](std::string_view line) { return characterCount(line) > width; };
    if (full.size() < 2 || std::ranges::any_of(inside, isLonger)) {
        return false;
    }

    std::set<std::string_view> different; // The same line from several ranks counts once.
    std::size_t continued = 0;
    std::size_t brokenNames = 0;
    for (const std::size_t number : full) {
        const std::string_view line = lines[number];
        const std::string_view next = lines[number + 1];
        if (!mayContinue(line, next)) {
            continue;
        }
        ++continued;
        if (breaksInsideName(line, next)) {
            ++brokenNames;
        }
        different.insert(withoutPrefixes(line).text);
    }

    const bool mostContinue = 2 * continued > full.size();
    const bool allBreakNames = brokenNames == continued;
    return different.size() >= 2 && (mostContinue || allBreakNames);
}

/// The width at which a terminal broke the lines. Zero if it did not.
std::size_t findWrapWidth(std::span<const std::string_view> lines)
{
    constexpr std::size_t leastBytes = 40;
    constexpr std::size_t mostBytes = 800;
    std::map<std::size_t, std::vector<std::size_t>, std::greater<>> numbersByWidth;
    for (std::size_t number = 0; number + 1 < lines.size(); ++number) {
        const std::string_view line = lines[number];
        if (line.size() >= leastBytes && line.size() <= mostBytes) {
            numbersByWidth[characterCount(line)].push_back(number);
        }
    }

    for (const auto& [width, numbers] : numbersByWidth) {
        if (areWrappedAt(width, lines, numbers)) {
            return width;
        }
    }
    return 0;
}

/// Gathers the lines of each process apart, since ranks print at the same time.
class ProcessStreams {
public:
    /// Text goes to this process from now on.
    void switchTo(const std::string& process)
    {
        const auto [entry, isNew] = m_streamOfProcess.try_emplace(process, m_streams.size());
        if (isNew) {
            m_streams.emplace_back();
        }
        m_current = entry->second;
    }

    void append(std::string_view text) { m_streams[m_current] += text; }

    /// One process after the other, in the order in which they first spoke.
    std::string joined() const { return join(m_streams, "\n"); }

private:
    /// The first holds what comes before any process is named.
    std::vector<std::string> m_streams = std::vector<std::string>(1);
    std::unordered_map<std::string, std::size_t> m_streamOfProcess;
    std::size_t m_current = 0;
};

} // namespace

std::string cleanLog(std::string text)
{
    text = inPlainCharacters(withoutEscapes(std::move(text)));
    RE2::GlobalReplace(&text, R"(\bIm_head\b)", "lm_head");        // As text that is read off a screenshot has it.
    RE2::GlobalReplace(&text, R"(\.[\[<][inxINX][\]>]\.)", ".0."); // People write layer.[n]. for all the layers.
    const std::vector<std::string_view> lines = splitLines(text);
    const std::size_t wrapWidth = findWrapWidth(lines);

    ProcessStreams streams;
    std::string_view firstPiece; // A wrapped line comes in several pieces.
    for (std::size_t i = 0; i < lines.size(); ++i) {
        const bool followsFullLine = i > 0 && wrapWidth > 0 && hasWidth(lines[i - 1], wrapWidth);
        if (followsFullLine && mayContinue(firstPiece, lines[i])) {
            streams.append(withoutRightBorder(lines[i]));
            continue;
        }

        firstPiece = lines[i];
        const BareLine bare = withoutPrefixes(lines[i]);
        if (!bare.process.empty()) {
            streams.switchTo(bare.process);
        }
        if (i > 0) {
            streams.append("\n");
        }
        streams.append(withoutRightBorder(bare.text));
    }
    return streams.joined();
}

} // namespace shardwright::logs

namespace shardwright {

std::string withoutColours(std::string text)
{
    // The escape character itself is often lost or replaced on the way.
    static const RE2 colour(R"(\x1B\[[0-9;?]*[A-Za-z]|(?:\^\[|\x{FFFD}|␛)?\[[0-9][0-9;]*m)");
    RE2::GlobalReplace(&text, colour, "");
    return text;
}

} // namespace shardwright
