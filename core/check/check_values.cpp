#include "core/check/check_values.h"

#include "core/check/checks.h"
#include "core/model/adapter_keys.h"
#include "core/model/expected_values.h"
#include "core/model/key_roles.h"
#include "core/model/tied_weights.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/edit/ties.h"
#include "shardwright/keys/pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace shardwright {
namespace {

using ValueTest = std::function<bool(const LogicalTensor&, const Statistics&)>;

bool isWronglyNonFinite(const LogicalTensor& tensor, const Statistics& values)
{
    if (values.nan > 0) {
        return true;
    }
    return values.inf > 0 && !expected_values::mayBeInfinite(tensor.name);
}

/// Whether a sound checkpoint could have nothing but zeros in this tensor.
bool mayBeZero(const Checkpoint& checkpoint, const LogicalTensor& tensor)
{
    const bool isQuantized = !tensor.scheme.empty();
    if (!isQuantized && tensor.values->dtype().kind() != DType::Kind::Float) {
        return true;
    }

    const Shape shape = tensor.shape.value_or(Shape());
    const auto longAxes = std::ranges::count_if(shape, [](std::uint64_t size) { return size > 1; });
    if (longAxes < 2) {
        return expected_values::vectorMayBeZero(checkpoint, tensor.name);
    }
    return expected_values::matrixMayBeZero(tensor.name);
}

/// Whether the tensor ends in more zeros than the padding of a vocabulary would explain.
bool endsInZeros(const Statistics& values)
{
    constexpr std::uint64_t leastRun = 1 << 18;
    const bool fillsLastQuarter = 4 * values.zerosAtEnd >= values.count();
    return values.zerosAtEnd >= leastRun && fillsLastQuarter;
}

/// Adds one finding for all the tensors that pass the test. Its message comes in saying only what they have, and gets
/// their names before it and their files after it.
void reportTensorsWhere(const ValueScan& scan, const ValueTest& test, Finding finding, checks::Diagnoses& found)
{
    std::vector<std::string> files;
    for (const ValueScan::Entry& entry : scan.entries) {
        if (!entry.statistics || !test(entry.tensor, *entry.statistics)) {
            continue;
        }
        finding.tensors.push_back(entry.tensor.name);
        const std::string_view file = scan.checkpoint->fileOf(*entry.tensor.stored);
        if (std::ranges::count(files, file) == 0) {
            files.emplace_back(file);
        }
    }
    if (finding.tensors.empty()) {
        return;
    }

    const std::string_view verb = finding.tensors.size() == 1 ? "has" : "have";
    finding.message = fmt::format("{} {} {}", listSome(finding.tensors), verb, finding.message);
    if (files.size() > 1) {
        finding.message += " They lie in " + listSome(files) + ".";
    }
    finding.file = files.front();
    found.push_back({std::move(finding)});
}

void addNonFinite(const ValueScan& scan, checks::Diagnoses& found)
{
    Finding finding{.id = "non-finite"};
    finding.message = "NaN or infinite values. It loads without a word, and they spread to every output.";
    finding.remedy =
        "Go back to an earlier checkpoint of the run. If a cast to F16 overflowed, cast the original to BF16.";
    reportTensorsWhere(scan, isWronglyNonFinite, std::move(finding), found);
}

void addAllZero(const ValueScan& scan, checks::Diagnoses& found)
{
    const auto isWronglyZero = [&](const LogicalTensor& tensor, const Statistics& values) {
        if (values.count() == 0) {
            return false;
        }
        const bool looksBlank = values.zeros == values.count() || endsInZeros(values);
        return looksBlank && !mayBeZero(*scan.checkpoint, tensor);
    };

    Finding finding{.id = "all-zero", .severity = Severity::Warning};
    finding.message = "nothing but zeros, throughout or at the end, as a download has that was never finished. It "
                      "loads without a word.";
    finding.remedy = "Download or copy the file again, and compare its checksum. Layers that start at zero and were "
                     "never trained look the same.";
    reportTensorsWhere(scan, isWronglyZero, std::move(finding), found);
}

void addUntrainedAdapter(const ValueScan& scan, checks::Diagnoses& found)
{
    std::vector<std::string> names;
    for (const ValueScan::Entry& entry : scan.entries) {
        if (!adapter_keys::isZeroInitialised(entry.tensor.name)) {
            continue;
        }
        if (!entry.statistics || entry.statistics->zeros < entry.statistics->count()) {
            return;
        }
        names.push_back(entry.tensor.name);
    }
    if (!names.empty() && checks::isAdapter(*scan.checkpoint)) {
        found.push_back({{.id = "untrained-adapter",
                          .severity = Severity::Note,
                          .message = "Every lora_B is still zero, so the LoRA changes nothing.",
                          .remedy = "If it was trained, an untrained copy was saved. Use a checkpoint of the run.",
                          .file = checks::fileOfFirst(*scan.checkpoint, names),
                          .tensors = names}});
    }
}

/// Null unless the tensor was read, and is plain.
const ValueScan::Entry* plainEntryOf(const ValueScan& scan, const std::string& name)
{
    for (const ValueScan::Entry& entry : scan.entries) {
        if (entry.tensor.name == name && entry.statistics && entry.tensor.scheme.empty()) {
            return &entry;
        }
    }
    return nullptr;
}

/// The headers show only that a tied head is stored too, which is a note.
void settleStoredHead(const ValueScan& scan, checks::Diagnoses& found)
{
    const auto note = std::ranges::find_if(found, [](const Diagnosis& each) {
        return each.finding.id == "tie-mismatch" && each.finding.severity == Severity::Note;
    });
    if (note == found.end()) {
        return;
    }
    const std::optional<tied::StoredHead> stored = tied::findStoredHead(*scan.checkpoint);
    if (!stored) {
        return;
    }
    const ValueScan::Entry* embedding = plainEntryOf(scan, stored->embedding->name);
    const ValueScan::Entry* head = plainEntryOf(scan, stored->head->name);
    if (!embedding || !head) {
        return;
    }
    // A head of zeros or with NaN is no trained one, and has a finding of its own.
    const Statistics& ofHead = *head->statistics;
    if (ofHead.squares == 0 || ofHead.finite < ofHead.count() || endsInZeros(ofHead)) {
        return;
    }
    // Sums of equal values may still differ in their last digits, if they were read in other pieces.
    constexpr double tolerance = 1e-10;
    const double squares = embedding->statistics->squares;
    if (std::abs(squares - ofHead.squares) > tolerance * squares) {
        note->finding.severity = Severity::Warning;
        note->finding.message = "It ties the output head to the embedding, and the stored head has other values. "
                                "transformers 4 discards it, so the model is not what was trained.";
        note->finding.remedy = "Set tie_word_embeddings to false.";
        note->fixLabel = "Use the stored head…";
        note->fix = {untieStep()};
        note->isFixLossless = true;
    }
}

void addOutliers(const ValueScan& scan, checks::Diagnoses& found)
{
    Finding finding{.id = "outlier", .severity = Severity::Note};
    const ValueScan::Entry* first = nullptr;
    for (const ValueScan::Entry& entry : scan.entries) {
        if (!entry.hasOutlier()) {
            continue;
        }
        finding.tensors.push_back(entry.tensor.name);
        if (!first) {
            first = &entry;
        }
    }
    if (!first) {
        return;
    }

    const Shape index = indexAtOffset(first->tensor.values->shape(), first->statistics->largest.value_or(0));
    const std::string_view verb = finding.tensors.size() == 1 ? "has" : "have";
    finding.message = fmt::format(
        "{} {} a value at least {} times the usual size of the others, such as the one of magnitude {} at {}.",
        listSome(finding.tensors), verb, outlierFactor, formatValue(first->statistics->peak()), formatIndex(index));
    finding.remedy = "Some trained models have a few, and they quantize badly. If an earlier checkpoint has none, the "
                     "run may have diverged, or the file may be damaged.";
    finding.file = scan.checkpoint->fileOf(*first->tensor.stored);
    found.push_back({std::move(finding)});
}

void addCorrupt(const ValueScan& scan, checks::Diagnoses& found)
{
    for (const ValueScan::Entry& entry : scan.entries) {
        if (!entry.fault) {
            continue;
        }
        const std::string& name = entry.tensor.name;
        found.push_back({{.id = "corrupt",
                          .severity = Severity::Error,
                          .message = fmt::format("The values of {} cannot be read. {}", name, entry.fault->cause),
                          .remedy = entry.fault->remedy,
                          .file = std::string(scan.checkpoint->fileOf(*entry.tensor.stored)),
                          .tensors = {name}}});
    }
}

/// Small, constant and computed tensors are often equal, and tied ones are known to be.
bool isWorthComparing(const Checkpoint& checkpoint, const LogicalTensor& tensor, const Statistics& values)
{
    constexpr std::uint64_t leastElements = 1024;
    const bool isLargeAndVaried = values.finite >= leastElements && values.squares > 0;
    const bool isQuantized = !tensor.scheme.empty();
    if (!isLargeAndVaried || isQuantized || roles::isComputedBuffer(tensor.name)) {
        return false;
    }
    const Tie* tie = checkpoint.tieOf(tensor.name);
    return !tie || tie->front() == tensor.name;
}

/// Groups names by their tensors' bytes and shape. Only tensors whose statistics agree in every digit are read again.
std::map<std::string, std::vector<std::string>> namesByContent(const ValueScan& scan, KnownHashes& known,
                                                               const Monitor& monitor)
{
    std::map<std::tuple<std::optional<Shape>, double, double>, std::vector<TensorPtr>> byStatistics;
    for (const auto& [tensor, values, fault] : scan.entries) {
        if (values && isWorthComparing(*scan.checkpoint, tensor, *values)) {
            byStatistics[{tensor.shape, values->mean, values->squares}].push_back(tensor.stored);
        }
    }

    std::map<std::string, std::vector<std::string>> byContent;
    for (const auto& [statistics, tensors] : byStatistics) {
        if (tensors.size() < 2) {
            continue;
        }
        const std::vector<std::string> hashes = sha256Of(tensors, known, monitor);
        for (std::size_t i = 0; i < hashes.size(); ++i) {
            const std::string content = hashes[i] + formatShape(tensors[i]->shape.value_or(Shape()));
            byContent[content].push_back(tensors[i]->name);
        }
    }
    return byContent;
}

StepPtr stepToTie(std::span<const std::string> names)
{
    // Given no patterns, the step ties the head to the embedding.
    std::vector<std::string> patterns;
    const bool areHeadAndEmbedding =
        names.size() == 2 && std::ranges::any_of(names, isOutputHead) && std::ranges::any_of(names, isTokenEmbedding);
    if (!areHeadAndEmbedding) {
        for (const std::string& name : names) {
            patterns.push_back(Pattern::escape(name));
        }
    }
    return tieStep(false, std::move(patterns));
}

Diagnosis diagnoseDuplicates(const Checkpoint& checkpoint, const std::vector<std::string>& names)
{
    const std::uint64_t bytesOfEach = checkpoint.find(names.front())->bytes().value_or(0);
    const std::uint64_t savedBytes = (names.size() - 1) * bytesOfEach;
    Finding finding{.id = "duplicate-values",
                    .severity = Severity::Note,
                    .message = fmt::format("{} hold the same bytes.", listSome(names)),
                    .remedy = fmt::format("No loader minds. Tied, they would take {} less.", formatBytes(savedBytes)),
                    .file = checks::fileOfFirst(checkpoint, names),
                    .tensors = names};
    return {std::move(finding), "Tie them…", {stepToTie(names)}};
}

void addDuplicates(const ValueScan& scan, checks::Diagnoses& found, KnownHashes& known, const Monitor& monitor)
{
    constexpr std::size_t mostFindings = 20;
    std::size_t reported = 0;
    for (const auto& [content, names] : namesByContent(scan, known, monitor)) {
        if (names.size() > 1 && reported < mostFindings) {
            found.push_back(diagnoseDuplicates(*scan.checkpoint, names));
            ++reported;
        }
    }
}

} // namespace

std::vector<Diagnosis> checkValues(const ValueScan& scan, std::vector<Diagnosis> found, const Monitor& monitor)
{
    KnownHashes none;
    return checkValues(scan, std::move(found), none, monitor);
}

std::vector<Diagnosis> checkValues(const ValueScan& scan, std::vector<Diagnosis> found, KnownHashes& known,
                                   const Monitor& monitor)
{
    addNonFinite(scan, found);
    addAllZero(scan, found);
    addUntrainedAdapter(scan, found);
    settleStoredHead(scan, found);
    addOutliers(scan, found);
    addCorrupt(scan, found);
    addDuplicates(scan, found, known, monitor);

    const auto severityOf = [](const Diagnosis& diagnosis) { return diagnosis.finding.severity; };
    std::ranges::stable_sort(found, std::greater(), severityOf);
    return found;
}

} // namespace shardwright
