#include "core/open/shadowing.h"

#include "core/formats/index/shard_index.h"
#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/storage/storage.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

void reportShadowing(Checkpoint& checkpoint, std::string message, std::string remedy)
{
    checkpoint.findings.push_back({.id = "shadowed-weights",
                                   .severity = Severity::Warning,
                                   .message = std::move(message),
                                   .remedy = std::move(remedy),
                                   .file = checkpoint.entryFile});
}

/// Without an index of the shards, nothing tells which of two saves is the later.
void checkShardsOfOtherSave(Checkpoint& checkpoint, const WeightsName& opened, const FolderListing& listing)
{
    std::vector<std::string> others;
    for (const std::string& file : listing.files) {
        const auto name = WeightsName::parse(file);
        if (name && name->family() == opened.family() && name->shardCount > 0 &&
            name->shardCount != opened.shardCount) {
            others.push_back(file);
        }
    }
    if (others.empty()) {
        return;
    }
    reportShadowing(
        checkpoint,
        fmt::format("The folder also has the shards of another save, which were not opened: {}. mlx-lm, and "
                    "vLLM without an index, read all of them together.",
                    listSome(others)),
        "Move the files of the older save out of the folder.");
}

/// Empty if the index cannot be read.
std::vector<std::string> filesListedBy(const Path& index)
{
    std::vector<std::string> names;
    try {
        for (const auto& file :
             readShardIndex(decodeText(openSource(index)->readAll(limits::textBytes)), index.string()).files) {
            names.push_back(file.name);
        }
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
    }
    return names;
}

/// mlx-lm writes an index also for a single file. `listed` is what `other` lists, if it is an index.
bool areOneSetOfWeights(const Checkpoint& opened, const Candidate& other, const std::vector<std::string>& listed)
{
    if (other.kind != Candidate::Kind::Index) {
        return opened.shards.size() == 1 && opened.shards.front().file == other.file;
    }
    return listed == std::vector{opened.entryFile};
}

bool areAllGone(const std::vector<std::string>& files, const FolderListing& listing)
{
    return !files.empty() && std::ranges::none_of(files, [&](const std::string& file) { return listing.has(file); });
}

} // namespace

void checkShadowing(Checkpoint& checkpoint, const FolderListing& listing, std::span<const Candidate> candidates)
{
    const auto opened = WeightsName::parse(checkpoint.entryFile);
    if (!opened) {
        return;
    }
    for (const Candidate& other : candidates.subspan(1)) {
        const auto name = WeightsName::parse(other.file);
        const bool isSameFamily = name && name->family() == opened->family();
        if (!isSameFamily || name->isIndex == opened->isIndex) {
            continue;
        }
        std::vector<std::string> listed;
        if (name->isIndex) {
            listed = filesListedBy(checkpoint.folder / other.file);
        }
        if (areOneSetOfWeights(checkpoint, other, listed)) {
            continue;
        }
        if (areAllGone(listed, listing)) {
            reportShadowing(checkpoint,
                            fmt::format("{} is left from an earlier save: the shards that it lists are not there. "
                                        "Loaders that prefer an index fail on it.",
                                        other.file),
                            "Delete the index.");
        } else {
            reportShadowing(
                checkpoint,
                fmt::format("It hides the weights of {}: transformers loads a single file before any shards, "
                            "and other loaders do the opposite. One of the two is probably from an earlier save.",
                            other.file),
                "Delete the older one, or open the one you want and save it to a new folder.");
        }
        return;
    }
    if (!opened->isIndex && opened->isStandard()) {
        checkShardsOfOtherSave(checkpoint, *opened, listing);
    }
}

} // namespace shardwright
