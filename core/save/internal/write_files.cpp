#include "shardwright/save/internal/write_files.h"

#include "shardwright/base/parallel.h"

#include <algorithm>
#include <numeric>
#include <thread>

namespace shardwright {
namespace {

/// Appends to one file, joining ranges that are neighbours in their source into one copy.
class FileWriter {
public:
    FileWriter(OutputFile& file, std::function<void(std::uint64_t)> advance)
        : m_file(file), m_advance(std::move(advance))
    {
    }

    void append(std::span<const std::byte> bytes)
    {
        flush();
        m_file.write(m_offset, bytes);
        m_offset += bytes.size();
        m_advance(bytes.size());
    }

    void append(const ByteRange& range)
    {
        if (range.source == m_pending.source && range.offset == m_pending.offset + m_pending.size) {
            m_pending.size += range.size;
        } else {
            flush();
            m_pending = range;
        }
    }

    void flush()
    {
        constexpr std::uint64_t stepBytes = 16ULL << 20; // Small enough for smooth progress and a prompt Cancel.
        constexpr std::uint64_t diskBlock = 4096;
        while (m_pending.size > 0) {
            // A copy can share blocks only if it starts on a block's edge.
            const std::uint64_t step = m_offset % diskBlock != 0 ? diskBlock - m_offset % diskBlock : stepBytes;
            const std::uint64_t size = std::min(step, m_pending.size);
            m_file.copy(m_offset, {m_pending.source, m_pending.offset, size});
            m_offset += size;
            m_pending.offset += size;
            m_pending.size -= size;
            m_advance(size);
        }
    }

private:
    OutputFile& m_file;
    std::function<void(std::uint64_t)> m_advance;
    std::uint64_t m_offset = 0;
    ByteRange m_pending;
};

void writeContents(const PlannedFile& file, FileWriter& writer)
{
    writer.append(std::as_bytes(std::span(file.head)));
    if (file.source) {
        writer.append(ByteRange{file.source, 0, file.source->size()});
    }
    for (const TensorPtr& tensor : file.tensors) {
        if (const auto range = tensor->data->plainRange()) {
            writer.append(*range);
        } else {
            streamBytes(*tensor->data, [&](std::span<const std::byte> block) { writer.append(block); });
        }
    }
    writer.flush();
}

} // namespace

void writeFiles(const SavePlan& plan, const Path& folder, const Monitor& monitor)
{
    // The largest go first, so that no thread is left with a big file at the end.
    std::vector<std::size_t> order(plan.files.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return plan.files[i].bytes; });

    std::atomic<std::size_t> next = 0;
    std::atomic<std::uint64_t> written = 0;
    std::atomic<bool> failed = false;
    const auto advance = [&](std::uint64_t bytes) { monitor.report({"Writing", written += bytes, plan.bytes}); };
    constexpr std::size_t mostWriters = 8; // More only make the disk seek, and each holds a block in memory.
    parallelFor(std::min(order.size(), mostWriters), [&](std::size_t) {
        try {
            for (std::size_t turn = next++; turn < order.size() && !failed; turn = next++) {
                const PlannedFile& file = plan.files[order[turn]];
                OutputFile output(folder / file.name,
                                  (plan.isSingleFile ? plan.target : plan.target / file.name).string());
                FileWriter writer(output, advance);
                writeContents(file, writer);
                output.sync();
            }
        } catch (...) {
            failed = true;
            throw;
        }
    });
}

} // namespace shardwright
