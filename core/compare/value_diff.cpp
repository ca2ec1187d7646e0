#include "shardwright/analysis/value_diff.h"

#include "core/compare/diff_rows.h"
#include "core/compare/known_differences.h"
#include "core/compare/value_distance.h"
#include "shardwright/analysis/tensor_tree.h"
#include "shardwright/base/parallel.h"
#include "shardwright/keys/key.h"
#include "shardwright/quant/quantized.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace shardwright {
namespace {

using NamePairs = std::vector<std::pair<std::string, std::string>>;

/// The tensors that only one side has, and that hold some bytes.
struct LooseTensors {
    std::vector<TensorPtr> tensors;
    /// Their names after the rules.
    std::unordered_map<const Tensor*, std::string_view> names;
    /// The signatures of their dtypes and shapes.
    std::unordered_set<std::uint64_t> forms;

    void add(const Checkpoint& checkpoint, const Tensor& tensor, std::string_view name)
    {
        if (!tensor.data || tensor.elements() == 0U) {
            return;
        }
        tensors.push_back(checkpoint.under(tensor.name).front());
        names.emplace(&tensor, name);
        forms.insert(formSignature(tensor));
    }
};

/// By the signature of a dtype and a shape, and the hash of the bytes.
using NamesByContent = std::map<std::pair<std::uint64_t, std::string>, std::vector<std::string_view>>;

/// Reads only the tensors whose dtype and shape the other side has too.
NamesByContent groupByContent(const LooseTensors& side, const LooseTensors& other, KnownHashes& known,
                              const Monitor& monitor)
{
    std::vector<TensorPtr> tensors = side.tensors;
    std::erase_if(tensors, [&](const TensorPtr& tensor) { return !other.forms.contains(formSignature(*tensor)); });
    const std::vector<std::string> hashes = sha256Of(tensors, known, monitor);

    NamesByContent groups;
    for (std::size_t i = 0; i < hashes.size(); ++i) {
        const Tensor& tensor = *tensors[i];
        groups[{formSignature(tensor), hashes[i]}].push_back(side.names.at(&tensor));
    }
    return groups;
}

/// Pairs the tensors that have no counterpart by name, but one with the same bytes. Among several of the same bytes any
/// pairing gives the same checkpoint, so they pair in order if they are as many.
NamePairs pairByContent(const Diff& diff, KnownDifferences& known, const Monitor& monitor)
{
    LooseTensors left;
    LooseTensors right;
    for (const DiffRow& row : diff.rows) {
        if (!row.right) {
            left.add(*diff.left, *row.left, row.name);
        } else if (!row.left) {
            right.add(*diff.right, *row.right, row.name);
        }
    }

    const NamesByContent leftGroups = groupByContent(left, right, known.leftHashes, monitor);
    const NamesByContent rightGroups = groupByContent(right, left, known.rightHashes, monitor);
    NamePairs pairs;
    for (const auto& [content, leftNames] : leftGroups) {
        const auto match = rightGroups.find(content);
        if (match == rightGroups.end() || match->second.size() != leftNames.size()) {
            continue;
        }
        for (std::size_t i = 0; i < leftNames.size(); ++i) {
            pairs.emplace_back(leftNames[i], match->second[i]);
        }
    }
    std::ranges::sort(pairs, naturalLess, [](const auto& pair) { return std::string_view(pair.first); });
    return pairs;
}

/// The diff's rows once these left tensors have their right names.
std::vector<DiffRow> rowsWithPairs(const Diff& diff, const NamePairs& pairs)
{
    const std::unordered_map<std::string_view, std::string_view> rightNames(pairs.begin(), pairs.end());
    std::vector<DiffRow> leftRows;
    for (const DiffRow& row : diff.rows) {
        if (!row.left) {
            continue;
        }
        std::string_view name = row.name;
        if (const auto paired = rightNames.find(name); paired != rightNames.end()) {
            name = paired->second;
        }
        leftRows.push_back({.left = row.left, .name = std::string(name)});
    }
    return mergeDiffRows(std::move(leftRows), *diff.right);
}

/// A quantized weight goes where the rules send its codes: if `a.qweight` becomes `b.qweight`, the weight `a.weight`
/// becomes `b.weight`. `row` is that of the stored tensor.
std::string logicalNameAfterRules(const LogicalTensor& tensor, const DiffRow& row)
{
    const std::string_view storedName = tensor.stored->name;
    const auto firstDifference = std::ranges::mismatch(tensor.name, storedName).in1;
    const auto sharedLength = static_cast<std::size_t>(firstDifference - tensor.name.begin());
    const std::string_view storedEnding = storedName.substr(sharedLength);
    if (!row.name.ends_with(storedEnding)) {
        return row.name;
    }
    return row.name.substr(0, row.name.size() - storedEnding.size()) + tensor.name.substr(sharedLength);
}

/// A type that is not decoded still shows whether its bytes are the same.
ValueDifference compareStoredBytes(const TensorPtr& left, const TensorPtr& right, KnownDifferences& known)
{
    const Monitor& monitor = Monitor::current();
    if (sha256Of({&left, 1}, known.leftHashes, monitor) == sha256Of({&right, 1}, known.rightHashes, monitor)) {
        return {};
    }
    constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
    return {unknown, unknown, unknown};
}

/// Adds two counterparts to the diff's values, or to those that cannot be compared. The row already tells if their
/// shapes differ.
void addValuePair(Diff& diff, DiffRow& row, LogicalTensor left, const LogicalTensor& right, KnownDifferences& known)
{
    if (left.isUndecodedPart != right.isUndecodedPart) { // Codes are not to be held against values.
        diff.uncompared.push_back(std::move(left.name));
        return;
    }
    if (left.shape && right.shape && left.shape != right.shape) {
        return;
    }

    const bool haveValues = left.values && right.values && !left.isUndecodedPart;
    const bool haveLikeBytes = left.stored->data && right.stored->data && left.stored->dtype == right.stored->dtype;
    if (haveValues) {
        row.values = diff.values.size();
        diff.values.push_back({.name = std::move(left.name), .left = std::move(left.values), .right = right.values});
    } else if (haveLikeBytes) {
        const ValueDifference difference = compareStoredBytes(left.stored, right.stored, known);
        row.values = diff.values.size();
        diff.values.push_back({.name = std::move(left.name), .difference = difference});
    } else {
        diff.uncompared.push_back(std::move(left.name));
    }
}

void pairLogicalTensors(Diff& diff, KnownDifferences& known)
{
    std::unordered_map<const Tensor*, DiffRow*> rowOfLeft;
    for (DiffRow& row : diff.rows) {
        rowOfLeft.emplace(row.left, &row);
    }

    const std::vector<LogicalTensor> rightTensors = logicalTensors(*diff.right);
    for (LogicalTensor& left : logicalTensors(*diff.left)) {
        DiffRow& row = *rowOfLeft.at(left.stored.get());
        const std::string name = logicalNameAfterRules(left, row);
        const auto right = std::ranges::lower_bound(rightTensors, name, naturalLess, &LogicalTensor::name);
        if (right != rightTensors.end() && right->name == name) {
            addValuePair(diff, row, std::move(left), *right, known);
        }
    }
}

/// Warns of what one side holds that is not compared, or is decoded on an assumption.
void addWarningsAbout(const Checkpoint& side, std::vector<std::string>& warnings)
{
    const auto addOnce = [&](std::string warning) {
        if (std::ranges::count(warnings, warning) == 0) {
            warnings.push_back(std::move(warning));
        }
    };
    for (const MetadataEntry& entry : side.metadata) {
        if (entry.type == "object" && entry.value.starts_with("NumPy array")) {
            addOnce(entry.key + " is a NumPy array inside a pickle, and was not compared.");
        }
    }
    for (std::string& doubt : doubtsAbout(findQuantized(side))) {
        addOnce(std::move(doubt));
    }
}

/// Fills in the difference of each pair that has values to read.
void measurePairs(std::vector<ValuePair>& pairs, const KnownDifferences& known, const Monitor& monitor)
{
    MaybeSize elements = 0;
    for (const ValuePair& pair : pairs) {
        if (pair.left) {
            elements = checkedAdd(elements, elementCount(pair.left->shape()));
        }
    }

    ElementProgress progress(monitor, elements.value_or(0));
    parallelFor(pairs.size(), [&](std::size_t index) {
        ValuePair& pair = pairs[index];
        if (const auto found = known.differences.find(pair.name); found != known.differences.end()) {
            pair.difference = found->second;
        } else if (pair.left) {
            pair.difference = measureDifference(*pair.left, *pair.right, progress);
        }
    });
}

void markDifferingRows(Diff& diff)
{
    for (DiffRow& row : diff.rows) {
        if (!row.values || diff.values[*row.values].difference.isNone()) {
            continue;
        }
        if (row.states.has(DiffState::Same)) {
            row.states = DiffStates();
        }
        row.states.add(DiffState::Values);
    }
}

} // namespace

Diff withValues(const Diff& diff, const Monitor& monitor)
{
    KnownDifferences none;
    return withValues(diff, none, monitor);
}

Diff withValues(const Diff& diff, KnownDifferences& known, const Monitor& monitor)
{
    Diff result{.left = diff.left,
                .right = diff.right,
                .rules = diff.rules,
                .hasValues = true,
                .warnings = diff.warnings,
                .namingChange = diff.namingChange};
    result.contentPairs = pairByContent(diff, known, monitor);
    result.rows = rowsWithPairs(diff, result.contentPairs);
    pairLogicalTensors(result, known);

    addWarningsAbout(*diff.left, result.warnings);
    addWarningsAbout(*diff.right, result.warnings);

    measurePairs(result.values, known, monitor);
    markDifferingRows(result);
    return result;
}

} // namespace shardwright
