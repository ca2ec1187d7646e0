#include "shardwright/open/internal/shards.h"

#include "shardwright/base/parallel.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/formats/damage.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/keys/key.h"
#include "shardwright/open/internal/candidates.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <unordered_set>
#include <utility>

namespace shardwright {
namespace {

struct ShardRead {
    Shard shard;
    std::string_view format;
    FileContents contents;
    std::vector<TensorPtr> tensors;
    /// Where the index and the shard disagree.
    std::vector<std::string> listedButAbsent;
    std::vector<std::string> storedButUnlisted;
};

bool comesFirst(const TensorPtr& a, const TensorPtr& b)
{
    return naturalLess(a->name, b->name);
}

/// Joins sorted runs. Shards mostly hold consecutive keys, so only the few that overlap are compared.
std::vector<TensorPtr> mergeRuns(std::span<std::vector<TensorPtr>> runs)
{
    if (runs.size() < 2) {
        return runs.empty() ? std::vector<TensorPtr>() : std::move(runs.front());
    }
    std::vector<TensorPtr> all = mergeRuns(runs.first(runs.size() / 2));
    std::vector<TensorPtr> later = mergeRuns(runs.subspan(runs.size() / 2));
    const auto middle =
        all.insert(all.end(), std::make_move_iterator(later.begin()), std::make_move_iterator(later.end()));
    std::inplace_merge(std::upper_bound(all.begin(), middle, *middle, comesFirst), middle,
                       std::lower_bound(middle, all.end(), middle[-1], comesFirst), comesFirst);
    return all;
}

ShardRead readOneShard(const Path& folder, const std::string& file)
{
    ShardRead read{.shard = {file}};
    try {
        const SourcePtr source = openFile(folder / file);
        const std::string head = source->readHead(probeBytes);
        if (const Format* format = findFormat(head)) {
            read.format = format->id;
            read.contents = format->read(source);
        } else {
            read.contents.findings.push_back(describeForeignFile(head, source->size(), file));
        }
    } catch (const Error& error) {
        read.contents.findings.push_back(findingOf(error.problem()));
        read.shard.state = error.code() == ErrorCode::NotFound ? ShardState::Missing : ShardState::Damaged;
    }
    for (Finding& finding : read.contents.findings) {
        finding.file = file;
        const bool isDamage = finding.id == "truncated" || finding.id == "corrupt" || finding.id == "lfs-pointer" ||
                              finding.id == "not-weights";
        read.shard.state = isDamage ? ShardState::Damaged : read.shard.state;
    }
    return read;
}

void compareWithIndex(ShardRead& read, std::vector<std::string> listed)
{
    if (read.shard.state != ShardState::Sound && read.contents.tensors.empty()) {
        for (const std::string& name : listed) {
            read.contents.tensors.push_back({.name = name});
        }
        read.contents.findings.front().tensors = std::move(listed);
        return;
    }
    std::unordered_set<std::string_view> unseen(listed.begin(), listed.end());
    for (const Tensor& tensor : read.contents.tensors) {
        if (unseen.erase(tensor.name) == 0) {
            read.storedButUnlisted.push_back(tensor.name);
        }
    }
    read.listedButAbsent.assign(unseen.begin(), unseen.end());
}

/// What every readable shard says is the checkpoint's; the rest stays with its shard.
void mergeMetadata(Checkpoint& checkpoint, std::span<const ShardRead> reads)
{
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> holders;
    std::size_t readable = 0;
    for (const ShardRead& read : reads) {
        readable += read.contents.metadata.empty() && read.shard.state != ShardState::Sound ? 0 : 1;
        for (const MetadataEntry& entry : read.contents.metadata) {
            ++holders[{entry.key, entry.value}];
        }
    }
    for (std::uint32_t shard = 0; shard < reads.size(); ++shard) {
        for (const MetadataEntry& entry : reads[shard].contents.metadata) {
            if (std::size_t& count = holders[{entry.key, entry.value}];
                count >= readable || (count > 0 && shard == 0 && !entry.type.empty())) {
                checkpoint.metadata.push_back(entry);
                count = 0;
            } else if (count > 0) {
                checkpoint.metadata.emplace_back(entry).shard = shard;
            }
        }
    }
}

/// Of tensors with one name, keeps the one that the index points to, or else the last, as loaders do.
void removeDuplicates(Checkpoint& checkpoint, std::span<const ShardRead> reads)
{
    std::set<std::pair<std::string_view, std::optional<std::uint32_t>>> unlisted;
    for (std::uint32_t shard = 0; shard < reads.size(); ++shard) {
        for (const std::string& name : reads[shard].storedButUnlisted) {
            unlisted.emplace(name, shard);
        }
    }
    const auto worth = [&](const Tensor& tensor) {
        return std::tuple(tensor.dtype.has_value(), !unlisted.contains({tensor.name, tensor.shard}), tensor.shard);
    };
    std::map<std::string, Finding> byFile;
    std::vector<TensorPtr> kept;
    kept.reserve(checkpoint.tensors.size());
    for (TensorPtr& tensor : checkpoint.tensors) {
        if (kept.empty() || kept.back()->name != tensor->name) {
            kept.push_back(std::move(tensor));
            continue;
        }
        if (worth(*tensor) >= worth(*kept.back())) {
            kept.back().swap(tensor);
        }
        if (tensor->dtype) {
            byFile[std::string(checkpoint.fileOf(*tensor))].tensors.push_back(tensor->name);
        }
    }
    checkpoint.tensors = std::move(kept);
    for (auto& [file, finding] : byFile) {
        checkpoint.findings.push_back(
            {.id = "duplicate-tensor",
             .severity = Severity::Warning,
             .message = fmt::format("It holds a second copy of {}. Which copy a loader ends up with depends on the "
                                    "order in which it reads the shards.",
                                    listSome(finding.tensors)),
             .remedy = "Save a copy of the checkpoint: it keeps only the tensors in the other file.",
             .file = file,
             .tensors = std::move(finding.tensors)});
    }
}

std::vector<ShardRead> readInParallel(const Path& folder, std::vector<ShardIndex::File> files, bool hasIndex,
                                      const Monitor& monitor)
{
    std::vector<ShardRead> reads(files.size());
    std::atomic<std::uint64_t> done = 0;
    parallelFor(files.size(), [&](std::size_t i) {
        monitor.report({"Reading headers", done++, files.size()});
        ShardRead& read = reads[i] = readOneShard(folder, files[i].name);
        if (hasIndex) {
            compareWithIndex(read, std::move(files[i].tensors));
        }
        read.shard.isListed = read.shard.state == ShardState::Sound || !read.contents.tensors.empty();
        for (Tensor& tensor : std::exchange(read.contents.tensors, {})) {
            tensor.shard = static_cast<std::uint32_t>(i);
            read.tensors.push_back(std::make_shared<Tensor>(std::move(tensor)));
        }
        std::ranges::sort(read.tensors, comesFirst);
    });
    return reads;
}

Checkpoint joinShards(std::span<ShardRead> reads)
{
    Checkpoint checkpoint;
    std::vector<std::vector<TensorPtr>> runs;
    for (ShardRead& read : reads) {
        checkpoint.shards.push_back(read.shard);
        checkpoint.format = checkpoint.format.empty() ? read.format : checkpoint.format;
        if (!read.tensors.empty()) {
            runs.push_back(std::move(read.tensors));
        }
        std::ranges::move(read.contents.sections, std::back_inserter(checkpoint.sections));
        std::ranges::move(read.contents.ties, std::back_inserter(checkpoint.ties));
        std::ranges::move(read.contents.findings, std::back_inserter(checkpoint.findings));
    }
    if (checkpoint.format.empty() && !reads.empty()) {
        const std::string& file = reads.front().shard.file;
        checkpoint.format = file.ends_with(".safetensors") ? "safetensors" : "";
        checkpoint.format = file.ends_with(".bin") ? "torch" : checkpoint.format;
    }
    mergeMetadata(checkpoint, reads);
    std::ranges::sort(runs, comesFirst, [](const std::vector<TensorPtr>& run) { return run.front(); });
    checkpoint.tensors = mergeRuns(runs);
    removeDuplicates(checkpoint, reads);
    return checkpoint;
}

Finding staleIndex(std::string message, std::string file, std::vector<std::string> tensors = {})
{
    sortNaturally(tensors);
    return {.id = "stale-index",
            .message = std::move(message),
            .remedy = "Save a copy: its index is built from the shards.",
            .file = std::move(file),
            .tensors = std::move(tensors)};
}

void checkIndex(Checkpoint& checkpoint, std::span<const ShardRead> reads, const std::string& indexFile,
                const ShardIndex& index)
{
    std::vector<std::string> absent;
    std::vector<std::string> unlisted;
    for (std::uint32_t shard = 0; shard < reads.size(); ++shard) {
        absent.insert(absent.end(), reads[shard].listedButAbsent.begin(), reads[shard].listedButAbsent.end());
        std::ranges::copy_if(reads[shard].storedButUnlisted, std::back_inserter(unlisted),
                             [&](const std::string& name) { return checkpoint.find(name)->shard == shard; });
    }
    sortNaturally(absent);
    sortNaturally(unlisted);
    if (!absent.empty() || !unlisted.empty()) {
        std::string message = "It does not match the shards.";
        if (!absent.empty()) {
            message += fmt::format(
                " It lists {} where there is none ({}), which transformers leaves without data, and reports nothing.",
                countOf(absent.size(), "tensor"), listSome(absent, 2));
        }
        if (!unlisted.empty()) {
            message += fmt::format(" It leaves out {} ({}), which loaders report as missing.",
                                   countOf(unlisted.size(), "stored tensor"), listSome(unlisted, 2));
        }
        absent.insert(absent.end(), unlisted.begin(), unlisted.end());
        sortNaturally(absent);
        absent.erase(std::unique(absent.begin(), absent.end()), absent.end());
        checkpoint.findings.push_back(staleIndex(message, indexFile, std::move(absent)));
        return;
    }
    MaybeSize stored = 0;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        stored = checkedAdd(stored, tensor->bytes());
    }
    // Writers differ on whether a tie counts once.
    if (stored && index.totalSize && *stored != *index.totalSize && checkpoint.ties.empty()) {
        checkpoint.findings.push_back(
            {.id = "wrong-total-size",
             .severity = Severity::Note,
             .message = fmt::format("Its total_size is {}, but the tensors take {}. Loaders do not mind; tools that "
                                    "estimate memory from it are misled.",
                                    groupDigits(*index.totalSize), countOf(*stored, "byte")),
             .remedy = "Save a copy: its index has the true size.",
             .file = indexFile});
    }
}

/// The first shard in the folder that belongs to this index by its name.
std::optional<std::string> firstShardBeside(const Path& folder, const std::string& indexFile)
{
    const auto index = WeightsName::parse(indexFile);
    for (const std::string& file : index ? listFolder(folder).files : std::vector<std::string>()) {
        if (const auto name = WeightsName::parse(file);
            name && index && name->shardCount > 0 && name->family() == index->family()) {
            return file;
        }
    }
    return std::nullopt;
}

std::vector<std::string> numberedLike(const std::string& file)
{
    const auto name = WeightsName::parse(file);
    if (!name || name->shardCount == 0 || name->shard == 0 || name->shard > name->shardCount ||
        name->shardFile(name->shard) != file) {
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
    std::set<std::string> listed;
    for (const ShardIndex::File& file : files) {
        listed.insert(file.name);
    }
    for (const std::string& file : files.empty() ? std::vector<std::string>() : numberedLike(files.front().name)) {
        if (std::error_code error; !listed.contains(file) && std::filesystem::exists(folder / file, error)) {
            files.push_back({.name = file});
        }
    }
    std::ranges::sort(files, naturalLess, &ShardIndex::File::name);
}

} // namespace

const Format* findFormat(std::string_view head)
{
    const auto all = formats();
    const auto found = std::ranges::find_if(all, [&](const Format& format) { return format.probe(head); });
    return found == all.end() ? nullptr : &*found;
}

Checkpoint readShards(const Path& folder, const std::vector<std::string>& files, const Monitor& monitor)
{
    std::vector<ShardIndex::File> unlisted;
    for (const std::string& file : files) {
        unlisted.push_back({.name = file});
    }
    std::vector<ShardRead> reads = readInParallel(folder, std::move(unlisted), false, monitor);
    return joinShards(reads);
}

Checkpoint readUnindexed(const Path& folder, const std::string& file, const Monitor& monitor)
{
    const std::vector<std::string> files = numberedLike(file);
    Checkpoint checkpoint = readShards(folder, files, monitor);
    if (const auto name = WeightsName::parse(file); name && name->shardCount > 0 && name->isStandard()) {
        checkpoint.findings.push_back(staleIndex("The shards have no index, so transformers does not find them.",
                                                 name->family() + ".index.json"));
    }
    return checkpoint;
}

Checkpoint readIndexedShards(const Path& folder, const std::string& indexFile, ShardIndex index, const Monitor& monitor)
{
    const bool hasNoShards = std::ranges::none_of(index.files, [&](const ShardIndex::File& file) {
        std::error_code error;
        return std::filesystem::exists(folder / file.name, error);
    });
    if (const auto other = hasNoShards ? firstShardBeside(folder, indexFile) : std::nullopt;
        other && std::ranges::find(index.files, *other, &ShardIndex::File::name) == index.files.end()) {
        Checkpoint checkpoint = readShards(folder, numberedLike(*other), monitor);
        checkpoint.findings.push_back(staleIndex(
            fmt::format("It is from another save: none of its files is here, and it does not name {}. Loaders fail.",
                        *other),
            indexFile));
        return checkpoint;
    }
    addUnlistedShards(folder, index.files);
    std::vector<ShardRead> reads = readInParallel(folder, std::move(index.files), true, monitor);
    Checkpoint checkpoint = joinShards(reads);
    checkIndex(checkpoint, reads, indexFile, index);
    if (!hasNoShards && !index.hasMetadata) {
        checkpoint.findings.push_back(
            staleIndex("It has no \"metadata\" object, which transformers 4 fails on.", indexFile));
        checkpoint.findings.back().severity = Severity::Warning;
    }
    if (!hasNoShards && !index.isPlainJson) {
        checkpoint.findings.push_back(
            {.id = "not-plain-json",
             .severity = Severity::Note,
             .message = "It is not plain JSON in UTF-8. Shardwright reads it, but Python's json module may not.",
             .remedy = "Save a copy: its index is plain JSON.",
             .file = indexFile});
    }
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
        if (broken.shards.size() != 1 || broken.shards.front().file != indexFile) {
            return broken;
        }
    } catch (const Error& error) {
        if (error.code() == ErrorCode::Cancelled || !firstShardBeside(folder, indexFile)) {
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
