#include "shardwright/base/parallel.h"

#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>

namespace shardwright {

void parallelFor(std::size_t count, const std::function<void(std::size_t)>& work)
{
    if (count == 1) {
        work(0);
    } else if (count > 1) {
        // A thread that waits here may hold a lock, so it must not take up an outer loop's work meanwhile.
        tbb::this_task_arena::isolate([&] { tbb::parallel_for(std::size_t{0}, count, work); });
    }
}

void withAtMostThreads(int threads, const std::function<void()>& work)
{
    tbb::task_arena(std::min(threads, tbb::this_task_arena::max_concurrency())).execute(work);
}

} // namespace shardwright
