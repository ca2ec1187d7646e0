#include "shardwright/keys/key.h"

#include "shardwright/base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <tuple>

namespace shardwright {
namespace {

/// Sorting spends most of its time here, on long shared prefixes.
std::size_t sharedPrefixLength(std::string_view a, std::string_view b)
{
    const std::size_t limit = std::min(a.size(), b.size());
    std::size_t at = 0;
    for (std::array<std::uint64_t, 2> words{}; at + 8 <= limit; at += 8) {
        std::memcpy(words.data(), a.data() + at, 8);
        std::memcpy(&words[1], b.data() + at, 8);
        if (words[0] != words[1]) {
            const std::uint64_t different = words[0] ^ words[1];
            return at + (std::endian::native == std::endian::little ? std::countr_zero(different)
                                                                    : std::countl_zero(different)) /
                            8;
        }
    }
    while (at < limit && a[at] == b[at]) {
        ++at;
    }
    return at;
}

int sortRank(std::string_view key, std::size_t at)
{
    if (at == key.size()) {
        return 0;
    }
    const int byte = static_cast<unsigned char>(key[at]);
    return isSeparator(key[at]) ? byte : byte + 256;
}

std::string_view digitsAt(std::string_view key, std::size_t at)
{
    std::size_t end = at;
    while (end < key.size() && isDigit(key[end])) {
        ++end;
    }
    return key.substr(at, end - at);
}

std::string_view withoutLeadingZeros(std::string_view digits)
{
    return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

} // namespace

bool naturalLess(std::string_view a, std::string_view b)
{
    const std::size_t at = sharedPrefixLength(a, b);
    if ((at == a.size() || !isDigit(a[at])) && (at == b.size() || !isDigit(b[at]))) {
        return sortRank(a, at) < sortRank(b, at);
    }
    std::size_t start = at;
    while (start > 0 && isDigit(a[start - 1])) {
        --start;
    }
    const std::string_view x = digitsAt(a, start);
    const std::string_view y = digitsAt(b, start);
    if (x.empty() || y.empty() || x == y) {
        return sortRank(a, at) < sortRank(b, at);
    }
    if (x.size() == y.size()) {
        return a[at] < b[at];
    }
    const std::string_view xValue = withoutLeadingZeros(x);
    const std::string_view yValue = withoutLeadingZeros(y);
    return std::tuple(xValue.size(), xValue, x.size()) < std::tuple(yValue.size(), yValue, y.size());
}

void sortNaturally(std::vector<std::string>& keys)
{
    std::ranges::sort(keys, naturalLess);
}

std::vector<std::string_view> splitSegments(std::string_view key)
{
    std::vector<std::string_view> segments;
    std::size_t begin = 0;
    for (std::size_t at = 0; at < key.size(); ++at) {
        if (isSeparator(key[at])) {
            segments.push_back(key.substr(begin, at - begin + (key[at] == '/' ? 1 : 0)));
            begin = at + 1;
        }
    }
    segments.push_back(key.substr(begin));
    return segments;
}

std::string joinSegments(std::span<const std::string_view> segments)
{
    std::string key;
    for (std::size_t i = 0; i < segments.size(); ++i) {
        if (i > 0 && !segments[i - 1].ends_with('/')) {
            key += '.';
        }
        key += segments[i];
    }
    return key;
}

std::string_view lastSegment(std::string_view key)
{
    std::size_t begin = key.size();
    while (begin > 0 && !isSeparator(key[begin - 1])) {
        --begin;
    }
    return key.substr(begin);
}

std::string_view parentKey(std::string_view key)
{
    return key.substr(0, key.size() - std::min(key.size(), lastSegment(key).size() + 1));
}

std::optional<std::uint64_t> indexValue(std::string_view segment)
{
    constexpr std::size_t mostDigits = 18; // Leaves room for signed arithmetic.
    if (segment.empty() || segment.size() > mostDigits || !isDigit(segment[0]) ||
        (segment.size() > 1 && segment[0] == '0')) {
        return std::nullopt;
    }
    return parseUnsigned(segment);
}

std::string formatIndexes(std::span<const std::uint64_t> indexes)
{
    std::string text;
    for (std::size_t first = 0; first < indexes.size();) {
        std::size_t last = first;
        while (last + 1 < indexes.size() && indexes[last + 1] == indexes[last] + 1) {
            ++last;
        }
        text += (first > 0 ? "," : "") + std::to_string(indexes[first]);
        if (last > first) {
            text += ".." + std::to_string(indexes[last]);
        }
        first = last + 1;
    }
    return text;
}

ChangedPart changedPart(std::string_view key, std::string_view other)
{
    if (key == other) {
        return {};
    }
    const auto startsSegment = [](std::string_view text, std::size_t at) {
        return at == 0 || isSeparator(text[at - 1]);
    };
    const auto isBoundary = [&](std::string_view text, std::size_t at) {
        return startsSegment(text, at) || at == text.size() || isSeparator(text[at]);
    };
    std::size_t head = sharedPrefixLength(key, other);
    while (!isBoundary(key, head) || !isBoundary(other, head)) {
        --head;
    }
    const std::size_t room = std::min(key.size(), other.size()) - head;
    std::size_t tail = 0;
    while (tail < room && key[key.size() - 1 - tail] == other[other.size() - 1 - tail]) {
        ++tail;
    }
    while (tail > 0 && (!isBoundary(key, key.size() - tail) || !isBoundary(other, other.size() - tail))) {
        --tail;
    }
    return {head, key.size() - tail};
}

} // namespace shardwright
