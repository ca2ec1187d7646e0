#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/formats/index/shard_index.h"
#include "shardwright/formats/safetensors/safetensors.h"
#include "shardwright/open/internal/candidates.h"
#include "shardwright/save/internal/arrangement.h"
#include "shardwright/save/internal/target.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void throwDamagedShard(const Checkpoint& checkpoint, const Shard& shard, const std::string& tensor)
{
    Problem problem{.code = ErrorCode::NoData,
                    .cause = "The file is not here, so its values cannot be saved.",
                    .file = (checkpoint.folder / shard.file).string(),
                    .tensor = tensor,
                    .remedy = "Save the steps as a recipe, and apply that where the weights are."};
    for (const Finding& finding : checkpoint.findings) {
        if (finding.file == shard.file && finding.severity == Severity::Error && shard.state == ShardState::Damaged) {
            problem.cause = "The file is damaged, so it cannot be saved from. " + finding.message;
            problem.remedy = finding.remedy;
        }
    }
    throw Error(problem);
}

void requireData(const Checkpoint& checkpoint)
{
    for (const Shard& shard : checkpoint.shards) {
        if (!shard.isListed) {
            throwDamagedShard(checkpoint, shard, {});
        }
    }
    for (const TensorPtr& tensor : checkpoint.tensors) {
        const std::optional<std::uint32_t> shard = tensor->shard;
        if (shard && checkpoint.shards[*shard].state != ShardState::Sound) {
            throwDamagedShard(checkpoint, checkpoint.shards[*shard], tensor->name);
        }
        if (!tensor->data) {
            throw Error({.code = ErrorCode::NoData,
                         .cause = "It has no values to save.",
                         .file = checkpoint.origin.string(),
                         .tensor = tensor->name,
                         .remedy = shard ? "Drop it, or save the model again with all its weights in memory."
                                         : "Save the steps as a recipe, and apply that where the weights are."});
        }
    }
}

PlannedFile plannedText(std::string name, std::string text, bool isWeights = false)
{
    const std::uint64_t bytes = text.size();
    return {.name = std::move(name), .head = std::move(text), .bytes = bytes, .isWeights = isWeights};
}

void addWeights(SavePlan& plan, const Checkpoint& saved, const Arrangement::Part& part,
                std::span<std::vector<TensorPtr>> byShard)
{
    std::vector<TensorPtr> indexed;
    std::vector<std::string> fileOfTensor;
    for (const std::uint32_t shard : part.shards) {
        for (TensorPtr& tensor : byShard[shard]) {
            if (!part.prefix.empty()) {
                tensor = std::make_shared<Tensor>(tensorOf(tensor->name.substr(part.prefix.size()), tensor->data));
            }
            indexed.push_back(tensor);
            fileOfTensor.push_back(saved.shards[shard].file.substr(part.prefix.size()));
        }
        std::vector<MetadataEntry> metadata;
        std::ranges::copy_if(saved.metadata, std::back_inserter(metadata),
                             [&](const MetadataEntry& entry) { return entry.shard.value_or(shard) == shard; });
        safetensors::Layout layout = safetensors::layOut(std::move(byShard[shard]), metadata);
        PlannedFile file = plannedText(saved.shards[shard].file, std::move(layout.header), true);
        file.tensors = std::move(layout.tensors);
        for (const TensorPtr& tensor : file.tensors) {
            file.bytes = checkedAdd(file.bytes, tensor->bytes()).value_or(UINT64_MAX);
        }
        plan.files.push_back(std::move(file));
    }
    if (!part.indexFile.empty()) {
        plan.files.push_back(
            plannedText(part.indexFile, writeShardIndex(indexed, fileOfTensor, saved.indexMetadata), true));
    }
}

/// Copies what belongs to the model, and notes what does not.
class SideFileCollector {
public:
    SideFileCollector(SavePlan& plan, const Checkpoint& source)
        : m_plan(plan), m_source(source), m_leftBehind(source.otherWeights)
    {
        if (std::ranges::count(source.sideFiles, "modules.json") > 0) {
            m_modules = decodeText(openFile(source.folder / "modules.json")->readHead(1 << 20));
        }
    }

    void collect()
    {
        for (const std::string& name : m_source.sideFiles) {
            add(name);
        }
        if (!m_leftBehind.empty()) {
            m_plan.notes.push_back("Not copied, as they are other versions of the weights, or not regular files: " +
                                   listSome(m_leftBehind, 6) + ".");
        }
    }

private:
    void add(const std::string& name)
    {
        const Path path = m_source.folder / name;
        std::error_code error;
        if (fs::is_regular_file(path, error)) {
            const SourcePtr file = openFile(path);
            m_plan.files.push_back({.name = name, .source = file, .bytes = file->size()});
        } else if (fs::is_directory(fs::symlink_status(path, error)) && !holdsOtherWeights(name)) {
            const FolderListing listing = listFolder(path);
            for (const auto& children : {listing.files, listing.folders}) {
                for (const std::string& child : children) {
                    add(fmt::format("{}/{}", name, child));
                }
            }
        } else {
            m_leftBehind.push_back(name);
        }
    }

    /// A sentence-transformers model keeps parts of itself in the subfolders that modules.json names.
    bool holdsOtherWeights(const std::string& folder) const
    {
        if (contains(m_modules, '"' + folder + '"')) {
            return false;
        }
        return std::ranges::any_of(
            fs::recursive_directory_iterator(m_source.folder / folder), [](const fs::directory_entry& entry) {
                const std::string file = entry.path().filename().string();
                return isExportedModel(file) ||
                       (WeightsName::parse(file) && !isTrainingState(file) && !file.ends_with(".npy"));
            });
    }

    SavePlan& m_plan;
    const Checkpoint& m_source;
    std::vector<std::string> m_leftBehind;
    std::string m_modules;
};

void addCompanionFiles(SavePlan& plan, const Checkpoint& checkpoint)
{
    if (plan.isSingleFile) {
        std::vector<std::string> names;
        std::ranges::transform(checkpoint.configs, std::back_inserter(names), &Config::file);
        names.insert(names.end(), checkpoint.sideFiles.begin(), checkpoint.sideFiles.end());
        if (!names.empty()) {
            plan.notes.push_back("A single file has no place for " + listSome(names) +
                                 ". Save to a folder to keep them.");
        }
        return;
    }
    for (Config config : checkpoint.configs) {
        // The name of the old weights file would send transformers looking for it.
        if (config.has("transformers_weights")) {
            const auto index = std::ranges::find_if(
                plan.files, [](const PlannedFile& file) { return file.name.ends_with(".index.json"); });
            config = config.with("transformers_weights",
                                 '"' + (index == plan.files.end() ? plan.files.front() : *index).name + '"');
        }
        plan.files.push_back(plannedText(config.file(), config.bytes()));
    }
    SideFileCollector(plan, checkpoint).collect();
}

void requireSpace(SavePlan& plan)
{
    for (const PlannedFile& file : plan.files) {
        plan.bytes = checkedAdd(plan.bytes, file.bytes).value_or(UINT64_MAX);
    }
    plan.freeBytes = freeSpace(plan.target);
    if (plan.freeBytes && *plan.freeBytes < plan.bytes) {
        throw Error({.code = ErrorCode::NoSpace,
                     .cause = fmt::format("The save needs {} of disk space, and only {} is free there.",
                                          formatBytes(plan.bytes), formatBytes(*plan.freeBytes)),
                     .file = plan.target.string(),
                     .remedy = "Free some space, or save to another disk."});
    }
}

} // namespace

SavePlan planSave(const Checkpoint& checkpoint, const SaveOptions& options)
{
    if (options.target.empty()) {
        throw Error({.cause = "There is no place to save to.",
                     .remedy = "Name a new folder, or a file that ends in .safetensors."});
    }
    SavePlan plan{.target = absolutePath(options.target)};
    plan.isSingleFile = isSingleFileTarget(plan.target);
    requireData(checkpoint);
    checkTarget(checkpoint, plan, options.replace);

    Arrangement arrangement = arrange(checkpoint, {.target = plan.target, .maxShardBytes = options.maxShardBytes});
    plan.notes = std::move(arrangement.notes);
    std::vector<std::vector<TensorPtr>> byShard(arrangement.checkpoint.shards.size());
    for (const TensorPtr& tensor : arrangement.checkpoint.tensors) {
        byShard[tensor->shard.value_or(0)].push_back(tensor);
    }
    for (const Arrangement::Part& part : arrangement.parts) {
        addWeights(plan, arrangement.checkpoint, part, byShard);
    }
    addCompanionFiles(plan, checkpoint);
    for (const Finding& finding : checkpoint.findings) {
        if (finding.id == "duplicate-tensor") {
            plan.notes.push_back(
                fmt::format("The second copy of {} in {} is left behind.", listSome(finding.tensors), finding.file));
        }
    }
    findReplacedFiles(plan);
    requireSpace(plan);
    return plan;
}

} // namespace shardwright
