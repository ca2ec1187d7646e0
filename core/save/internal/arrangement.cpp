#include "shardwright/save/internal/arrangement.h"

#include "shardwright/base/text.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/formats/file_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace shardwright {
namespace {

using TensorGroups = std::vector<std::vector<TensorPtr>>;

/// `save_model` keeps the alphabetically first name of a tie, which is the head. transformers needs the embedding.
void storeAsEmbedding(Checkpoint& checkpoint, Tie& tie, std::vector<std::string>& notes)
{
    const auto embedding = std::ranges::find_if(tie, isTokenEmbedding);
    const Tensor* head = checkpoint.find(tie.front());
    if (embedding == tie.end() || checkpoint.find(*embedding) || !head || !isOutputHead(head->name)) {
        return;
    }
    auto tensor = std::make_shared<Tensor>(*head);
    tensor->name = *embedding;
    notes.push_back(
        fmt::format("{} is stored as {}, to which the config ties it: transformers cannot load it otherwise.",
                    head->name, *embedding));
    std::erase_if(checkpoint.metadata, [&](const MetadataEntry& entry) { return entry.key == *embedding; });
    for (MetadataEntry& entry : checkpoint.metadata) {
        entry.value = entry.value == head->name ? *embedding : entry.value;
    }
    checkpoint.tensors.push_back(std::move(tensor));
    sortTensors(checkpoint.tensors);
}

/// safetensors has no shared storage. A head that the config ties is left out, as transformers does; any other tied
/// name gets its own copy.
void resolveTies(Checkpoint& checkpoint, bool keepsConfig, std::vector<std::string>& notes)
{
    const Config* config = checkpoint.config();
    const bool declared = keepsConfig && config && tiesEmbeddings(*config).value_or(false);
    std::set<std::string> implied;
    for (Tie& tie : checkpoint.ties) {
        if (declared) {
            storeAsEmbedding(checkpoint, tie, notes);
        }
        const auto isStored = [&](const std::string& name) { return checkpoint.find(name) != nullptr; };
        if (declared &&
            std::ranges::any_of(tie, [&](const auto& name) { return isStored(name) && isTokenEmbedding(name); })) {
            std::ranges::copy_if(tie, std::inserter(implied, implied.end()), isOutputHead);
        }
        if (std::ranges::count_if(tie, isStored) > 1) {
            tie.clear();
        }
    }
    std::erase(checkpoint.ties, Tie());
    std::erase_if(checkpoint.tensors, [&](const TensorPtr& tensor) { return implied.contains(tensor->name); });
}

TensorGroups keepShards(std::span<const TensorPtr> tensors)
{
    std::map<std::optional<std::uint32_t>, std::vector<TensorPtr>> byShard;
    for (const TensorPtr& tensor : tensors) {
        byShard[tensor->shard].push_back(tensor);
    }
    TensorGroups groups;
    for (auto& shard : byShard) {
        groups.push_back(std::move(shard.second));
    }
    return groups;
}

/// transformers' rule: a tensor over the limit gets a shard of its own, before the one being filled.
TensorGroups fillShards(std::span<const TensorPtr> tensors, std::uint64_t limit)
{
    TensorGroups groups;
    std::vector<TensorPtr> open;
    std::uint64_t filled = 0;
    for (const TensorPtr& tensor : tensors) {
        const std::uint64_t bytes = tensor->bytes().value_or(0);
        if (bytes > limit) {
            groups.push_back({tensor});
            continue;
        }
        if (bytes > limit - filled) {
            groups.push_back(std::exchange(open, {}));
            filled = 0;
        }
        open.push_back(tensor);
        filled += bytes;
    }
    if (!open.empty()) {
        groups.push_back(std::move(open));
    }
    return groups;
}

/// The loader that reads the source decides the name: PEFT, diffusers and Mistral each have their own.
std::string stemFor(const Checkpoint& source, std::span<const TensorPtr> tensors)
{
    const std::string file =
        tensors.empty() || !tensors.front()->shard ? source.entryFile : std::string(source.fileOf(*tensors.front()));
    const auto name = WeightsName::parse(Path(file).filename().string());
    return name && name->isStandard() && name->stem != "pytorch_model" ? name->stem : "model";
}

/// Splits a pipeline by component. Once no name has a component in front, what is left is one plain model.
std::map<std::string, std::vector<TensorPtr>> splitIntoParts(const Checkpoint& checkpoint, bool isSingleFile)
{
    std::map<std::string, std::vector<TensorPtr>> parts;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        const std::string component =
            checkpoint.components.empty() ? "" : tensor->name.substr(0, tensor->name.find('/'));
        const bool inComponent =
            !isSingleFile && component != tensor->name && std::ranges::count(checkpoint.components, component) > 0;
        parts[inComponent ? component + "/" : ""].push_back(tensor);
    }
    if (parts.size() > 1 && parts.contains("")) {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "Its name is in none of the pipeline's subfolders.",
                     .tensor = parts[""].front()->name,
                     .remedy = "Start it with one of " + listSome(checkpoint.components, 8) +
                               " and a slash, or save to one file."});
    }
    if (parts.empty()) {
        parts[""];
    }
    return parts;
}

/// Text metadata carries over. An entry of one shard goes to each new shard that takes tensors from it.
void arrangeMetadata(Arrangement& result, const Checkpoint& source, std::span<const std::set<std::uint32_t>> origins)
{
    std::vector<std::string> leftOut;
    std::map<std::pair<std::string, std::uint32_t>, std::string> placed;
    for (const MetadataEntry& entry : std::exchange(result.checkpoint.metadata, {})) {
        if (!entry.type.empty()) {
            leftOut.push_back(entry.key);
        } else if (!entry.shard) {
            result.checkpoint.metadata.push_back(entry);
        }
        for (std::uint32_t shard = 0; entry.type.empty() && entry.shard && shard < origins.size(); ++shard) {
            if (!origins[shard].contains(*entry.shard)) {
                continue;
            }
            if (const auto [first, isNew] = placed.try_emplace({entry.key, shard}, entry.value); isNew) {
                result.checkpoint.metadata.emplace_back(entry).shard = shard;
            } else if (first->second != entry.value) {
                leftOut.push_back(entry.key + " of " + source.shards[*entry.shard].file);
            }
        }
    }
    if (!leftOut.empty()) {
        result.notes.push_back("These values are not tensors, and are left behind: " + listSome(leftOut, 6) + ".");
    }
}

} // namespace

bool isSingleFileTarget(const Path& target)
{
    const std::string extension = asciiLower(target.extension().string());
    for (const std::string_view other : {".pt", ".pth", ".bin", ".ckpt", ".gguf"}) {
        if (extension == other) {
            throw Error({.code = ErrorCode::Unsupported,
                         .cause = "Shardwright writes safetensors, not " + extension + " files.",
                         .file = target.string(),
                         .remedy = "Name a folder, or a file that ends in .safetensors."});
        }
    }
    return extension == ".safetensors";
}

Arrangement arrange(const Checkpoint& checkpoint, const SaveOptions& options)
{
    const bool isSingleFile = isSingleFileTarget(options.target);
    if (isSingleFile && options.maxShardBytes) {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "One file cannot have a shard size.",
                     .file = options.target.string(),
                     .remedy = "Name a folder, or leave the size out."});
    }
    Arrangement result{.checkpoint = checkpoint};
    Checkpoint& saved = result.checkpoint;
    resolveTies(saved, !isSingleFile, result.notes);
    const auto parts = splitIntoParts(saved, isSingleFile);
    saved.format = "safetensors";
    saved.tensors.clear();
    saved.shards.clear();
    saved.findings.clear();
    saved.alternatives.clear();

    std::vector<std::set<std::uint32_t>> origins;
    for (const auto& [prefix, tensors] : parts) {
        TensorGroups groups{tensors};
        if (!isSingleFile && !tensors.empty()) {
            groups = options.maxShardBytes ? fillShards(tensors, *options.maxShardBytes) : keepShards(tensors);
        }
        const WeightsName name{.stem = stemFor(checkpoint, tensors),
                               .extension = ".safetensors",
                               .shardCount = static_cast<std::uint32_t>(groups.size())};
        Arrangement::Part& part = result.parts.emplace_back(Arrangement::Part{.prefix = prefix});
        part.indexFile = groups.size() > 1 ? prefix + name.family() + ".index.json" : "";
        for (std::uint32_t number = 0; number < groups.size(); ++number) {
            const auto shard = static_cast<std::uint32_t>(saved.shards.size());
            const std::string file = groups.size() > 1 ? name.shardFile(number + 1) : name.family();
            saved.shards.push_back({isSingleFile ? options.target.filename().string() : prefix + file});
            part.shards.push_back(shard);
            origins.emplace_back();
            for (TensorPtr& tensor : groups[number]) {
                origins.back().insert(tensor->shard.value_or(0));
                if (tensor->shard != shard) {
                    auto moved = std::make_shared<Tensor>(*tensor);
                    moved->shard = shard;
                    tensor = std::move(moved);
                }
                saved.tensors.push_back(std::move(tensor));
            }
        }
    }
    sortTensors(saved.tensors);
    arrangeMetadata(result, checkpoint, origins);
    return result;
}

CheckpointPtr checkpointAsSaved(const Checkpoint& checkpoint, const SaveOptions& options)
{
    return std::make_shared<Checkpoint>(arrange(checkpoint, options).checkpoint);
}

} // namespace shardwright
