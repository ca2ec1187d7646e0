#include "shardwright/analysis/health.h"

#include <algorithm>

namespace shardwright {

std::vector<Diagnosis> checkHealth(const Checkpoint& checkpoint, const Monitor& monitor)
{
    std::vector<Diagnosis> all;
    for (const Finding& finding : checkpoint.findings) {
        monitor.throwIfCancelled();
        all.push_back({finding, finding.remedy.starts_with("Save a copy") ? "Save a copy…" : ""});
    }
    std::ranges::stable_sort(all, std::greater(),
                             [](const Diagnosis& diagnosis) { return diagnosis.finding.severity; });
    return all;
}

} // namespace shardwright
