#include "core/checkpoint/draft.h"

#include "shardwright/base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {

Config Draft::configOrNew(const std::string& file) const
{
    if (const Config* existing = config(file)) {
        return *existing;
    }
    return {file, "{}\n"};
}

void Draft::putConfig(Config config)
{
    const auto old = std::ranges::find(m_after.configs, config.file(), &Config::file);
    if (old != m_after.configs.end()) {
        *old = std::move(config);
        return;
    }

    // A side file that is edited is one of the checkpoint's own from then on.
    const bool wasSideFile = std::erase(m_after.sideFiles, config.file()) > 0;
    if (wasSideFile) {
        m_after.adoptedFiles.push_back(config.file());
    }
    m_after.configs.push_back(std::move(config));
}

void Draft::setConfig(const std::string& key, const std::string& value, const std::string& file)
{
    constexpr std::size_t mostCharactersShown = 320;
    constexpr std::size_t mostCharactersRecalled = 40;
    const Config old = configOrNew(file);
    if (old.json(key) != value) {
        putConfig(old.with(key, value));
        std::string note = fmt::format("{}: {} is now {}", file, key, abbreviated(value, mostCharactersShown));
        if (old.has(key) && old.json(key).size() <= mostCharactersRecalled) {
            note += ", and was " + old.json(key);
        }
        noteRoutine(note + ".");
    }
}

void Draft::noteRoutine(std::string text)
{
    m_remarks.routineNotes.push_back(text);
    note(std::move(text));
}

} // namespace shardwright
