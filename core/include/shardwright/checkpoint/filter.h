#pragma once

#include "shardwright/checkpoint/tensor.h"

#include <functional>

namespace shardwright {

/// What the user types to narrow a list of tensors: text, patterns, and terms such as `dtype:bf16 shard:3 size>1GB`.
/// A tensor must satisfy every term. See docs/patterns.md.
class TensorFilter {
public:
    /// Accepts everything.
    TensorFilter() = default;
    /// Throws if a term is malformed.
    explicit TensorFilter(std::string_view text);

    bool accepts(const Tensor& tensor) const;

    /// Whether the term has to match a whole name, and is no text to look for.
    static bool isPattern(std::string_view term);

private:
    std::vector<std::function<bool(const Tensor&)>> m_terms;
};

} // namespace shardwright
