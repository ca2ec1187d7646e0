#include "shardwright/checkpoint/computation.h"

#include "shardwright/checkpoint/tiling.h"

#include <cstring>

namespace shardwright {
namespace {

class ComputedOutput final : public TensorData {
public:
    ComputedOutput(std::shared_ptr<const Computation> computation, std::size_t output)
        : TensorData(computation->outputs[output].dtype, computation->outputs[output].shape),
          m_computation(std::move(computation)), m_output(output)
    {
    }

    void read(const Tile& tile, std::span<std::byte> out) const override
    {
        if (m_computation->prepare) {
            m_computation->prepare();
        }
        for (std::size_t job = 0; job < m_computation->jobs; ++job) {
            const std::optional<Tile> made = m_computation->tilesOf(job)[m_output];
            const std::optional<Tile> shared = made ? overlapOf(tile, *made) : std::nullopt;
            if (!made || !shared) {
                continue;
            }
            const Computation::Buffers buffers = m_computation->run(job);
            std::vector<std::byte> part(byteCount(dtype(), shared->extent).value_or(0));
            forEachRun(dtype(), *shared, *made, [&](auto to, auto from, auto bytes) {
                std::memcpy(&part[to], &buffers[m_output][from], bytes);
            });
            forEachRun(dtype(), *shared, tile,
                       [&](auto from, auto to, auto bytes) { std::memcpy(&out[to], &part[from], bytes); });
        }
    }

    std::pair<const Computation*, std::size_t> computedBy() const override { return {m_computation.get(), m_output}; }

private:
    std::shared_ptr<const Computation> m_computation;
    std::size_t m_output;
};

} // namespace

Computation::Buffers Computation::run(std::size_t job) const
{
    Buffers buffers;
    for (const std::optional<Tile>& tile : tilesOf(job)) {
        buffers.emplace_back(tile ? byteCount(outputs[buffers.size()].dtype, tile->extent).value_or(0) : 0);
    }
    fill(job, buffers);
    return buffers;
}

std::vector<DataPtr> outputsOf(Computation computation)
{
    const auto shared = std::make_shared<const Computation>(std::move(computation));
    std::vector<DataPtr> tensors;
    while (tensors.size() < shared->outputs.size()) {
        tensors.push_back(std::make_shared<ComputedOutput>(shared, tensors.size()));
    }
    return tensors;
}

} // namespace shardwright
