#include "shardwright/ui/models/tensor_model.h"

#include "shardwright/base/units.h"

namespace shardwright::ui {

QString shardRange(const NodeTotals& totals)
{
    if (totals.lastShard < totals.firstShard) {
        return {};
    }
    const QString first = QString::number(totals.firstShard + 1);
    return totals.firstShard == totals.lastShard ? first : QString("%1–%2").arg(first).arg(totals.lastShard + 1);
}

TensorModel::TensorModel(QObject* parent)
    : KeyTreeModel({{tr("Name")},
                    {tr("Shape"), "1,280 × 1,280 × 3 × 3", true},
                    {tr("Dtype"), "F8_E4M3 "},
                    {tr("Params"), "888.8 M ", true},
                    {tr("Size"), "8,888.8 MB", true},
                    {tr("Shard"), "888–888"}},
                   parent)
{
}

void TensorModel::setTree(std::shared_ptr<const TensorTree> tree)
{
    beginResetModel();
    m_tree = std::move(tree);
    endResetModel();
}

Cell TensorModel::nameCell(KeyTree::NodeId node) const
{
    Cell cell = withRepeat(Cell::key(keys().label(node)), node);
    cell.toolTip = shown(keys().path(node));
    // The highest node that was renamed as a whole carries the mark, so that it is not repeated on every row below.
    const auto isRenamed = [&](KeyTree::NodeId id) { return m_tree->totals[id].renamed == m_tree->totals[id].tensors; };
    if (const KeyTree::NodeId above = keys().parent(node);
        isRenamed(node) && (above == KeyTree::root || !isRenamed(above))) {
        cell.chips.append({tr("renamed"), colors().accent});
    }
    if (keys().isLeaf(node) && m_tree->checkpoint->tieOf(m_tree->firstTensor(node).name)) {
        cell.chips.append({tr("tied"), colors().series[3]});
    }
    return cell;
}

Cell TensorModel::cell(const QModelIndex& index) const
{
    const KeyTree::NodeId node = nodeOf(index);
    const NodeTotals& totals = m_tree->totals[node];
    const std::optional<Shape>& shape = m_tree->firstTensor(node).shape;
    Cell cell;
    switch (static_cast<SortKey>(index.column())) {
    case SortKey::Name:
        return nameCell(node);
    case SortKey::Shape:
        cell = Cell::number(keys().isLeaf(node) && shape ? formatShape(*shape) : "");
        cell.toolTip = cell.text;
        break;
    case SortKey::DType:
        return Cell::dtype(totals.dtype);
    case SortKey::Parameters:
        if (totals.parameters == 0U && totals.bytes != 0U) {
            cell = Cell::number("–");
            cell.toolTip = tr("Not counted: it is a scale, or tied to another tensor.");
        } else if (totals.parameters) {
            cell = Cell::number(formatCount(*totals.parameters));
            cell.toolTip = shown(countOf(*totals.parameters, "parameter"));
        }
        break;
    case SortKey::Bytes:
        if (totals.bytes) {
            cell = Cell::number(formatBytes(*totals.bytes));
            cell.toolTip = shown(countOf(*totals.bytes, "byte"));
            const std::uint64_t all = m_tree->totals[KeyTree::root].bytes.value_or(0);
            cell.share = all > 0 ? static_cast<double>(*totals.bytes) / static_cast<double>(all) : 0;
        }
        break;
    case SortKey::Shard:
        return {.text = shardRange(totals), .color = colors().muted};
    }
    return cell;
}

} // namespace shardwright::ui
