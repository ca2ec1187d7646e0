#include "shardwright/open/open.h"

#include "core/open/candidates.h"
#include "core/open/companions.h"
#include "core/open/ranks.h"
#include "core/open/shadowing.h"
#include "core/open/shard_sets.h"
#include "core/storage/storages.h"
#include "shardwright/base/in_place.h"
#include "shardwright/base/journal.h"
#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/damage.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/keys/key_tree.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

namespace fs = std::filesystem;

/// For the readers that give a whole checkpoint, in the order of their file. Throws if a name is there twice.
Checkpoint sorted(Checkpoint checkpoint, const Path& file)
{
    sortTensors(checkpoint.tensors);
    const auto twice = std::ranges::adjacent_find(checkpoint.tensors, {}, &Tensor::name);
    if (twice != checkpoint.tensors.end()) {
        throw Error({.cause = "It is listed twice.",
                     .file = file.string(),
                     .tensor = (*twice)->name,
                     .remedy = "Remove one of the entries."});
    }
    return checkpoint;
}

/// An index, an outline or a key list. Nothing if the text is a stand-in for weights, such as an error page.
std::optional<Checkpoint> readTextFile(const Path& path, const ByteSource& source, const Monitor& monitor)
{
    const std::string file = path.filename().string();
    std::string text = source.readAll(limits::textBytes);
    const std::size_t storedBytes = text.size();
    text = decodeText(std::move(text));
    const auto name = WeightsName::parse(file);
    if (isLfsPointer(text) || isWebPage(text)) {
        return std::nullopt;
    }

    // An index can be 100 MB, so it is not searched for the marks of the other kinds.
    const bool isIndex = isShardIndex(std::string_view(text).substr(0, probeBytes));
    for (const Container* container : containers()) {
        if (!isIndex && container->text.probe && container->text.probe(text)) {
            return sorted(container->text.read(text, path), path);
        }
    }
    if (isShardIndex(text) || (name && name->isIndex)) {
        ShardIndex index = readShardIndex(text, path.string());
        if (text.size() != storedBytes) { // It was not plain UTF-8.
            index.isPlainJson = false;
        }
        text = std::string();
        return readIndexedShards(path.parent_path(), file, std::move(index), monitor);
    }

    // Under the name of weights, a few words are a server's refusal rather than a list of keys.
    if (name && splitLines(trimmed(text)).size() < 2) {
        return std::nullopt;
    }
    // The container without a probe takes any other text.
    for (const Container* container : containers()) {
        if (container->text.read && !container->text.probe) {
            return sorted(container->text.read(text, path), path);
        }
    }
    return std::nullopt;
}

/// Goes by the file's content, whatever its name.
Checkpoint readEntryFile(const Path& path, const Monitor& monitor)
{
    const SourcePtr source = openSource(path);
    const std::string head = source->readHead(probeBytes);
    const Container* container = containerForContent(head);
    if (!container && !head.empty() && looksLikeText(head)) {
        if (std::optional<Checkpoint> checkpoint = readTextFile(path, *source, monitor)) {
            return std::move(*checkpoint);
        }
    }
    const std::string file = path.filename().string();
    if (container && container->file.isLoadedByName) {
        return readUnindexed(path.parent_path(), file, monitor);
    }
    return readShards(path.parent_path(), {file}, monitor);
}

Checkpoint openFolder(const Path& folder, const Monitor& monitor, int depth = 0);

Checkpoint readCandidate(const FolderListing& listing, const Candidate& candidate, const Monitor& monitor, int depth)
{
    const Path& folder = listing.folder;
    const Path path = folder / candidate.file;
    Checkpoint checkpoint;
    if (candidate.kind == Candidate::Kind::Index) {
        checkpoint =
            readIndexOrItsShards(folder, candidate.file, [&] { return readEntryFile(path, monitor); }, monitor);
    } else if (candidate.kind == Candidate::Kind::Manifest) {
        const auto openPart = [&](const Path& part) { return openFolder(part, monitor, depth + 1); };
        checkpoint = sorted(containerForManifest(candidate.file)->folder.read(path, openPart), path);
    } else if (candidate.kind == Candidate::Kind::Ranks) {
        checkpoint = readRanks(listing, candidate.file, monitor);
    } else {
        checkpoint = readUnindexed(folder, candidate.file, monitor);
    }
    checkpoint.folder = folder;
    checkpoint.entryFile = candidate.file;
    return checkpoint;
}

void addAlternatives(Checkpoint& checkpoint, const Path& folder, std::span<const Candidate> candidates)
{
    for (const Candidate& candidate : candidates) {
        checkpoint.alternatives.push_back({candidate.file, folder / candidate.file});
    }
}

Checkpoint openFolder(const Path& folder, const Monitor& monitor, int depth)
{
    constexpr int deepest = 5; // Links can make folders contain themselves.
    const FolderListing listing = listFolder(folder);
    const std::vector<Candidate> candidates = findCandidates(listing);
    if (candidates.empty() || depth > deepest) {
        throwNoWeights(listing);
    }
    const Candidate& chosen = candidates.front();
    Checkpoint checkpoint;
    if (chosen.kind == Candidate::Kind::Folder) {
        checkpoint = openFolder(folder / chosen.file, monitor, depth + 1);
        checkChoiceOfSubfolder(checkpoint, listing, chosen.file);
    } else {
        checkpoint = readCandidate(listing, chosen, monitor, depth);
        addCompanions(checkpoint, listing, candidates);
        checkShadowing(checkpoint, listing, candidates);
    }
    addAlternatives(checkpoint, folder, std::span(candidates).subspan(1));
    return checkpoint;
}

Checkpoint openOneFile(const Path& path, const Monitor& monitor)
{
    const Path folder = path.parent_path();
    const std::string file = path.filename().string();
    // Such a file has pieces of tensors without their names, so it stands for the whole checkpoint.
    if (const Container* ofRanks = containerForRawShard(file);
        ofRanks && ofRanks->folder.isOfRanks && kindOf(path) == PathKind::File) {
        const FolderListing listing = listFolder(folder);
        const std::string manifest = ofRanks->folder.findManifest(listing);
        if (manifest.empty()) {
            throwNoWeights(listing);
        }
        return openOneFile(folder / manifest, monitor);
    }
    const auto name = WeightsName::parse(file);
    Checkpoint checkpoint;
    if (const Container* described = containerForManifest(file); described && described->folder.read) {
        checkpoint = readCandidate({folder}, {Candidate::Kind::Manifest, file}, monitor, 0);
    } else {
        checkpoint = readEntryFile(path, monitor);
    }
    checkpoint.folder = folder;
    checkpoint.entryFile = file;

    // A config and a tokenizer belong to the weights that a loader would pair them with, not to any file nearby.
    const Container& container = containerOf(checkpoint);
    const bool isModelName = name && name->shardCount == 0 && (name->isStandard() || name->isIndex);
    const bool isWholeModel = isModelName || (!name && container.folder.hasCompanions);
    if (isWholeModel && !checkpoint.shards.empty() && !container.text.isSelfContained) {
        const FolderListing listing = listFolder(folder);
        std::vector<Candidate> candidates = findCandidates(listing);
        addCompanions(checkpoint, listing, candidates);
        std::erase_if(candidates, [&](const Candidate& candidate) { return candidate.file == file; });
        addAlternatives(checkpoint, folder, candidates);
    }
    return checkpoint;
}

/// A name that tells one open checkpoint from another, also in the hub cache and for a `model.safetensors`.
std::string displayName(const Path& origin, const Checkpoint& checkpoint)
{
    const bool isFile = origin == checkpoint.folder / checkpoint.entryFile;
    const auto name = WeightsName::parse(checkpoint.entryFile);
    if (isFile && (!name || !name->isStandard())) {
        return checkpoint.entryFile;
    }

    Path folder = checkpoint.folder;
    if (folder.parent_path().filename() == "snapshots") {
        folder = folder.parent_path().parent_path();
    }
    std::string text = folder.filename().string();
    if (text.starts_with("models--")) {
        text = text.substr(text.rfind("--") + 2);
    } else if (text.starts_with("checkpoint-") || text.starts_with("global_step") || text == "actor") {
        text = folder.parent_path().filename().string() + "/" + text;
    }
    if (isFile) {
        return text + "/" + checkpoint.entryFile;
    }
    return text;
}

/// The files on disk that the checkpoint was read from.
std::vector<std::string> filesOf(const Checkpoint& checkpoint)
{
    std::vector<std::string> files{checkpoint.entryFile};
    if (containerOf(checkpoint).text.isSelfContained) {
        return files;
    }
    for (const Shard& shard : checkpoint.shards) {
        files.push_back(shard.file);
    }
    std::ranges::copy(dataFilesOf(checkpoint), std::back_inserter(files));
    for (const Config& config : checkpoint.configs) {
        files.push_back(config.file());
    }
    return files;
}

/// While a save is unfinished, the folder holds neither checkpoint whole, and nothing of it is shown.
std::optional<Checkpoint> asInterrupted(const Path& origin, bool isFolder)
{
    Path folder = origin;
    std::string file;
    if (!isFolder) {
        folder = origin.parent_path();
        file = origin.filename().string();
    }
    if (!hasJournal(folder)) {
        return std::nullopt;
    }
    if (!isFolder && !journalConcerns(folder, file)) {
        return std::nullopt;
    }

    Finding finding{.id = "interrupted-save", .file = file};
    if (isLocal(folder) && FolderLock::isHeld(folder)) {
        finding.message = "A save is replacing its files just now.";
        finding.remedy = "Wait for it, and open the checkpoint again.";
    } else {
        finding.message =
            "A save was interrupted while it replaced the files. No weight is lost, but loaders may not find them.";
        finding.remedy = "Recover it: shardwright-cli recover " + shellQuoted(folder.string());
    }
    return Checkpoint{.folder = folder, .entryFile = file, .findings = {finding}};
}

Checkpoint readOrigin(const Path& origin, bool isFolder, const Monitor& monitor)
{
    if (isLocal(origin) || isOnServer(origin)) {
        if (std::optional<Checkpoint> interrupted = asInterrupted(origin, isFolder)) {
            return std::move(*interrupted);
        }
    }
    if (isFolder) {
        return openFolder(origin, monitor);
    }
    return openOneFile(origin, monitor);
}

void noteLeftovers(Checkpoint& checkpoint)
{
    std::error_code error;
    const bool hasSaveFolder = fs::exists(checkpoint.folder / saveFolderName, error);
    if (hasSaveFolder && !hasJournal(checkpoint.folder) && !FolderLock::isHeld(checkpoint.folder)) {
        checkpoint.findings.push_back(
            {.id = "interrupted-save",
             .severity = Severity::Warning,
             .message =
                 "A save was interrupted. The checkpoint is whole, but the save's own files still take up space.",
             .remedy = "Clear them: shardwright-cli recover " + shellQuoted(checkpoint.folder.string()),
             .file = std::string(saveFolderName)});
    }
}

std::uint64_t stampOf(const Checkpoint& checkpoint)
{
    return storageOf(checkpoint.folder).stamp(checkpoint.folder, checkpoint.openedFiles, checkpoint.visit);
}

void requireShortNames(const Checkpoint& checkpoint)
{
    constexpr std::size_t longestQuote = 60;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        if (tensor->name.size() > limits::keyBytes) {
            throw Error({.code = ErrorCode::TooLarge,
                         .cause = fmt::format("Its name is longer than the limit of {} bytes.", limits::keyBytes),
                         .file = (checkpoint.folder / checkpoint.entryFile).string(),
                         .tensor = abbreviated(tensor->name, longestQuote),
                         .remedy = "Check that the file is a model's, and not damaged."});
        }
    }
}

} // namespace

CheckpointPtr openCheckpoint(const Path& path, const Monitor& monitor)
{
    const Monitor::Scope scope(monitor);
    Path origin = locate(path);
    HubVisit visit = beginVisit(origin);
    const bool isConfig = origin.filename() == "config.json" || origin.filename() == "adapter_config.json";
    if (isConfig && kindOf(origin) != PathKind::Missing) {
        origin = origin.parent_path(); // Whoever picks a config means its model.
    }

    const bool isFolder = kindOf(origin) == PathKind::Folder;
    Checkpoint checkpoint = readOrigin(origin, isFolder, monitor);
    if (isLocal(origin)) {
        noteLeftovers(checkpoint);
    }

    checkpoint.visit = std::move(visit);
    checkpoint.origin = origin;
    checkForRanks(checkpoint);
    checkpoint.openedFiles = filesOf(checkpoint);
    checkpoint.openedFilesStamp = stampOf(checkpoint);
    checkpoint.stamp = mixSignature(checkpoint.openedFilesStamp, checkpoint.sideFiles.size());
    checkpoint.name = displayName(origin, checkpoint);
    requireShortNames(checkpoint);
    return std::make_shared<Checkpoint>(std::move(checkpoint));
}

bool hasChangedOnDisk(const Checkpoint& checkpoint)
{
    const bool isFromFiles = !checkpoint.openedFiles.empty();
    return isFromFiles && stampOf(checkpoint) != checkpoint.openedFilesStamp;
}

std::string openedWithin(const Checkpoint& checkpoint)
{
    const Path entry = checkpoint.folder / checkpoint.entryFile;
    if (entry == checkpoint.origin) {
        return checkpoint.entryFile;
    }
    if (containerOf(checkpoint).ranks.join) { // No one file stands for them.
        const Path within = checkpoint.folder.lexically_relative(checkpoint.origin);
        return (within == "." ? checkpoint.folder.filename() : within).string();
    }
    return entry.lexically_relative(checkpoint.origin).string();
}

void requireReadable(const Checkpoint& checkpoint)
{
    const auto fault = std::ranges::find(checkpoint.findings, Severity::Error, &Finding::severity);
    if (checkpoint.tensors.empty() && fault != checkpoint.findings.end()) {
        const bool isInterrupted = fault->id == "interrupted-save";
        throw Error({.code = isInterrupted ? ErrorCode::Interrupted : ErrorCode::BadInput,
                     .cause = fault->message,
                     .file = locate(checkpoint.folder / fault->file).string(),
                     .remedy = fault->remedy});
    }
}

} // namespace shardwright
