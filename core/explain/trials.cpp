#include "core/explain/trials.h"

#include "core/fit/judgement.h"
#include "shardwright/base/error.h"

namespace shardwright::logs {
namespace {

/// Null if the steps cannot be applied.
CheckpointPtr resultOf(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor)
{
    try {
        return applyRecipe(steps, std::make_shared<const Checkpoint>(checkpoint), monitor).checkpoint;
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return nullptr;
    }
}

} // namespace

bool canBeApplied(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor)
{
    return resultOf(steps, checkpoint, monitor) != nullptr;
}

bool fitsAfter(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor)
{
    const CheckpointPtr result = resultOf(steps, checkpoint, monitor);
    if (!result) {
        return false;
    }
    const std::optional<Fit> fit = shardwright::judge(*result).fit;
    return fit && fit->faultCount() == 0;
}

} // namespace shardwright::logs
