#include "shardwright/base/monitor.h"

#include "shardwright/base/error.h"

#include <utility>

namespace shardwright {

namespace {

thread_local const Monitor* currentMonitor = nullptr;

} // namespace

Monitor::Scope::Scope(const Monitor& monitor) : m_outer(std::exchange(currentMonitor, &monitor)) {}

Monitor::Scope::~Scope()
{
    currentMonitor = m_outer;
}

const Monitor& Monitor::current()
{
    static const Monitor none;
    return currentMonitor ? *currentMonitor : none;
}

void Monitor::throwIfCancelled() const
{
    if (isCancelled()) {
        throw Error({.code = ErrorCode::Cancelled, .cause = "Cancelled. Nothing was changed."});
    }
}

void Monitor::report(const Progress& progress) const
{
    if (m_listener) {
        m_listener(progress);
    }
    throwIfCancelled();
}

} // namespace shardwright
