#include "core/formats/gguf/split.h"

#include "core/formats/gguf/gguf.h"
#include "shardwright/base/byte_reader.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/formats/damage.h"
#include "shardwright/formats/file_names.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::gguf {
namespace {

/// llama.cpp counts them in 16 bits.
constexpr std::uint64_t mostParts = 0xFFFF;

/// 0 if it is absent.
std::uint64_t numberIn(std::span<const MetadataEntry> metadata, std::string_view key)
{
    const auto entry = std::ranges::find(metadata, key, &MetadataEntry::key);
    if (entry == metadata.end()) {
        return 0;
    }
    return parseUnsigned(entry->value).value_or(0);
}

bool startsPart(const SourcePtr& source, std::uint64_t offset)
{
    if (offset >= source->size() || source->size() - offset < magic.size()) {
        return false;
    }
    return ByteReader({source, offset, magic.size()}).take(magic.size()) == magic;
}

/// Stops at the first that is not the next part of the same model.
void addAppendedParts(Part& all, const SourcePtr& source)
{
    const std::uint64_t count = declaredParts(all.contents.metadata);
    for (std::uint64_t number = 1; number < count && startsPart(source, all.paddedEnd); ++number) {
        Part part = readPartAt(source, all.paddedEnd);
        const std::vector<MetadataEntry>& metadata = part.contents.metadata;
        if (numberIn(metadata, partNumberKey) != number || declaredParts(metadata) != count) {
            return;
        }
        std::ranges::move(part.contents.tensors, std::back_inserter(all.contents.tensors));
        std::ranges::move(part.contents.findings, std::back_inserter(all.contents.findings));
        all.end = part.end;
        all.paddedEnd = part.paddedEnd;
    }
}

Finding joinedPartsFinding(std::uint64_t parts)
{
    return {.id = joinedParts,
            .message = fmt::format("It holds all {} parts of a split GGUF, as after cat, and still says that it is the "
                                   "first of them. llama.cpp reads only that first one from it.",
                                   parts),
            .remedy = "Save a copy: it is one sound file, with every tensor."};
}

/// For a file that goes on after its last tensor.
Finding findingOfSurplus(const Part& part, const SourcePtr& source)
{
    for (const std::uint64_t length : {part.paddedEnd, part.end}) {
        const std::uint64_t restart = source->size() - length;
        if (restart < part.end && startsPart(source, restart)) {
            return {.id = "corrupt",
                    .message = fmt::format("It starts anew at byte {}, as when a download is begun again into the same "
                                           "file. llama.cpp loads it with wrong values.",
                                           groupDigits(restart)),
                    .remedy = fmt::format("Download it again, or keep only its end, as with: tail -c {} FILE", length)};
        }
    }
    return {.id = "stray-bytes",
            .severity = Severity::Warning,
            .message =
                fmt::format("It has {} after its last tensor, which llama.cpp ignores and a copy leaves out. They "
                            "may be a second file, or a sign that its download went wrong.",
                            formatBytes(source->size() - part.paddedEnd)),
            .remedy = "Compare its size and its hash with the original's."};
}

void addAbsentParts(Checkpoint& checkpoint, std::uint32_t parts)
{
    const WeightsName usual{.stem = "model", .extension = ".gguf", .shardCount = parts};
    const std::uint64_t own = numberIn(checkpoint.metadata, partNumberKey) + 1;
    Finding finding{.id = "missing-shard",
                    .message = fmt::format("No file has this name, and by its metadata, {} is only part {} of {}. The "
                                           "parts are found by their names, so they may have been renamed.",
                                           checkpoint.shards.front().file, own, parts),
                    .remedy = fmt::format("Put all parts in one folder, name them {} and so on, and open the first.",
                                          usual.shardFile(1))};
    for (std::uint32_t number = 1; number <= parts; ++number) {
        if (number != own) {
            finding.file = usual.shardFile(number);
            checkpoint.shards.push_back({.file = finding.file, .state = ShardState::Missing, .isListed = false});
            checkpoint.findings.push_back(finding);
        }
    }
}

/// The parts that its name calls for are inside it.
void forgetMissingParts(Checkpoint& checkpoint)
{
    const auto isMissing = [](const Shard& shard) { return shard.state == ShardState::Missing; };
    if (std::ranges::all_of(std::span(checkpoint.shards).subspan(1), isMissing)) {
        checkpoint.shards.resize(1);
        std::erase_if(checkpoint.findings, [](const Finding& finding) { return finding.id == "missing-shard"; });
    }
}

void reportStranger(Checkpoint& checkpoint, Shard& shard, std::string message)
{
    shard.state = ShardState::Damaged;
    shard.isListed = false;
    checkpoint.findings.push_back({.id = "corrupt",
                                   .message = std::move(message),
                                   .remedy = "Get all parts of one quantization again, under their own names.",
                                   .file = shard.file});
}

void checkSet(Checkpoint& checkpoint)
{
    if (std::ranges::any_of(checkpoint.shards, [](const Shard& shard) { return shard.state != ShardState::Sound; })) {
        return;
    }
    const std::uint64_t declared = numberIn(checkpoint.metadata, allTensorsKey);
    if (declared != 0 && declared != checkpoint.tensors.size()) {
        reportStranger(checkpoint, checkpoint.shards.back(),
                       fmt::format("The parts are not of one set: the first counts {}, and together they have {}.",
                                   countOf(declared, "tensor"), groupDigits(checkpoint.tensors.size())));
        return;
    }
    for (const MetadataEntry& entry : checkpoint.metadata) {
        const std::uint32_t position = entry.shard.value_or(0);
        const std::uint64_t number = parseUnsigned(entry.value).value_or(position);
        if (entry.key == partNumberKey && number != position) {
            reportStranger(
                checkpoint, checkpoint.shards[position],
                fmt::format("By its metadata it is part {}, so llama.cpp refuses it under this name.", number + 1));
        }
    }
}

} // namespace

std::uint64_t declaredParts(std::span<const MetadataEntry> metadata)
{
    return numberIn(metadata, partCountKey);
}

FileContents read(const SourcePtr& source)
{
    Part all = readPartAt(source, 0);
    FileContents& contents = all.contents;
    const std::uint64_t parts = declaredParts(contents.metadata);
    if (parts > 1 && numberIn(contents.metadata, partNumberKey) == 0) {
        addAppendedParts(all, source);
        if (!contents.tensors.empty() && contents.tensors.size() == numberIn(contents.metadata, allTensorsKey)) {
            contents.findings.push_back(joinedPartsFinding(parts));
        }
    }
    if (source->size() > all.paddedEnd) {
        contents.findings.push_back(findingOfSurplus(all, source));
    }
    return std::move(contents);
}

void checkParts(Checkpoint& checkpoint)
{
    const auto parts = static_cast<std::uint32_t>(std::min(declaredParts(checkpoint.metadata), mostParts));
    if (parts < 2) {
        return;
    }
    if (std::ranges::count(checkpoint.findings, joinedParts, &Finding::id) > 0) {
        forgetMissingParts(checkpoint);
    } else if (checkpoint.shards.size() == 1) {
        addAbsentParts(checkpoint, parts);
    } else {
        checkSet(checkpoint);
    }
}

} // namespace shardwright::gguf
