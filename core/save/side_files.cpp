#include "core/base/json.h"
#include "core/model/sentence_modules.h"
#include "core/open/candidates.h"
#include "core/save/other_versions.h"
#include "core/save/planning.h"
#include "core/storage/storages.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

/// False for a link to a folder, which could lead anywhere, also back up.
bool isRealFolder(const Path& path)
{
    return kindOf(path) == PathKind::Folder && !isLink(path);
}

/// A secret stays private and a script stays runnable. The copy's owner can always write to it.
std::filesystem::perms permissionsForCopyOf(const Path& source)
{
    using std::filesystem::perms;
    std::error_code error;
    const std::filesystem::file_status status = std::filesystem::status(source, error);
    if (!std::filesystem::is_regular_file(status)) {
        return OutputFile::usualPermissions;
    }
    return (status.permissions() & perms::all) | perms::owner_read | perms::owner_write;
}

/// Copies what belongs to the model, and says what it leaves.
class SideFileCollector {
public:
    SideFileCollector(SavePlan& plan, const Checkpoint& source)
        : m_plan(plan), m_source(source), m_versions(source),
          m_modules(sentence_modules::modulesOf(source).value_or(std::vector<sentence_modules::Module>()))
    {
    }

    void collect()
    {
        for (const std::string& name : m_source.sideFiles) {
            consider(name);
        }
        for (const std::string& name : m_source.otherWeights) {
            consider(name);
        }

        if (!m_otherVersions.empty()) {
            m_plan.notes.push_back("Not copied, as they are other versions of the weights or belong to those: " +
                                   listSome(m_otherVersions, mostNamesInNote) + ".");
        }
        if (!m_parts.empty()) {
            m_plan.notes.push_back("Copied as they are, with no step applied to their weights: " +
                                   listSome(m_parts, mostNamesInNote) + ".");
        }
        if (!m_variants.empty()) {
            m_plan.warnings.push_back("These variants are copied as they are, so a loader that asks for them gets "
                                      "none of your edits: " +
                                      listSome(m_variants, mostNamesInNote) + ". Delete them, or edit them too.");
        }
        if (!m_uncopied.empty()) {
            m_plan.warnings.push_back(
                "Not copied, as they cannot be read, or are links to folders or no regular files: " +
                listSome(m_uncopied, mostNamesInNote) + ".");
        }
    }

private:
    void consider(const std::string& name)
    {
        const bool isNamedPart = std::ranges::count(m_modules, name, &sentence_modules::Module::folder) > 0;
        try {
            const Path path = m_source.folder / name;
            const bool isLinkToFolder = kindOf(path) == PathKind::Folder && !isRealFolder(path);
            if (!isNamedPart && !isLinkToFolder && m_versions.isOtherVersion(name)) {
                m_otherVersions.push_back(name);
                return;
            }
        } catch (const Error& error) {
            rethrowUnlessDamage(error);
            m_uncopied.push_back(name);
            return;
        }
        add(name);
    }

    void add(const std::string& name)
    {
        if (m_source.config(name)) { // A step has edited it, so it is written with the configs.
            return;
        }
        const Path path = m_source.folder / name;
        if (kindOf(path) == PathKind::File) {
            addFile(name, path);
        } else if (isRealFolder(path)) {
            const FolderListing listing = listFolder(path);
            for (const std::string& file : listing.files) {
                add(fmt::format("{}/{}", name, file));
            }
            for (const std::string& folder : listing.folders) {
                add(fmt::format("{}/{}", name, folder));
            }
        } else {
            m_uncopied.push_back(name);
        }
    }

    bool isInComponent(const std::string& file) const
    {
        return std::ranges::count(m_source.components, Path(file).parent_path().generic_string()) > 0;
    }

    void addFile(const std::string& name, const Path& path)
    {
        const std::string file = path.filename().string();
        const auto weights = WeightsName::parse(file);
        if (weights && !weights->variant.empty() && isInComponent(name)) {
            m_variants.push_back(name);
        } else if (weights && !isTrainingState(file)) {
            m_parts.push_back(name);
        }
        const SourcePtr source = openSource(path);
        m_plan.files.push_back(
            {.name = name, .source = source, .bytes = source->size(), .permissions = permissionsForCopyOf(path)});
    }

    SavePlan& m_plan;
    const Checkpoint& m_source;
    OtherVersions m_versions;
    std::vector<sentence_modules::Module> m_modules;
    std::vector<std::string> m_otherVersions;
    std::vector<std::string> m_parts;
    std::vector<std::string> m_variants;
    std::vector<std::string> m_uncopied;
};

void noteCompanionsLeftBehind(SavePlan& plan, const Checkpoint& checkpoint)
{
    std::vector<std::string> names;
    for (const Config& config : checkpoint.configs) {
        names.push_back(config.file());
    }
    names.insert(names.end(), checkpoint.sideFiles.begin(), checkpoint.sideFiles.end());
    if (!names.empty()) {
        plan.notes.push_back(fmt::format("A single file has no place for {}. Save to a folder to keep {}.",
                                         listSome(names), names.size() == 1 ? "it" : "them"));
    }
}

/// The file by which a loader enters the planned weights: the index, or else the first shard.
std::string plannedEntryOf(const SavePlan& plan)
{
    for (const PlannedFile& file : plan.files) {
        if (file.name.ends_with(".index.json")) {
            return file.name;
        }
    }
    return plan.files.front().name;
}

/// AutoGPTQ looks for the weights only under the name that its settings give.
Config withGptqFileName(Config config, const SavePlan& plan)
{
    for (const char* key : {"model_file_base_name", "quantization_config.model_file_base_name"}) {
        const std::optional<std::string> stated = config.string(key);
        if (!stated) {
            continue;
        }
        const std::optional<WeightsName> entry = WeightsName::parse(plannedEntryOf(plan));
        if (!entry) {
            continue;
        }
        if (const std::string baseName = withoutExtension(entry->family()); baseName != *stated) {
            std::string quoted;
            appendJsonString(quoted, baseName);
            config = config.with(key, quoted);
        }
    }
    return config;
}

} // namespace

void addCompanionFiles(SavePlan& plan, const Checkpoint& checkpoint)
{
    if (plan.isSingleFile) {
        noteCompanionsLeftBehind(plan, checkpoint);
        return;
    }
    for (Config config : checkpoint.configs) {
        // The name of the old weights file would send transformers looking for it.
        if (config.has("transformers_weights")) {
            std::string entry;
            appendJsonString(entry, plannedEntryOf(plan));
            config = config.with("transformers_weights", entry);
        }
        config = withGptqFileName(std::move(config), plan);
        plan.files.push_back(plannedText(config.file(), config.bytes()));
        plan.files.back().permissions = permissionsForCopyOf(checkpoint.folder / config.file());
    }
    for (const BorrowedFile& file : checkpoint.extras->borrowedFiles) {
        if (!checkpoint.config(file.name)) {
            plan.files.push_back({.name = file.name, .source = file.source, .bytes = file.source->size()});
        }
    }
    if (!plan.isInPlace) {
        SideFileCollector(plan, checkpoint).collect();
    }
}

} // namespace shardwright
