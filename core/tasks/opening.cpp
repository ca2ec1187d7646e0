#include "core/tasks/opening.h"

#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/open/open.h"

#include <fmt/format.h>

namespace shardwright {
namespace {

/// Missing shards share one note, since there can be hundreds.
void noteFindings(std::vector<std::string>& notes, const Checkpoint& checkpoint)
{
    std::vector<std::string> missing;
    for (const Finding& finding : checkpoint.findings) {
        if (finding.id == "missing-shard") {
            missing.push_back(finding.file);
        } else if (finding.severity != Severity::Note || finding.id == "skipped-text") {
            notes.push_back(fmt::format("{}: {} {}", finding.file, finding.message, finding.remedy));
        }
    }
    if (!missing.empty()) {
        constexpr std::size_t mostNamed = 2;
        notes.push_back(fmt::format("Missing {} of {}: {}.", missing.size(), countOf(checkpoint.shards.size(), "shard"),
                                    listSome(missing, mostNamed)));
    }
}

} // namespace

std::string noteOnChoice(const Checkpoint& checkpoint)
{
    const Path entry = checkpoint.folder / checkpoint.entryFile;
    if (checkpoint.alternatives.empty() || entry == checkpoint.origin) {
        return {};
    }
    std::vector<std::string> others;
    for (const Alternative& alternative : checkpoint.alternatives) {
        others.push_back(alternative.label);
    }
    return fmt::format("Opened {}. Also there: {}.", openedWithin(checkpoint), listSome(others));
}

std::vector<std::string> openingNotes(const Checkpoint& checkpoint)
{
    std::vector<std::string> notes;
    if (std::string choice = noteOnChoice(checkpoint); !choice.empty()) {
        notes.push_back(std::move(choice));
    }
    noteFindings(notes, checkpoint);
    return notes;
}

} // namespace shardwright
