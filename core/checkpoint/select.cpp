#include "shardwright/edit/select.h"

#include "core/checkpoint/no_match.h"
#include "shardwright/base/text.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

bool matchesSome(const Checkpoint& checkpoint, const Pattern& pattern)
{
    return std::ranges::any_of(checkpoint.tensors,
                               [&](const TensorPtr& tensor) { return pattern.matches(tensor->name); });
}

/// A pattern with more wildcards around this one that matches some tensor. Empty if there is none.
std::string widerPattern(const Checkpoint& checkpoint, std::string pattern)
{
    if (pattern.ends_with(".*")) {
        pattern.pop_back();
    }
    if (pattern.ends_with('.')) {
        pattern.pop_back();
    }
    for (const std::string& wider :
         {pattern + ".**", "**." + pattern, "**." + pattern + ".**", "**.*" + pattern + "*.**"}) {
        try {
            if (matchesSome(checkpoint, Pattern(wider))) {
                return wider;
            }
        } catch (const Error&) {
            continue; // Wrapping can put a * next to a **, which is no pattern and so no hint.
        }
    }
    return {};
}

} // namespace

void throwNoMatch(const Checkpoint& checkpoint, const std::string& pattern, bool isRegex)
{
    std::string wider;
    if (!isRegex) {
        wider = widerPattern(checkpoint, pattern);
    }

    std::string remedy = "The checkpoint has no tensors.";
    if (!wider.empty()) {
        remedy = fmt::format("A pattern must match the whole key. Did you mean '{}'?", wider);
    } else if (!checkpoint.tensors.empty()) {
        remedy = fmt::format("Check it against the keys, which look like {}.",
                             checkpoint.tensors[checkpoint.tensors.size() / 2]->name);
    }
    // A wildcard inside a segment takes layers.10 for layers.1, so that hint is only told.
    if (wider.ends_with("*.**") && !pattern.ends_with('*')) {
        wider.clear();
    }
    throw Error({.code = ErrorCode::NoMatch,
                 .cause = fmt::format("No tensor matches '{}'.", pattern),
                 .remedy = remedy,
                 .typed = pattern,
                 .meant = wider});
}

void requireMatches(const Checkpoint& checkpoint, const PatternSet& patterns)
{
    std::vector<bool> used(patterns.size());
    for (const TensorPtr& tensor : checkpoint.tensors) {
        patterns.matches(tensor->name, used);
    }
    for (std::size_t number = 0; number < patterns.size(); ++number) {
        if (!used[number]) {
            throwNoMatch(checkpoint, patterns.text(number), /*isRegex=*/false);
        }
    }
}

std::vector<TensorPtr> selectTensors(const Checkpoint& checkpoint, std::span<const std::string> patterns)
{
    const PatternSet wanted(patterns);
    requireMatches(checkpoint, wanted);

    std::vector<TensorPtr> selected;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (wanted.isEmpty() || wanted.matches(tensor->name)) {
            selected.push_back(tensor);
        }
    }
    return selected;
}

} // namespace shardwright
