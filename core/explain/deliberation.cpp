#include "core/explain/deliberation.h"

#include "core/formats/container.h"

#include <algorithm>

namespace shardwright::logs {

Deliberation::Deliberation(Explanation byKeys, const Checkpoint* failed, const Monitor& jobMonitor)
    : answer(std::move(byKeys)), checkpoint(failed), monitor(jobMonitor)
{
    ofKeys.swap(answer.causes);
    if (checkpoint) {
        examination = examine(*checkpoint, monitor);
        suspects = suspectsAmong(examination.diagnoses, *checkpoint);
    }
    if (answer.log.showsError) {
        std::erase_if(suspects, [](const Suspect& suspect) { return suspect.raisesNoError; });
    }
}

bool Deliberation::has(std::string_view id) const
{
    return std::ranges::count(answer.causes, id, &Cause::id) > 0;
}

bool Deliberation::keysShow(std::string_view id) const
{
    return std::ranges::count(ofKeys, id, &Cause::id) > 0;
}

bool Deliberation::hasFault() const
{
    return std::ranges::any_of(suspects, &Suspect::isFault);
}

bool Deliberation::isForLlamaCpp() const
{
    return checkpoint && containerOf(*checkpoint).runtime == Runtime::LlamaCpp;
}

void Deliberation::addUnlessTold(Cause cause)
{
    if (!has(cause.id)) {
        answer.causes.push_back(std::move(cause));
    }
}

void Deliberation::forgetKeys()
{
    ofKeys.clear();
    answer.rules.clear();
    answer.renames.clear();
    answer.notes.clear();
    answer.isAboutOtherCheckpoint = false;
}

} // namespace shardwright::logs
