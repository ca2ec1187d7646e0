#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/open/internal/candidates.h"
#include "shardwright/save/internal/planning.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

/// A link to one could lead anywhere, also back up.
bool isRealFolder(const Path& path)
{
    std::error_code error;
    return kindOf(path) == PathKind::Folder && !std::filesystem::is_symlink(path, error);
}

bool hasWeightsBelow(const Path& folder)
{
    const FolderEntries entries = entriesOf(folder);
    const auto isWeights = [](const std::string& file) {
        return isExportedModel(file) || (WeightsName::parse(file) && !isTrainingState(file) && !file.ends_with(".npy"));
    };
    return std::ranges::any_of(entries.files, isWeights) ||
           std::ranges::any_of(entries.folders, [&](const std::string& inner) {
               return isRealFolder(folder / inner) && hasWeightsBelow(folder / inner);
           });
}

/// Copies what belongs to the model, and notes what does not.
class SideFileCollector {
public:
    SideFileCollector(SavePlan& plan, const Checkpoint& source)
        : m_plan(plan), m_source(source), m_leftBehind(source.otherWeights)
    {
        if (std::ranges::count(source.sideFiles, "modules.json") > 0) {
            m_modules = decodeText(openSource(source.folder / "modules.json")->readHead(1 << 20));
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
        if (m_source.config(name)) { // One in a subfolder that a step has edited.
            return;
        }
        const PathKind kind = kindOf(path);
        if (kind == PathKind::File) {
            const SourcePtr file = openSource(path);
            m_plan.files.push_back({.name = name, .source = file, .bytes = file->size()});
        } else if (isRealFolder(path) && !holdsOtherWeights(name)) {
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
        return !contains(m_modules, '"' + folder + '"') && hasWeightsBelow(m_source.folder / folder);
    }

    SavePlan& m_plan;
    const Checkpoint& m_source;
    std::vector<std::string> m_leftBehind;
    std::string m_modules;
};

} // namespace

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
    if (!plan.isInPlace) {
        SideFileCollector(plan, checkpoint).collect();
    }
}

} // namespace shardwright
