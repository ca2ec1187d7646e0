#include "core/edit/consistency.h"

#include "core/model/identity.h"
#include "core/model/peft.h"
#include "shardwright/base/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright {
namespace {

/// PEFT fails on a module that its config saves and its file lacks.
void noteLostModules(const Checkpoint& after, const Checkpoint& before, std::vector<std::string>& notes)
{
    const Config* config = after.config(peft::configFile);
    if (!config) {
        return;
    }
    for (const std::string& module : peft::savedModules(*config)) {
        if (peft::hasModule(before, module) && !peft::hasModule(after, module)) {
            notes.push_back(fmt::format(
                "adapter_config.json still has {} in modules_to_save, and PEFT fails without it. Remove it there.",
                module));
        }
    }
}

} // namespace

void forgetParameterCount(Checkpoint& checkpoint)
{
    std::erase_if(checkpoint.indexMetadata, [](const MetadataEntry& entry) { return entry.key == "total_parameters"; });
}

void warnOfGuess(const Checkpoint& checkpoint, std::string_view what, std::vector<std::string>& warnings)
{
    const Identity identity = identify(checkpoint);
    if (!identity.known && !identity.className.empty()) {
        warnings.push_back(fmt::format("{} were guessed from names. {}", what, identity.whyUnknown));
    }
}

void forgetRemoved(Checkpoint& after, const Checkpoint& before, const std::function<bool(std::string_view)>& isRemoved,
                   StepResult& result)
{
    forgetTiesOfRemoved(after, before, isRemoved, result.notes);
    after.declaredBytes.reset();
    forgetParameterCount(after);
    updateLayerCounts(after, before, result);
    noteLostModules(after, before, result.notes);
}

} // namespace shardwright
