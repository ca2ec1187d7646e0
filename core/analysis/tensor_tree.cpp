#include "shardwright/analysis/tensor_tree.h"

#include "shardwright/analysis/summary.h"

#include <algorithm>

namespace shardwright {
namespace {

bool wasRenamed(const Tensor& tensor)
{
    return tensor.original && tensor.original->name != tensor.name;
}

void addTotals(NodeTotals& sum, const NodeTotals& part)
{
    sum.dtype = sum.tensors == 0 || sum.dtype == part.dtype ? part.dtype : std::nullopt;
    sum.tensors += part.tensors;
    sum.renamed += part.renamed;
    sum.parameters = checkedAdd(sum.parameters, part.parameters);
    sum.bytes = checkedAdd(sum.bytes, part.bytes);
    sum.firstShard = std::min(sum.firstShard, part.firstShard);
    sum.lastShard = std::max(sum.lastShard, part.lastShard);
}

void sumTotals(TensorTree& tree)
{
    const std::vector<MaybeSize> parameters = parameterCounts(*tree.checkpoint);
    tree.totals.resize(tree.keys.size());
    for (std::uint32_t key = 0; key < tree.positions.size(); ++key) {
        const Tensor& tensor = tree.tensor(key);
        addTotals(tree.totals[tree.keys.leafOf(key)],
                  {1, wasRenamed(tensor) ? 1U : 0U, parameters[tree.positions[key]], tensor.bytes(), tensor.dtype,
                   tensor.shard.value_or(UINT32_MAX), tensor.shard.value_or(0)});
    }
    for (auto node = static_cast<KeyTree::NodeId>(tree.keys.size() - 1); node != KeyTree::root; --node) {
        addTotals(tree.totals[tree.keys.parent(node)], tree.totals[node]);
    }
}

bool sortsBefore(const TensorTree& tree, SortKey key, KeyTree::NodeId a, KeyTree::NodeId b)
{
    static const std::optional<Shape> none;
    const auto shapeOf = [&](KeyTree::NodeId node) -> const std::optional<Shape>& {
        return tree.keys.isLeaf(node) ? tree.firstTensor(node).shape : none;
    };
    const NodeTotals& x = tree.totals[a];
    const NodeTotals& y = tree.totals[b];
    switch (key) {
    case SortKey::Shape:
        return shapeOf(a) < shapeOf(b);
    case SortKey::DType:
        return (x.dtype ? x.dtype->name() : "") < (y.dtype ? y.dtype->name() : "");
    case SortKey::Parameters:
        return x.parameters < y.parameters;
    case SortKey::Bytes:
        return x.bytes < y.bytes;
    case SortKey::Shard:
        return x.firstShard < y.firstShard;
    case SortKey::Name:
        break;
    }
    return a < b; // Siblings are numbered in natural order.
}

} // namespace

std::vector<std::string> TensorTree::patternsFor(KeyTree::NodeId node) const
{
    if (keys.isLeaf(node) || positions.size() == checkpoint->tensors.size()) {
        return {keys.pattern(node)};
    }
    std::vector<std::string_view> names;
    for (const std::uint32_t key : keys.keysUnder(node)) {
        names.emplace_back(tensor(key).name);
    }
    return foldKeys(std::move(names));
}

std::uint64_t formSignature(const Tensor& tensor)
{
    std::uint64_t signature = tensor.dtype ? std::hash<std::string_view>()(tensor.dtype->name()) : 0;
    if (tensor.shape) {
        signature = mixSignature(signature, tensor.shape->size());
        for (const std::uint64_t extent : *tensor.shape) {
            signature = mixSignature(signature, extent);
        }
    }
    return signature;
}

TensorTree buildTensorTree(CheckpointPtr checkpoint, const TreeOptions& options, const Monitor& monitor)
{
    TensorTree tree{.checkpoint = std::move(checkpoint)};
    std::vector<std::string_view> names;
    std::vector<std::uint64_t> signatures;
    for (std::uint32_t position = 0; position < tree.checkpoint->tensors.size(); ++position) {
        monitor.throwIfCancelled();
        if (const Tensor& tensor = *tree.checkpoint->tensors[position]; options.filter.accepts(tensor)) {
            tree.positions.push_back(position);
            names.emplace_back(tensor.name);
            signatures.push_back(formSignature(tensor));
        }
    }
    tree.keys = KeyTree(names, signatures, options.layout);
    monitor.throwIfCancelled();
    sumTotals(tree);
    if (options.sortKey != SortKey::Name || options.descending) {
        tree.keys.sortSiblings([&](KeyTree::NodeId a, KeyTree::NodeId b) {
            return options.descending ? sortsBefore(tree, options.sortKey, b, a)
                                      : sortsBefore(tree, options.sortKey, a, b);
        });
    }
    return tree;
}

} // namespace shardwright
