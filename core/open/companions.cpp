#include "core/open/companions.h"

#include "core/checkpoint/rank_layout.h"
#include "core/formats/pipeline/pipeline.h"
#include "shardwright/base/in_place.h"
#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"

#include <algorithm>
#include <array>
#include <set>

namespace shardwright {
namespace {

bool isConfigFile(std::string_view file)
{
    constexpr auto names =
        std::to_array<std::string_view>({"config.json", "adapter_config.json", "generation_config.json", "params.json",
                                         pipelineIndex, "mlc-chat-config.json"});
    return std::ranges::count(names, file) > 0 || isQuantizationConfig(file);
}

/// Whether a loader could take this file for the model, so that it would shadow or contradict a saved result. Files
/// such as a projector's `mm_projector.bin` are parts of the model instead, and come along.
bool couldBeTheModel(std::string_view file, bool openedStandardName)
{
    const auto name = WeightsName::parse(file);
    if (!name || isTrainingState(file)) {
        return containerForManifest(file) || containerForRawShard(file) || isExportedModel(file);
    }
    if (!openedStandardName) {
        return true;
    }
    const bool isSharded = name->isIndex || name->shardCount > 0;
    const bool hasModelName = name->isStandard() || name->stem == "consolidated";
    const Container* container = containerForExtension(name->extension);
    const bool hasModelExtension = container && container->file.holdsOnlyModels;
    return isSharded || hasModelName || hasModelExtension;
}

/// A config that cannot be read or parsed is a finding, and does not stop the opening.
void addConfig(Checkpoint& checkpoint, const Path& folder, const std::string& file)
{
    Finding finding{.id = "corrupt", .file = file};
    try {
        const Config& config =
            checkpoint.configs.emplace_back(file, openSource(folder / file)->readAll(limits::configBytes));
        if (config.fault().empty()) {
            return;
        }
        finding.message = config.fault() + " Loaders fail on it.";
        finding.remedy = "Correct the file, or download it again.";
        if (file == "generation_config.json") {
            finding.severity = Severity::Warning;
            finding.message =
                config.fault() + " transformers goes on without its settings, such as the tokens that end an answer.";
        }
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        finding.message = error.problem().cause;
        finding.remedy = error.problem().remedy;
        checkpoint.sideFiles.push_back(file);
    }
    checkpoint.findings.push_back(std::move(finding));
}

bool holdsModelAndAdapter(const FolderListing& listing)
{
    const auto isModelWeights = [](const std::string& file) {
        const auto name = WeightsName::parse(file);
        return name && name->isStandard() && !isAdapterFile(file);
    };
    return std::ranges::any_of(listing.files, isAdapterWeights) && std::ranges::any_of(listing.files, isModelWeights);
}

/// `own` are the names in the folder under which the checkpoint's weights lie.
void addFilesBeside(Checkpoint& checkpoint, const FolderListing& listing, const std::set<std::string>& own)
{
    const auto opened = WeightsName::parse(checkpoint.entryFile);
    const bool openedStandardName = !opened || opened->isStandard();
    // A model and an adapter can share a folder. Each has its own config, and the model takes the adapter along.
    const bool hasBoth = holdsModelAndAdapter(listing);
    const bool isAdapterBesideModel = hasBoth && isAdapterFile(checkpoint.entryFile);
    const bool isModelBesideAdapter = hasBoth && !isAdapterBesideModel;

    for (const std::string& file : listing.files) {
        if (own.contains(file) && !isConfigFile(file)) {
            continue;
        }
        if (isModelBesideAdapter && isAdapterFile(file)) {
            checkpoint.sideFiles.push_back(file);
            continue;
        }
        const bool describesModel = file == "config.json" || isQuantizationConfig(file);
        const bool describesOtherWeights = isAdapterBesideModel && describesModel;
        if (isConfigFile(file) && !describesOtherWeights) {
            addConfig(checkpoint, listing.folder, file);
        } else if (describesModel || couldBeTheModel(file, openedStandardName)) {
            checkpoint.otherWeights.push_back(file);
        } else if (!file.starts_with(lockFilePrefix)) {
            checkpoint.sideFiles.push_back(file);
        }
    }
}

/// What only a trainer that resumes has use for.
bool servesOnlyTraining(const std::string& file)
{
    constexpr auto names = std::to_array<std::string_view>(
        {"latest", "zero_to_fp32.py", "zero_to_torch.py", "fsdp_config.json", "trainer_state.json", "checklist.chk"});
    return std::ranges::count(names, file) > 0 || isTrainingState(file) || file.ends_with(".pkl");
}

/// Takes the configs and the side files of another folder, unless the checkpoint has its own of their names.
void borrowFiles(Checkpoint& checkpoint, const FolderListing& from, bool (*isWanted)(std::string_view))
{
    auto extras = std::make_shared<CheckpointExtras>(*checkpoint.extras);
    for (const std::string& file : from.files) {
        const bool isOwn = checkpoint.config(file) || std::ranges::count(checkpoint.sideFiles, file) > 0;
        if (isOwn || !isWanted(file) || servesOnlyTraining(file) || kindOf(from.folder / file) != PathKind::File) {
            continue;
        }
        if (isConfigFile(file)) {
            addConfig(checkpoint, from.folder, file);
        } else {
            extras->borrowedFiles.push_back({file, openSource(from.folder / file)});
        }
    }
    checkpoint.extras = std::move(extras);
}

bool isNoWeightsFile(std::string_view file)
{
    return !file.starts_with('.') && !WeightsName::parse(file) && !couldBeTheModel(file, true);
}

/// verl keeps the config and the tokenizer in a subfolder, and the Trainer in the folder above the ranks. Meta's
/// downloads have one tokenizer above all sizes of a model.
void addFilesOfTrainer(Checkpoint& checkpoint, const FolderListing& listing)
{
    constexpr const char* verlFolder = "huggingface";
    const auto isLeftBehind = [](const std::string& name) { return name == verlFolder || servesOnlyTraining(name); };
    std::erase_if(checkpoint.otherWeights, [](const std::string& file) { return containerForRank(file) != nullptr; });
    std::erase_if(checkpoint.sideFiles, isLeftBehind);
    if (std::ranges::count(listing.folders, verlFolder) > 0) {
        borrowFiles(checkpoint, listFolder(listing.folder / verlFolder), isNoWeightsFile);
        return;
    }
    try {
        const FolderListing above = listFolder(listing.folder.parent_path());
        if (above.has("latest") || above.has("trainer_state.json") || above.has("zero_to_fp32.py")) {
            borrowFiles(checkpoint, above, isNoWeightsFile);
        } else if (listing.has("params.json")) {
            borrowFiles(checkpoint, above, [](std::string_view file) { return file == "tokenizer.model"; });
        }
    } catch (const Error& error) {
        rethrowUnlessDamage(error); // The folder above need not be ours to read.
    }
}

} // namespace

void addCompanions(Checkpoint& checkpoint, const FolderListing& listing, std::span<const Candidate> candidates)
{
    std::set<std::string> own{checkpoint.entryFile};
    for (const Shard& shard : checkpoint.shards) {
        own.insert(shard.file.substr(0, shard.file.find('/')));
    }
    for (const std::string& file : dataFilesOf(checkpoint)) {
        own.insert(file.substr(0, file.find('/')));
    }

    addFilesBeside(checkpoint, listing, own);

    for (const std::string& folder : listing.folders) {
        if (folder.starts_with('.') || folder == "__pycache__" || own.contains(folder)) {
            continue;
        }
        const bool isCandidate = std::ranges::find(candidates, folder, &Candidate::file) != candidates.end();
        if (isCandidate) {
            checkpoint.otherWeights.push_back(folder);
        } else {
            checkpoint.sideFiles.push_back(folder);
        }
    }
    if (checkpoint.extras->ranks) {
        addFilesOfTrainer(checkpoint, listing);
    }
    std::ranges::stable_partition(checkpoint.configs,
                                  [](const Config& config) { return config.file() == "config.json"; });
}

} // namespace shardwright
