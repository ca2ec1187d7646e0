#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/save/internal/write_files.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace shardwright {
namespace {

namespace fs = std::filesystem;

/// A hidden folder on the target's file system, and the folders made to hold it. All go away unless they are in use.
class Stage {
public:
    explicit Stage(const Path& parent)
    {
        for (Path missing = parent; !fs::exists(missing); missing = missing.parent_path()) {
            m_created.push_back(missing);
        }
        try {
            fs::create_directories(parent);
            m_folder = makeUniqueFolder(parent, ".shardwright-");
        } catch (const fs::filesystem_error& error) {
            removeCreated();
            throw Error({.code = ErrorCode::Io,
                         .cause = "Nothing can be written there: " + error.code().message() + ".",
                         .file = parent.string(),
                         .remedy = "Change its permissions, or choose another place."});
        }
    }
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;
    ~Stage()
    {
        if (std::error_code error; !m_keep) {
            fs::remove_all(m_folder, error);
        }
        removeCreated();
    }

    Path fresh() const { return m_folder / "new"; }
    Path old() const { return m_folder / "old"; }
    void keep() { m_keep = true; }

    void syncCreated() const
    {
        for (const Path& folder : m_created) {
            syncFolder(folder.parent_path());
        }
    }

private:
    void removeCreated() const
    {
        for (const Path& folder : m_created) {
            std::error_code notEmpty;
            fs::remove(folder, notEmpty);
        }
    }

    Path m_folder;
    std::vector<Path> m_created;
    bool m_keep = false;
};

/// The root and every folder below it that the plan writes to.
std::set<Path> foldersOf(const SavePlan& plan, const Path& root)
{
    std::set<Path> folders{root};
    for (const PlannedFile& file : plan.files) {
        for (Path folder = Path(file.name).parent_path(); !folder.empty(); folder = folder.parent_path()) {
            folders.insert(root / folder);
        }
    }
    return folders;
}

/// Indexes first, then weights, then the rest: the order in which taking files away stops loaders soonest.
std::vector<std::string> inRemovalOrder(std::vector<std::string> names)
{
    std::ranges::stable_sort(names, {}, [](const std::string& name) {
        const auto weights = WeightsName::parse(name);
        return std::pair(!weights, weights && !weights->isIndex);
    });
    return names;
}

/// Moves all old files out before any new one goes in, so that no loader ever sees a mix. Undoes itself on an error.
void replaceFiles(const SavePlan& plan, Stage& stage)
{
    std::vector<std::pair<Path, Path>> done;
    const auto move = [&](const Path& from, const Path& to) {
        fs::create_directories(to.parent_path());
        renameNew(from, to);
        done.emplace_back(from, to);
    };
    std::vector<std::string> fresh;
    std::ranges::transform(plan.files, std::back_inserter(fresh), &PlannedFile::name);
    fresh = inRemovalOrder(std::move(fresh));
    try {
        for (const std::string& name : inRemovalOrder(plan.replaced)) {
            move(plan.target / name, stage.old() / name);
        }
        syncFolder(plan.target);
        for (const std::string& name : std::views::reverse(fresh)) {
            move(stage.fresh() / name, plan.target / name);
        }
        std::ranges::for_each(foldersOf(plan, plan.target), syncFolder);
    } catch (const std::exception&) {
        Problem problem = currentProblem();
        std::error_code error;
        for (auto step = done.rbegin(); step != done.rend() && !error; ++step) {
            fs::rename(step->second, step->first, error);
        }
        if (error) {
            stage.keep();
            problem.remedy = "The old files could not be put back. They are safe in " + stage.old().string() + ".";
        }
        throw Error(problem);
    }
}

} // namespace

void save(const SavePlan& plan, const Monitor& monitor)
{
    const bool intoFolder = plan.targetExists && !plan.isSingleFile;
    // An existing folder may be a mount point or a link, so only its inside is sure to be on its file system.
    Stage stage(intoFolder ? plan.target : plan.target.parent_path());
    try {
        const std::set<Path> folders = foldersOf(plan, stage.fresh());
        for (const Path& folder : folders) {
            fs::create_directory(folder);
        }
        writeFiles(plan, stage.fresh(), monitor);
        std::ranges::for_each(folders, syncFolder);
        monitor.report({"Publishing", plan.bytes, plan.bytes});

        if (intoFolder) {
            replaceFiles(plan, stage);
            return;
        }
        const Path staged = plan.isSingleFile ? stage.fresh() / plan.files.front().name : stage.fresh();
        if (plan.targetExists) {
            fs::rename(staged, plan.target);
        } else {
            renameNew(staged, plan.target);
        }
        stage.syncCreated();
        syncFolder(plan.target.parent_path());
    } catch (const fs::filesystem_error&) {
        throw Error(currentProblem());
    }
}

void saveTextFile(const Path& path, std::string text)
{
    SavePlan plan{.target = absolutePath(path), .isSingleFile = true, .bytes = text.size()};
    std::error_code error;
    plan.targetExists = fs::exists(plan.target, error);
    if (plan.targetExists && !contains(decodeText(openFile(plan.target)->readHead(4096)), "\"shardwright_") &&
        fs::file_size(plan.target, error) > 0) {
        throw Error({.code = ErrorCode::TargetExists,
                     .cause = "It exists, and is not a recipe or an outline that could be replaced.",
                     .file = plan.target.string(),
                     .remedy = "Choose another name."});
    }
    plan.files.push_back({.name = plan.target.filename().string(), .head = std::move(text), .bytes = plan.bytes});
    save(plan);
}

} // namespace shardwright
