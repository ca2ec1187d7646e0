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

char lowerCaseOf(char character)
{
    if (character >= 'A' && character <= 'Z') {
        return static_cast<char>(character - 'A' + 'a');
    }
    return character;
}

bool sameLetter(char a, char b)
{
    return lowerCaseOf(a) == lowerCaseOf(b);
}

/// Reads the list in `dtype:bf16,f8`. The start of a dtype's name is enough.
FilterTerm dtypeTerm(std::string_view list)
{
    std::vector<std::string> wanted;
    for (const std::string_view name : split(list, ',')) {
        wanted.emplace_back(name);
    }
    return [wanted](const Tensor& tensor) {
        if (!tensor.dtype) {
            return false;
        }
        const std::string_view name = tensor.dtype->name();
        return std::ranges::any_of(wanted, [&](const std::string& start) {
            return std::ranges::equal(name.substr(0, start.size()), start, sameLetter);
        });
    };
}

/// Reads the range in `shard:3-5`. Users count shards from one.
FilterTerm shardTerm(std::string_view term, std::string_view range)
{
    const std::size_t dash = range.find('-');
    const auto first = parseUnsigned(range.substr(0, dash));
    auto last = first;
    if (dash != std::string_view::npos) {
        last = parseUnsigned(range.substr(dash + 1));
    }
    if (!first || !last) {
        throwBadTerm(term, "shard:3 or shard:3-5");
    }

    return [first = *first, last = *last](const Tensor& tensor) {
        if (!tensor.shard) {
            return false;
        }
        const std::uint32_t number = *tensor.shard + 1;
        return number >= first && number <= last;
    };
}

/// What a term can compare with a bound: a tensor's bytes, or its elements.
struct SizeMeasure {
    MaybeSize (Tensor::*of)() const;
    MaybeSize (*parse)(std::string_view);
    std::string_view example;
};

constexpr SizeMeasure sizeInBytes{&Tensor::bytes, parseBytes, "size>1GB"};
constexpr SizeMeasure sizeInElements{&Tensor::elements, parseCount, "params>10M"};

/// A comparison such as ">=1GB".
struct SizeComparison {
    std::uint64_t bound = 0;
    bool acceptsBelow = false;
    bool acceptsEqual = false;
    bool acceptsAbove = false;

    bool accepts(std::uint64_t size) const
    {
        if (size < bound) {
            return acceptsBelow;
        }
        if (size > bound) {
            return acceptsAbove;
        }
        return acceptsEqual;
    }
};

FilterTerm sizeTerm(std::string_view term, const SizeMeasure& measure)
{
    const std::string_view afterField = term.substr(term.find_first_of("<>="));
    const std::string_view sign = afterField.substr(0, afterField.find_first_not_of("<>="));
    const MaybeSize bound = measure.parse(afterField.substr(sign.size()));
    if (!bound) {
        throwBadTerm(term, measure.example);
    }

    const SizeComparison comparison{.bound = *bound,
                                    .acceptsBelow = contains(sign, "<"),
                                    .acceptsEqual = contains(sign, "="),
                                    .acceptsAbove = contains(sign, ">")};
    return [measure, comparison](const Tensor& tensor) {
        const MaybeSize size = std::invoke(measure.of, tensor);
        return size && comparison.accepts(*size);
    };
}

FilterTerm parseTerm(std::string_view term)
{
    const std::size_t sign = term.find_first_of(":<>=");
    std::string field;
    if (sign != std::string_view::npos) {
        field = asciiLower(term.substr(0, sign));
    }
    if (field == "dtype") {
        return dtypeTerm(term.substr(sign + 1));
    }
    if (field == "shard") {
        return shardTerm(term, term.substr(sign + 1));
    }
    if (field == "size" && term[sign] != ':') {
        return sizeTerm(term, sizeInBytes);
    }
    if (field == "params" && term[sign] != ':') {
        return sizeTerm(term, sizeInElements);
    }

    if (TensorFilter::isPattern(term)) {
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
        term.pop_back(); // The text ended in a comma.
        m_terms.push_back(parseTerm(term));
    }
}

bool TensorFilter::isPattern(std::string_view term)
{
    return term.find_first_of("*{\\") != std::string_view::npos;
}

bool TensorFilter::accepts(const Tensor& tensor) const
{
    return std::ranges::all_of(m_terms, [&](const FilterTerm& term) { return term(tensor); });
}

} // namespace shardwright
