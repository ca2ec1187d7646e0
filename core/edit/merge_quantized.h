#pragma once

#include "core/edit/surgery.h"

namespace shardwright::lora {

/// Stores merged weights in the schemes that they had, and measures what that costs.
class Requantizer {
public:
    explicit Requantizer(Surgery& surgery) : m_surgery(surgery) {}

    /// Dequantizes the whole model first, unless each weight of these modules can be quantized again as it is.
    void prepare(std::span<const std::string> modules);

    /// `merged` has the new values in F32. It is null if the weight has none.
    void store(const QuantizedWeight& weight, const DataPtr& merged);

    /// Tells the user the cost, once all are stored.
    void finish();

private:
    struct Change {
        DataPtr before;
        DataPtr wanted;
        DataPtr stored;
    };

    Surgery& m_surgery;
    std::vector<Change> m_changes;
    std::vector<std::string> m_schemes;
};

} // namespace shardwright::lora
