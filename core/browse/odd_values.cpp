#include "core/browse/odd_values.h"

#include <algorithm>

namespace shardwright {
namespace {

std::optional<OddValue> oddValueIn(const ValueScan::Entry& entry, const Checkpoint& checkpoint, LayerGrid::Alarm alarm)
{
    if (!entry.statistics) {
        return std::nullopt;
    }
    const Statistics& values = *entry.statistics;
    const std::optional<std::uint64_t> offset =
        alarm == LayerGrid::Alarm::NonFinite ? values.firstNonFinite : values.largest;
    const auto stored = std::ranges::find(checkpoint.tensors, entry.tensor.stored);
    return OddValue{.position = static_cast<std::uint32_t>(stored - checkpoint.tensors.begin()),
                    .name = entry.tensor.name,
                    .values = entry.tensor.values,
                    .index = indexAtOffset(entry.tensor.values->shape(), offset.value_or(0))};
}

} // namespace

std::optional<OddValue> oddValueOf(const ValueScan& scan, std::uint32_t position, LayerGrid::Alarm alarm)
{
    for (const ValueScan::Entry& entry : scan.entries) {
        if (entry.tensor.stored == scan.checkpoint->tensors[position]) {
            return oddValueIn(entry, *scan.checkpoint, alarm);
        }
    }
    return std::nullopt;
}

std::optional<OddValue> oddValueOf(const ValueScan& scan, const Finding& finding)
{
    if (finding.tensors.empty()) {
        return std::nullopt;
    }
    const LayerGrid::Alarm alarm = finding.id == "outlier" ? LayerGrid::Alarm::Outlier : LayerGrid::Alarm::NonFinite;
    for (const ValueScan::Entry& entry : scan.entries) {
        if (entry.tensor.name == finding.tensors.front()) {
            return oddValueIn(entry, *scan.checkpoint, alarm);
        }
    }
    return std::nullopt;
}

} // namespace shardwright
