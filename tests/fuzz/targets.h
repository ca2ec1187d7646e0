#pragma once

#include "support/fixtures.h"

namespace shardwright::test {

/// One parser, and what the product goes on to do with its result.
struct FuzzTarget {
    std::string_view name;
    /// It may throw `Error`. Any other exception is a finding, as a crash is.
    void (*run)(const std::string& input);
    /// Sound inputs to start from.
    Names (*seeds)();
};

std::span<const FuzzTarget> fuzzTargets();
/// Throws if there is none.
const FuzzTarget& fuzzTarget(std::string_view name);

} // namespace shardwright::test
