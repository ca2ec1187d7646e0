#pragma once

#include "core/browse/layer_grid.h"

/// Where the values lie that a scan raised its alarms for.
namespace shardwright {

struct OddValue {
    /// The position of its stored tensor in the scan's checkpoint.
    std::uint32_t position = 0;
    /// A quantized weight has its own name and its decoded values.
    std::string name;
    DataPtr values;
    Shape index;
};

/// Nothing if the tensor at this position was not read.
std::optional<OddValue> oddValueOf(const ValueScan& scan, std::uint32_t position, LayerGrid::Alarm alarm);

/// That of the first tensor which the finding names.
std::optional<OddValue> oddValueOf(const ValueScan& scan, const Finding& finding);

} // namespace shardwright
