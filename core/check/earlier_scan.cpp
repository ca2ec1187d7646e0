#include "core/check/earlier_scan.h"

#include "core/check/check_values.h"
#include "core/edit/consistency.h"
#include "core/model/expected_values.h"
#include "shardwright/base/text.h"

namespace shardwright {
namespace {

std::set<TensorPtr> spoiledIn(const ValueScan& scan)
{
    std::set<TensorPtr> spoiled;
    for (const ValueScan::Entry& entry : scan.entries) {
        const Statistics values = entry.statistics.value_or(Statistics());
        if (values.nan > 0 || (values.inf > 0 && !expected_values::mayBeInfinite(entry.tensor.name))) {
            spoiled.insert(asOpened(entry.tensor.stored));
        }
    }
    return spoiled;
}

void recallSpoiled(const Checkpoint& checkpoint, const std::set<TensorPtr>& spoiled, std::vector<Diagnosis>& diagnoses)
{
    if (spoiled.empty()) {
        return;
    }
    std::vector<std::string> names;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (spoiled.contains(asOpened(tensor))) {
            names.push_back(tensor->name);
        }
    }
    if (names.empty()) {
        return;
    }
    const std::string message = "Before the latest edit, a scan found NaN or infinity in " + listSome(names) + ".";
    const Finding finding{
        .id = "non-finite", .message = message, .remedy = "Scan the values again to see where.", .tensors = names};
    diagnoses.insert(diagnoses.begin(), {finding});
}

} // namespace

ScanResults resultsOf(std::shared_ptr<const ValueScan> scan, KnownHashes hashes)
{
    std::set<TensorPtr> spoiled = spoiledIn(*scan);
    return {std::move(scan), std::move(hashes), std::move(spoiled)};
}

Examination examineWithScan(const Checkpoint& checkpoint, const ScanResults& results, const Monitor& monitor)
{
    Examination examination = examine(checkpoint, monitor);
    if (results.scan) {
        KnownHashes known = results.hashes;
        examination.diagnoses = checkValues(*results.scan, std::move(examination.diagnoses), known, monitor);
    } else {
        recallSpoiled(checkpoint, results.spoiled, examination.diagnoses);
    }
    return examination;
}

} // namespace shardwright
