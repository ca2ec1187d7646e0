#include "shardwright/checkpoint/filter.h"

#include "shardwright/base/error.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/pattern.h"

#include <algorithm>

namespace shardwright {
namespace {

using FilterTerm = std::function<bool(const Tensor&)>;

[[noreturn]] void throwBadTerm(std::string_view term, std::string_view example)
{
    throw Error({.code = ErrorCode::BadPattern,
                 .cause = "The filter term '" + std::string(term) + "' is not complete.",
                 .remedy = "Write it like " + std::string(example) + "."});
}

bool sameLetter(char a, char b)
{
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    return lower(a) == lower(b);
}

FilterTerm dtypeTerm(std::string_view list)
{
    std::vector<std::string> wanted;
    for (const std::string_view name : split(list, ',')) {
        wanted.emplace_back(name);
    }
    return [wanted](const Tensor& tensor) {
        return tensor.dtype && std::ranges::any_of(wanted, [&](const std::string& start) {
                   return std::ranges::equal(tensor.dtype->name().substr(0, start.size()), start, sameLetter);
               });
    };
}

FilterTerm shardTerm(std::string_view term, std::string_view range)
{
    const std::size_t dash = range.find('-');
    const auto first = parseUnsigned(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parseUnsigned(range.substr(dash + 1));
    if (!first || !last) {
        throwBadTerm(term, "shard:3 or shard:3-5");
    }
    return [first = *first, last = *last](const Tensor& tensor) {
        return tensor.shard && *tensor.shard + 1 >= first && *tensor.shard + 1 <= last;
    };
}

FilterTerm sizeTerm(std::string_view term, bool countsBytes)
{
    const std::string_view comparison = term.substr(term.find_first_of("<>="));
    const std::string_view sign = comparison.substr(0, comparison.find_first_not_of("<>="));
    const MaybeSize bound = (countsBytes ? parseBytes : parseCount)(comparison.substr(sign.size()));
    if (!bound) {
        throwBadTerm(term, countsBytes ? "size>1GB" : "params>10M");
    }
    return [countsBytes, bound = *bound, below = contains(sign, "<"), above = contains(sign, ">"),
            equal = contains(sign, "=")](const Tensor& tensor) {
        const MaybeSize size = countsBytes ? tensor.bytes() : tensor.elements();
        return size && ((below && *size < bound) || (above && *size > bound) || (equal && *size == bound));
    };
}

FilterTerm parseTerm(std::string_view term)
{
    const std::size_t sign = term.find_first_of(":<>=");
    const std::string field = sign == std::string_view::npos ? "" : asciiLower(term.substr(0, sign));
    if (field == "dtype") {
        return dtypeTerm(term.substr(sign + 1));
    }
    if (field == "shard") {
        return shardTerm(term, term.substr(sign + 1));
    }
    if ((field == "size" || field == "params") && term[sign] != ':') {
        return sizeTerm(term, field == "size");
    }
    if (term.find_first_of("*{\\") != std::string_view::npos) {
        return [pattern = Pattern(std::string(term))](const Tensor& tensor) { return pattern.matches(tensor.name); };
    }
    return [text = std::string(term)](const Tensor& tensor) {
        return !std::ranges::search(tensor.name, text, sameLetter).empty();
    };
}

} // namespace

TensorFilter::TensorFilter(std::string_view text)
{
    std::string term;
    for (const std::string_view word : split(trimmed(text), ' ')) {
        term += word;
        if (term.empty() || term.ends_with(',')) { // The list in "{q, k}" goes on after its space.
            continue;
        }
        if (term.size() > 1 && term.starts_with('-')) {
            m_terms.emplace_back(std::not_fn(parseTerm(term.substr(1))));
        } else {
            m_terms.push_back(parseTerm(term));
        }
        term.clear();
    }
    if (!term.empty()) {
        m_terms.push_back(parseTerm(term.substr(0, term.size() - 1)));
    }
}

bool TensorFilter::accepts(const Tensor& tensor) const
{
    return std::ranges::all_of(m_terms, [&](const FilterTerm& term) { return term(tensor); });
}

} // namespace shardwright
