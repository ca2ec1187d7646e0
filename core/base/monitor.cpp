#include "shardwright/base/monitor.h"

#include "shardwright/base/error.h"

namespace shardwright {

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
