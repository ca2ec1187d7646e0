#include "core/save/arrangement.h"

#include "core/checkpoint/rank_layout.h"
#include "core/checkpoint/tensor_errors.h"
#include "core/edit/consistency.h"
#include "core/formats/gguf/folded_shapes.h"
#include "core/save/file_naming.h"
#include "core/save/format_choice.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/checkpoint/architecture.h"
#include "shardwright/formats/file_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

namespace shardwright {
namespace {

/// Tensors that share a storage must share a file.
void gatherTies(TensorGroups& groups, std::span<const Tie> ties)
{
    if (groups.size() < 2) {
        return;
    }
    for (const Tie& tie : ties) {
        std::vector<TensorPtr>* home = nullptr;
        for (std::vector<TensorPtr>& group : groups) {
            const auto tied = std::ranges::stable_partition(
                group, [&](const TensorPtr& tensor) { return std::ranges::count(tie, tensor->name) == 0; });
            if (home) {
                home->insert(home->end(), tied.begin(), tied.end());
                group.erase(tied.begin(), tied.end());
            } else if (!tied.empty()) {
                home = &group;
            }
        }
    }
    std::erase_if(groups, [](const std::vector<TensorPtr>& group) { return group.empty(); });
}

TensorGroups shardsFor(const Checkpoint& source, const std::vector<TensorPtr>& tensors, std::span<const Tie> ties,
                       const Writer& writer, MaybeSize limit)
{
    if (tensors.empty()) {
        return {tensors};
    }
    TensorGroups groups = writer.cutIntoShards(source, tensors, limit);
    if (writer.traits().ties == Writer::Ties::Shared) {
        gatherTies(groups, ties);
    }
    return groups;
}

/// The pipeline component that the tensor's name starts with, such as "unet/". Empty if there is none.
std::string componentPrefixOf(const Checkpoint& checkpoint, const Tensor& tensor)
{
    if (checkpoint.components.empty()) {
        return {};
    }
    const std::size_t slash = tensor.name.find('/');
    if (slash == std::string::npos) {
        return {};
    }
    const std::string component = tensor.name.substr(0, slash);
    if (std::ranges::count(checkpoint.components, component) == 0) {
        return {};
    }
    return component + "/";
}

/// Splits a pipeline by component. Once no name has a component in front, what is left is one plain model.
std::map<std::string, std::vector<TensorPtr>> splitIntoParts(const Checkpoint& checkpoint, bool isSingleFile)
{
    if (isSingleFile || checkpoint.tensors.empty()) {
        return {{std::string(), checkpoint.tensors}};
    }

    std::map<std::string, std::vector<TensorPtr>> parts;
    for (const TensorPtr& tensor : checkpoint.tensors) {
        parts[componentPrefixOf(checkpoint, *tensor)].push_back(tensor);
    }
    if (parts.size() > 1 && parts.contains("")) {
        constexpr std::size_t mostNamed = 8;
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "Its name is in none of the pipeline's subfolders.",
                     .tensor = parts[""].front()->name,
                     .remedy = "Start it with one of " + listSome(checkpoint.components, mostNamed) +
                               " and a slash, or save to one file."});
    }
    return parts;
}

/// Once the tensors of one component have been taken out of a pipeline, its config is the model's.
void leavePipeline(Arrangement& result, const Checkpoint& source)
{
    Checkpoint& saved = result.checkpoint;
    std::set<std::string> origins;
    for (const TensorPtr& tensor : saved.tensors) {
        const std::string& name = tensor->original ? tensor->original->name : tensor->name;
        origins.insert(name.substr(0, name.find('/') + 1));
    }
    std::string prefix;
    if (origins.size() == 1) {
        prefix = *origins.begin();
    }

    saved.components.clear();
    saved.configs.clear();
    saved.sideFiles.clear();
    saved.otherWeights.clear();
    if (prefix.empty()) {
        result.warnings.emplace_back(
            "The tensors come from several components of the pipeline, so the result has no config.");
        return;
    }
    for (const Config& config : source.configs) {
        if (config.file().starts_with(prefix)) {
            saved.configs.emplace_back(config.file().substr(prefix.size()), config.bytes());
        }
    }
    result.notes.push_back(
        fmt::format("It is saved as a model of its own, with the config from {}. The pipeline's other "
                    "files are left behind.",
                    prefix));
}

/// The pipeline's index and each component's config stay as they are, whatever became of the tensors.
void warnOfChangedComponents(Arrangement& result, const std::map<std::string, std::vector<TensorPtr>>& parts)
{
    for (const std::string& component : result.checkpoint.components) {
        const auto part = parts.find(component + "/");
        const auto cameFromElsewhere = [&](const TensorPtr& tensor) {
            return tensor->original && contains(tensor->original->name, "/") &&
                   !tensor->original->name.starts_with(component + "/");
        };
        if (part == parts.end()) {
            result.warnings.push_back(
                fmt::format("model_index.json still names {}, which has no weights left.", component));
        } else if (std::ranges::all_of(part->second, cameFromElsewhere)) {
            result.warnings.push_back(fmt::format(
                "{0} has the tensors of another component, and {0}/config.json is not changed.", component));
        }
    }
}

void requireShardable(const Checkpoint& checkpoint, const SaveOptions& options, bool isSingleFile)
{
    if (isSingleFile) {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "One file cannot have a shard size.",
                     .file = options.target.string(),
                     .remedy = "Name a folder, or leave the size out."});
    }
    const bool isForPeft = checkpoint.config("adapter_config.json") && isAdapterFile(checkpoint.entryFile);
    if (isForPeft || !checkpoint.extras->adapterFileStem.empty()) {
        throw Error({.code = ErrorCode::Unsupported,
                     .cause = "Neither PEFT nor any other loader reads an adapter that is in shards.",
                     .remedy = "Leave the shard size out."});
    }
}

/// For a GGUF of ComfyUI's that is saved in another format.
void restoreFoldedShapes(Checkpoint& saved)
{
    const gguf::FoldedShapes folded(saved);
    for (TensorPtr& tensor : saved.tensors) {
        const std::optional<Shape> shape = folded.trueShapeOf(*tensor);
        if (!shape || !tensor->data) {
            continue;
        }
        if (!tensor->holdsWideFloats()) {
            throwUnfit(*tensor, fmt::format("It is stored folded, and its true shape is {}.", formatShape(*shape)),
                       "Save it as floats of 16 or 32 bits first, and go on from that file.");
        }
        auto whole = std::make_shared<Tensor>(*tensor);
        whole->shape = shape;
        whole->data = gguf::unfoldedData(tensor->data, *shape);
        tensor = std::move(whole);
    }
}

/// The size that the user gave, or else the usual one for a model that is joined from ranks.
MaybeSize shardLimitFor(const Checkpoint& checkpoint, const Writer& writer, const SaveOptions& options)
{
    if (options.maxShardBytes || !checkpoint.extras->ranks || !writer.traits().hasIndex) {
        return options.maxShardBytes;
    }
    if (checkpoint.config("adapter_config.json")) {
        return std::numeric_limits<std::uint64_t>::max(); // PEFT reads one file.
    }
    return checkpoint.extras->ranks->usualShardBytes;
}

/// Makes each group a shard of the result.
void addPart(Arrangement& result, const std::string& prefix, TensorGroups groups, const FileNames& names)
{
    Checkpoint& saved = result.checkpoint;
    Arrangement::Part part{.prefix = prefix, .indexFile = names.index};
    for (std::size_t number = 0; number < groups.size(); ++number) {
        const auto shard = static_cast<std::uint32_t>(saved.shards.size());
        saved.shards.push_back({names.shards[number]});
        part.shards.push_back(shard);
        std::set<std::uint32_t>& origins = result.origins.emplace_back();
        for (TensorPtr& tensor : groups[number]) {
            origins.insert(tensor->shard.value_or(0));
            if (tensor->shard != shard) {
                auto moved = std::make_shared<Tensor>(*tensor);
                moved->shard = shard;
                if (!tensor->original) {
                    moved->original = tensor;
                }
                tensor = std::move(moved);
            }
            saved.tensors.push_back(tensor);
        }
        result.byShard.push_back(std::move(groups[number]));
    }
    result.parts.push_back(std::move(part));
}

} // namespace

Arrangement arrange(const Checkpoint& checkpoint, const SaveOptions& options)
{
    const Container& container = chooseContainer(checkpoint, options);
    const Writer& writer = *container.writer;
    const std::string singleFile = singleFileName(checkpoint, container, options);
    const bool isSingleFile = !singleFile.empty();
    if (options.maxShardBytes) {
        requireShardable(checkpoint, options, isSingleFile);
    }

    Arrangement result{.checkpoint = checkpoint};
    Checkpoint& saved = result.checkpoint;
    const auto isInComponent = [&](const TensorPtr& tensor) { return !componentPrefixOf(saved, *tensor).empty(); };
    if (!saved.components.empty() && std::ranges::none_of(saved.tensors, isInComponent)) {
        leavePipeline(result, checkpoint);
    }
    if (container.id != checkpoint.format) {
        restoreFoldedShapes(saved);
    }
    if (writer.traits().ties == Writer::Ties::Implied) {
        const bool keepsConfig = !isSingleFile || options.inPlace;
        resolveTies(saved, keepsConfig, result.notes);
    } else {
        storeEveryTiedName(saved);
    }

    const auto parts = splitIntoParts(saved, isSingleFile);
    if (!isSingleFile) {
        warnOfChangedComponents(result, parts);
    }
    saved.format = container.id;
    saved.tensors.clear();
    saved.shards.clear();
    saved.findings.clear();
    saved.alternatives.clear();
    setRankLayout(saved, nullptr);

    for (const auto& [prefix, tensors] : parts) {
        if (isSingleFile) {
            addPart(result, prefix, {tensors}, {.shards = {singleFile}});
            continue;
        }
        TensorGroups groups =
            shardsFor(checkpoint, tensors, saved.ties, writer, shardLimitFor(checkpoint, writer, options));
        const FileNames names = nameShards(checkpoint, groups, prefix, container, options);
        addPart(result, prefix, std::move(groups), names);
    }
    sortTensors(saved.tensors);
    writer.placeMetadata(result, checkpoint);
    return result;
}

CheckpointPtr checkpointAsSaved(const Checkpoint& checkpoint, const SaveOptions& options)
{
    return std::make_shared<Checkpoint>(arrange(checkpoint, options).checkpoint);
}

} // namespace shardwright
