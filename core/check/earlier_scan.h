#pragma once

#include "core/values/known_values.h"
#include "shardwright/analysis/health.h"

#include <set>

namespace shardwright {

/// What is known of the values of a checkpoint that is being edited.
struct ScanResults {
    /// Null before the first scan, and after each edit.
    std::shared_ptr<const ValueScan> scan;
    KnownHashes hashes;
    /// The tensors in which the last scan met NaN or infinity, as they were opened. An edit does not mend those.
    std::set<TensorPtr> spoiled;
};

ScanResults resultsOf(std::shared_ptr<const ValueScan> scan, KnownHashes hashes);

/// With the findings of the scan. If an edit has ended it, one finding names what is left of the spoiled tensors.
Examination examineWithScan(const Checkpoint& checkpoint, const ScanResults& results, const Monitor& monitor);

} // namespace shardwright
