#include "shardwright/checkpoint/checkpoint.h"

#include "shardwright/keys/key.h"

#include <tbb/parallel_sort.h>

#include <algorithm>

namespace shardwright {
namespace {

std::string_view nameOf(const TensorPtr& tensor)
{
    return tensor->name;
}

} // namespace

const Tensor* Checkpoint::find(std::string_view tensorName) const
{
    const auto found = std::ranges::lower_bound(tensors, tensorName, naturalLess, nameOf);
    return found != tensors.end() && (*found)->name == tensorName ? found->get() : nullptr;
}

std::span<const TensorPtr> Checkpoint::under(std::string_view prefix) const
{
    const auto first = std::ranges::lower_bound(tensors, prefix, naturalLess, nameOf);
    const auto last = std::partition_point(first, tensors.end(), [&](const TensorPtr& tensor) {
        const std::string& key = tensor->name;
        return key.starts_with(prefix) && (key.size() == prefix.size() || isSeparator(key[prefix.size()]));
    });
    return {first, last};
}

const Tie* Checkpoint::tieOf(std::string_view tensorName) const
{
    const auto found =
        std::ranges::find_if(ties, [&](const Tie& tie) { return std::ranges::count(tie, tensorName) > 0; });
    return found == ties.end() ? nullptr : &*found;
}

const Config* Checkpoint::config(std::string_view file) const
{
    const auto found = std::ranges::find(configs, file, &Config::file);
    return found == configs.end() ? nullptr : &*found;
}

std::string_view Checkpoint::fileOf(const Tensor& tensor) const
{
    return tensor.shard ? std::string_view(shards[*tensor.shard].file) : std::string_view();
}

void sortTensors(std::vector<TensorPtr>& tensors)
{
    // Sorting views saves a pointer chase in each comparison. Equal names keep their order.
    using Entry = std::pair<std::string_view, std::size_t>;
    std::vector<Entry> order;
    order.reserve(tensors.size());
    for (const TensorPtr& tensor : tensors) {
        order.emplace_back(tensor->name, order.size());
    }
    tbb::parallel_sort(order.begin(), order.end(), [](const Entry& a, const Entry& b) {
        return naturalLess(a.first, b.first) || (a.second < b.second && a.first == b.first);
    });
    std::vector<TensorPtr> sorted;
    sorted.reserve(tensors.size());
    for (const Entry& entry : order) {
        sorted.push_back(std::move(tensors[entry.second]));
    }
    tensors = std::move(sorted);
}

} // namespace shardwright
