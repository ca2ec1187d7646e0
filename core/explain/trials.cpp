#include "core/explain/trials.h"

#include "shardwright/base/error.h"

namespace shardwright::logs {

bool canBeApplied(const Recipe& steps, const Checkpoint& checkpoint, const Monitor& monitor)
{
    try {
        applyRecipe(steps, std::make_shared<const Checkpoint>(checkpoint), monitor);
        return true;
    } catch (const Error& error) {
        rethrowUnlessDamage(error);
        return false;
    }
}

} // namespace shardwright::logs
