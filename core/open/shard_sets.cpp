#include "core/open/shard_sets.h"

#include "core/formats/container.h"
#include "core/open/candidates.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace shardwright {
namespace {

Finding staleIndex(std::string message, std::string file, std::vector<std::string> tensors = {})
{
    sortNaturally(tensors);
    return {.id = "stale-index",
            .message = std::move(message),
            .remedy = "Save a copy: its index is built from the shards.",
            .file = std::move(file),
            .tensors = std::move(tensors)};
}

/// Nothing if the index lists exactly the tensors that the shards have.
std::optional<Finding> mismatchOfIndex(const Checkpoint& checkpoint, std::span<const ShardRead> reads,
                                       const std::string& indexFile)
{
    std::vector<std::string> absent;
    std::vector<std::string> unlisted;
    for (std::uint32_t shard = 0; shard < reads.size(); ++shard) {
        const ShardRead& read = reads[shard];
        absent.insert(absent.end(), read.listedButAbsent.begin(), read.listedButAbsent.end());
        for (const std::string& name : read.storedButUnlisted) {
            if (checkpoint.find(name)->shard == shard) { // A second copy has a finding of its own.
                unlisted.push_back(name);
            }
        }
    }
    if (absent.empty() && unlisted.empty()) {
        return std::nullopt;
    }
    sortNaturally(absent);
    sortNaturally(unlisted);

    constexpr std::size_t mostNamed = 2;
    std::string message = "It does not match the shards.";
    if (!absent.empty()) {
        message += fmt::format(
            " It lists {} where there is none ({}), which transformers leaves without data, and reports nothing.",
            countOf(absent.size(), "tensor"), listSome(absent, mostNamed));
    }
    if (!unlisted.empty()) {
        message += fmt::format(" It leaves out {} ({}), which loaders report as missing.",
                               countOf(unlisted.size(), "stored tensor"), listSome(unlisted, mostNamed));
    }

    // A tensor that the index puts in the wrong shard is in both lists.
    std::vector<std::string> names = std::move(absent);
    names.insert(names.end(), unlisted.begin(), unlisted.end());
    sortNaturally(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return staleIndex(message, indexFile, std::move(names));
}

void checkTotalSize(Checkpoint& checkpoint, std::span<const ShardRead> reads, const std::string& indexFile,
                    const ShardIndex& index)
{
    MaybeSize stored = 0;
    for (const ShardRead& read : reads) {
        stored = checkedAdd(stored, read.bytes);
    }
    const bool differs = stored && index.totalSize && *stored != *index.totalSize;
    // Writers differ on whether a tie counts once.
    if (differs && checkpoint.ties.empty()) {
        checkpoint.findings.push_back(
            {.id = "wrong-total-size",
             .severity = Severity::Note,
             .message = fmt::format("Its total_size is {}, but the tensors take {}. Loaders do not mind; tools that "
                                    "estimate memory from it are misled.",
                                    groupDigits(*index.totalSize), countOf(*stored, "byte")),
             .remedy = "Make sure that no shard is from another save. Then save a copy: its index has the true size.",
             .file = indexFile});
    }
}

/// The first shard in the folder that belongs to this index by its name.
std::optional<std::string> firstShardBeside(const Path& folder, const std::string& indexFile)
{
    const auto index = WeightsName::parse(indexFile);
    if (!index) {
        return std::nullopt;
    }
    for (const std::string& file : listFolder(folder).files) {
        const auto name = WeightsName::parse(file);
        if (name && name->shardCount > 0 && name->family() == index->family()) {
            return file;
        }
    }
    return std::nullopt;
}

/// All the shards of the set that the file is one of, whether they exist or not. Only the file if it is of none.
std::vector<std::string> numberedLike(const std::string& file)
{
    const auto name = WeightsName::parse(file);
    const bool isNumbered = name && name->shard > 0 && name->shard <= name->shardCount;
    if (!isNumbered || name->shardFile(name->shard) != file) {
        return {file};
    }
    std::vector<std::string> files;
    for (std::uint32_t number = 1; number <= name->shardCount; ++number) {
        files.push_back(name->shardFile(number));
    }
    return files;
}

/// A shard that the index forgot altogether still belongs to the model.
void addUnlistedShards(const Path& folder, std::vector<ShardIndex::File>& files)
{
    if (files.empty()) {
        return;
    }
    std::set<std::string> listed;
    for (const ShardIndex::File& file : files) {
        listed.insert(file.name);
    }
    for (const std::string& file : numberedLike(files.front().name)) {
        if (!listed.contains(file) && kindOf(folder / file) != PathKind::Missing) {
            files.push_back({.name = file});
        }
    }
    std::ranges::sort(files, naturalLess, &ShardIndex::File::name);
}

/// For an index none of whose files exists: opens the shards that lie beside it instead, if there are any.
std::optional<Checkpoint> readShardsOfOtherSave(const Path& folder, const std::string& indexFile,
                                                const ShardIndex& index, const Monitor& monitor)
{
    const auto other = firstShardBeside(folder, indexFile);
    if (!other || std::ranges::find(index.files, *other, &ShardIndex::File::name) != index.files.end()) {
        return std::nullopt;
    }
    Checkpoint checkpoint = readShards(folder, numberedLike(*other), monitor);
    checkpoint.findings.push_back(staleIndex(
        fmt::format("It is from another save: none of its files is here, and it does not name {}. Loaders fail.",
                    *other),
        indexFile));
    return checkpoint;
}

/// Reports what Python would stumble over. An index without shards may have been copied from a web page, and is
/// not held to as much.
void checkIndexText(Checkpoint& checkpoint, const std::string& indexFile, const ShardIndex& index, bool hasShards)
{
    if (hasShards && !index.hasMetadata) {
        checkpoint.findings.push_back(
            staleIndex("It has no \"metadata\" object, which transformers 4 fails on.", indexFile));
        checkpoint.findings.back().severity = Severity::Warning;
    }
    if (index.hasSecondObject || (hasShards && index.hasTextAfter)) {
        checkpoint.findings.push_back(
            {.id = "not-plain-json",
             .severity = Severity::Warning,
             .message = "It has more text after its JSON, as when two saves write to one file. Python fails on it with "
                        "\"Extra data\". Shardwright read only the first object.",
             .remedy = "Save a copy: its index is built from the shards.",
             .file = indexFile});
    } else if (hasShards && !index.isPlainJson) {
        checkpoint.findings.push_back(
            {.id = "not-plain-json",
             .severity = Severity::Note,
             .message = "It is not plain JSON in UTF-8. Shardwright reads it, but Python's json module may not.",
             .remedy = "Save a copy: its index is plain JSON.",
             .file = indexFile});
    }
}

} // namespace

Checkpoint readUnindexed(const Path& folder, const std::string& file, const Monitor& monitor)
{
    const std::vector<std::string> files = numberedLike(file);
    Checkpoint checkpoint = readShards(folder, files, monitor);
    if (const auto checkParts = containerOf(checkpoint).file.checkParts) {
        checkParts(checkpoint);
    }
    if (const auto name = WeightsName::parse(file); name && name->shardCount > 0 && name->isStandard()) {
        checkpoint.findings.push_back(staleIndex("The shards have no index, so transformers does not find them.",
                                                 name->family() + ".index.json"));
    }
    return checkpoint;
}

Checkpoint readIndexedShards(const Path& folder, const std::string& indexFile, ShardIndex index, const Monitor& monitor)
{
    const auto exists = [&](const ShardIndex::File& file) { return kindOf(folder / file.name) != PathKind::Missing; };
    const bool hasShards = std::ranges::any_of(index.files, exists);
    if (!hasShards) {
        if (std::optional<Checkpoint> other = readShardsOfOtherSave(folder, indexFile, index, monitor)) {
            return std::move(*other);
        }
    }

    addUnlistedShards(folder, index.files);
    std::vector<ShardRead> reads = readInParallel(folder, std::move(index.files), /*hasIndex=*/true, monitor);
    Checkpoint checkpoint = joinShards(reads);

    if (std::optional<Finding> mismatch = mismatchOfIndex(checkpoint, reads, indexFile)) {
        checkpoint.findings.push_back(std::move(*mismatch));
    } else {
        checkTotalSize(checkpoint, reads, indexFile, index);
    }
    checkIndexText(checkpoint, indexFile, index, hasShards);
    checkpoint.indexMetadata = std::move(index.metadata);
    checkpoint.declaredBytes = index.totalSize;
    return checkpoint;
}

Checkpoint readIndexOrItsShards(const Path& folder, const std::string& indexFile,
                                const std::function<Checkpoint()>& readIndex, const Monitor& monitor)
{
    Checkpoint broken;
    try {
        broken = readIndex();
        // A stand-in for the index, such as an error page, comes back as one damaged shard.
        if (broken.shards.size() != 1 || broken.shards.front().file != indexFile) {
            return broken;
        }
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        if (!firstShardBeside(folder, indexFile)) {
            throw;
        }
        broken.findings = {
            {.id = "corrupt", .message = error.problem().cause + " Loaders fail on it.", .file = indexFile}};
    }

    const auto shard = firstShardBeside(folder, indexFile);
    if (!shard) {
        return broken;
    }
    Checkpoint checkpoint = readShards(folder, numberedLike(*shard), monitor);
    for (Finding& finding : broken.findings) {
        finding.remedy = "Save a copy: its index is built from the shards.";
        checkpoint.findings.push_back(std::move(finding));
    }
    return checkpoint;
}

} // namespace shardwright
