#include "core/open/shards.h"

#include "core/formats/container.h"
#include "core/formats/writer.h"
#include "core/storage/storages.h"
#include "shardwright/base/parallel.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/damage.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <tuple>
#include <unordered_set>
#include <utility>

namespace shardwright {
namespace {

bool comesFirst(const TensorPtr& a, const TensorPtr& b)
{
    return naturalLess(a->name, b->name);
}

/// The end of the tensors at the start of a sorted run that pass the test. It takes few steps if they are few.
template <class Test>
auto endOfLeading(std::span<TensorPtr> run, const Test& test)
{
    std::size_t reach = 1;
    while (reach < run.size() && test(run[reach - 1])) {
        reach *= 2;
    }
    return std::partition_point(run.begin() + static_cast<std::ptrdiff_t>(reach / 2),
                                run.begin() + static_cast<std::ptrdiff_t>(std::min(reach, run.size())), test);
}

/// Joins sorted runs. Shards hold long stretches of consecutive keys, which move without a look at each name.
std::vector<TensorPtr> mergeRuns(std::span<std::vector<TensorPtr>> runs)
{
    if (runs.empty()) {
        return {};
    }
    if (runs.size() == 1) {
        return std::move(runs.front());
    }

    std::vector<TensorPtr> earlier = mergeRuns(runs.first(runs.size() / 2));
    std::vector<TensorPtr> later = mergeRuns(runs.subspan(runs.size() / 2));
    std::vector<TensorPtr> all;
    all.reserve(earlier.size() + later.size());
    const auto moveLeading = [&](std::span<TensorPtr>& rest, const auto& test) {
        const auto end = endOfLeading(rest, test);
        std::move(rest.begin(), end, std::back_inserter(all));
        rest = {end, rest.end()};
    };

    std::span<TensorPtr> left = earlier;
    std::span<TensorPtr> right = later;
    while (!left.empty() || !right.empty()) {
        moveLeading(left, [&](const TensorPtr& tensor) { return right.empty() || !comesFirst(right.front(), tensor); });
        moveLeading(right, [&](const TensorPtr& tensor) { return left.empty() || comesFirst(tensor, left.front()); });
    }
    return all;
}

/// For an index whose shards are all missing or damaged. Empty if the name does not tell.
std::string_view formatOfShardName(std::string_view file)
{
    for (const Container* container : containers()) {
        const Writer* writer = container->writer;
        if (writer && writer->traits().hasIndex && file.ends_with(writer->traits().shardExtension)) {
            return container->id;
        }
    }
    return {};
}

bool showsDamage(const Finding& finding)
{
    return finding.id == "truncated" || finding.id == "corrupt" || finding.id == "lfs-pointer" ||
           finding.id == "not-weights";
}

ShardRead readOneShard(const Path& folder, const std::string& file)
{
    ShardRead read{.shard = {file}};
    try {
        const SourcePtr source = openSource(folder / file);
        const std::string head = source->readHead(probeBytes);
        if (const Container* container = containerForContent(head)) {
            read.format = container->id;
            read.contents = container->file.read(source);
        } else {
            read.contents.findings.push_back(describeForeignFile(head, source->size(), file));
        }
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        read.contents.findings.push_back(findingOf(error.problem()));
        const bool isMissing = error.code() == ErrorCode::NotFound;
        read.shard.state = isMissing ? ShardState::Missing : ShardState::Damaged;
    }
    for (Finding& finding : read.contents.findings) {
        if (finding.file.empty()) {
            finding.file = file;
        }
        if (finding.file == file && showsDamage(finding)) {
            read.shard.state = ShardState::Damaged;
        }
    }
    return read;
}

/// Notes where the shard and the index disagree. A shard that cannot be read gets its names from the index.
void compareWithIndex(ShardRead& read, std::vector<std::string> listed)
{
    if (read.shard.state != ShardState::Sound && read.contents.tensors.empty()) {
        for (const std::string& name : listed) {
            read.contents.tensors.push_back({.name = name});
        }
        read.contents.findings.front().tensors = std::move(listed);
        return;
    }

    // The two almost always agree, which sums of hashes show without building a set.
    std::size_t balance = listed.size() - read.contents.tensors.size();
    for (const std::string& name : listed) {
        balance += std::hash<std::string>()(name);
    }
    for (const Tensor& tensor : read.contents.tensors) {
        balance -= std::hash<std::string>()(tensor.name);
    }
    if (balance == 0) {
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

/// Turns the shard's tensors into shared ones, in natural order. Allocating them in that order keeps every later pass
/// over the checkpoint in step with the cache.
void shareInOrder(ShardRead& read, std::uint32_t shard)
{
    std::vector<Tensor> tensors = std::exchange(read.contents.tensors, {});
    std::vector<std::pair<std::string_view, Tensor*>> order;
    order.reserve(tensors.size());
    for (Tensor& tensor : tensors) {
        order.emplace_back(tensor.name, &tensor);
    }
    std::ranges::stable_sort(order, naturalLess, [](const auto& entry) { return entry.first; });

    read.tensors.reserve(order.size());
    for (const auto& [name, tensor] : order) {
        tensor->shard = shard;
        read.bytes = checkedAdd(read.bytes, tensor->bytes());
        read.tensors.push_back(std::make_shared<Tensor>(std::move(*tensor)));
    }
}

/// What every readable shard says is the checkpoint's; the rest stays with its shard.
void mergeMetadata(Checkpoint& checkpoint, std::span<const ShardRead> reads)
{
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> holders;
    std::size_t readable = 0;
    for (const ShardRead& read : reads) {
        if (read.shard.state == ShardState::Sound || !read.contents.metadata.empty()) {
            ++readable;
        }
        for (const MetadataEntry& entry : read.contents.metadata) {
            ++holders[{entry.key, entry.value}];
        }
    }

    for (std::uint32_t shard = 0; shard < reads.size(); ++shard) {
        for (const MetadataEntry& entry : reads[shard].contents.metadata) {
            std::size_t& count = holders[{entry.key, entry.value}]; // It is zero once the entry is the checkpoint's.
            // A split model has its typed entries in the first shard only, and they hold for all.
            const bool speaksForAll = count > 0 && shard == 0 && !entry.type.empty();
            if (count >= readable || speaksForAll) {
                checkpoint.metadata.push_back(entry);
                count = 0;
            } else if (count > 0) {
                checkpoint.metadata.emplace_back(entry).shard = shard;
            }
        }
    }
}

/// Of tensors with one name, keeps the one that the index points to, or else the last, as loaders do.
void removeDuplicates(Checkpoint& checkpoint, std::span<ShardRead> reads)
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
        if (MaybeSize& bytes = reads[*tensor->shard].bytes) {
            *bytes -= tensor->bytes().value_or(0);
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
             .remedy = "If the shards may be from two saves, get them again. Otherwise save a copy of the checkpoint: "
                       "it keeps only the tensors in the other file.",
             .file = file,
             .tensors = std::move(finding.tensors)});
    }
}

} // namespace

std::vector<ShardRead> readInParallel(const Path& folder, std::vector<ShardIndex::File> files, bool hasIndex,
                                      const Monitor& monitor)
{
    std::vector<ShardRead> reads(files.size());
    std::atomic<std::uint64_t> done = 0;
    const auto readFile = [&](std::size_t i) {
        const std::uint64_t doneBefore = done++;
        monitor.report({"Reading headers", doneBefore, files.size()});
        ShardRead& read = reads[i];
        read = readOneShard(folder, files[i].name);
        if (hasIndex) {
            compareWithIndex(read, std::move(files[i].tensors));
        }
        read.shard.isListed = read.shard.state == ShardState::Sound || !read.contents.tensors.empty();
        shareInOrder(read, static_cast<std::uint32_t>(i));
    };

    forEachFileIn(folder, files.size(), readFile);
    return reads;
}

Checkpoint joinShards(std::span<ShardRead> reads)
{
    Checkpoint checkpoint;
    std::vector<std::vector<TensorPtr>> runs;
    for (ShardRead& read : reads) {
        checkpoint.shards.push_back(read.shard);
        if (checkpoint.format.empty()) {
            checkpoint.format = read.format;
        }
        if (!read.tensors.empty()) {
            runs.push_back(std::move(read.tensors));
        }
        std::ranges::move(read.contents.sections, std::back_inserter(checkpoint.sections));
        std::ranges::move(read.contents.ties, std::back_inserter(checkpoint.ties));
        std::ranges::move(read.contents.findings, std::back_inserter(checkpoint.findings));
    }
    if (checkpoint.format.empty() && !reads.empty()) {
        checkpoint.format = formatOfShardName(reads.front().shard.file);
    }
    if (reads.size() == 1) {
        checkpoint.container = reads.front().contents.container;
    }
    mergeMetadata(checkpoint, reads);

    std::ranges::sort(runs, comesFirst, [](const std::vector<TensorPtr>& run) { return run.front(); });
    checkpoint.tensors = mergeRuns(runs);
    removeDuplicates(checkpoint, reads);
    return checkpoint;
}

Checkpoint readShards(const Path& folder, const std::vector<std::string>& files, const Monitor& monitor)
{
    std::vector<ShardIndex::File> unlisted;
    for (const std::string& file : files) {
        unlisted.push_back({.name = file});
    }
    std::vector<ShardRead> reads = readInParallel(folder, std::move(unlisted), /*hasIndex=*/false, monitor);
    return joinShards(reads);
}

} // namespace shardwright
