#include "ui/models/tensor_model.h"

#include "core/checkpoint/rank_layout.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/key.h"

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::ui {

namespace {

/// The cell of a column that a scan of the values fills.
Cell scannedCell(const Statistics& values, const OddValues& odd, SortKey column)
{
    if (column == SortKey::NotFinite) {
        const std::uint64_t notFinite = values.nan + values.inf;
        if (notFinite == 0) {
            return {};
        }
        Cell cell = Cell::chip(shown(formatCount(notFinite)), colors().error);
        cell.toolTip = TensorModel::tr("Click to see the first of them.");
        cell.isNumber = true;
        return cell;
    }
    if (column == SortKey::Zeros) {
        if (values.zeros == 0) {
            return Cell::number("");
        }
        const double percent = 100 * static_cast<double>(values.zeros) / static_cast<double>(values.count());
        return Cell::number(fmt::format("{:.1f}%", percent));
    }
    if (column == SortKey::Peak && odd.outlier) {
        Cell cell = Cell::chip(shown(formatValue(values.peak())) + " !", colors().warning);
        cell.toolTip = TensorModel::tr("There is an outlier here. Click to see it.");
        cell.isNumber = true;
        return cell;
    }
    if (column == SortKey::Peak) {
        return Cell::number(formatValue(values.peak()));
    }
    return Cell::number(formatValue(values.deviation()));
}

bool isWhollyEdited(const NodeTotals& totals)
{
    return totals.edited == totals.tensors;
}

} // namespace

QString shardRange(const Checkpoint& checkpoint, const NodeTotals& totals)
{
    if (totals.lastShard < totals.firstShard) {
        return {};
    }
    if (totals.firstShard == totals.lastShard) {
        return QString::number(shownNumberOf(checkpoint, totals.firstShard));
    }
    return QString("%1–%2")
        .arg(shownNumberOf(checkpoint, totals.firstShard))
        .arg(shownNumberOf(checkpoint, totals.lastShard));
}

TensorModel::TensorModel(QObject* parent)
    : KeyTreeModel({{tr("Name")},
                    {tr("Shape of each"), "1,280 × 1,280 × 3 × 3", true},
                    {tr("Dtype"), "fp8-channel "},
                    {tr("Params"), "888.8 M ", true},
                    {tr("Size"), "8,888.8 MB", true},
                    {tr("Shard"), "888–888"},
                    {tr("Std"), "0.0008888", true},
                    {tr("Largest"), "0.0088888", true},
                    {tr("Zeros"), "0.888%", true},
                    {tr("NaN, Inf"), "NaN, Inf ", true}},
                   parent)
{
}

void TensorModel::setTree(std::shared_ptr<const TensorTree> tree, bool hasInferredShapes)
{
    beginResetModel();
    m_hasInferredShapes = hasInferredShapes;
    m_tree = std::move(tree);
    endResetModel();
}

Cell TensorModel::nameCell(KeyTree::NodeId node) const
{
    Cell cell = withRepeat(Cell::key(keys().label(node)), node);
    cell.toolTip = shown(keys().path(node));

    // The row's totals are of all its copies, also where the fold lies above it.
    const std::size_t copies = keys().members(node).size();
    if (copies > 1 && (keys().isLeaf(node) || weightAt(node))) {
        cell.chips = {{shown("×" + groupDigits(copies)), colors().muted}};
        cell.toolTip += '\n' + tr("It stands for %1 of this shape. Params and Size are those of all of them.")
                                   .arg(shown(groupDigits(copies)));
    }

    // Only the highest node that is wholly changed says so, and not every row below it.
    const KeyTree::NodeId above = keys().parent(node);
    const bool isChangedAbove = above != KeyTree::root && isWhollyEdited(m_tree->totals[above]);
    if (isWhollyEdited(m_tree->totals[node]) && !isChangedAbove) {
        cell.chips.append({tr("changed"), colors().accent});
    } else if (m_tree->isRenamedAt(node)) {
        cell.chips.append({tr("renamed"), colors().accent});
        cell.toolTip += '\n' + tr("Was as in %1").arg(shown(m_tree->firstTensor(node).original->name));
    }

    if (!keys().isLeaf(node)) {
        return cell;
    }
    const Tensor& tensor = m_tree->firstTensor(node);
    if (const auto implied = m_tree->namesImpliedBy(tensor); !implied.empty()) {
        const std::string_view module = lastSegment(parentKey(implied.back()));
        cell.chips.append({implied.size() == 1 ? tr("tied: %1").arg(shown(module)) : tr("tied"), colors().series[3]});
        cell.toolTip +=
            '\n' + tr("The loader also uses it for %1, which no file stores.").arg(shown(listSome(implied)));
    } else if (m_tree->checkpoint->tieOf(tensor.name)) {
        cell.chips.append({tr("tied"), colors().series[3]});
    }
    return cell;
}

const QuantizedWeight* TensorModel::weightAt(KeyTree::NodeId node) const
{
    const std::optional<std::uint32_t> weight = m_tree->totals[node].weight;
    if (!weight || keys().isLeaf(node)) {
        return nullptr;
    }
    return &m_tree->weights[*weight];
}

Cell TensorModel::shapeCell(KeyTree::NodeId node) const
{
    std::optional<Shape> shape;
    if (const QuantizedWeight* weight = weightAt(node)) {
        shape = weight->shape;
    } else if (keys().isLeaf(node)) {
        shape = m_tree->firstTensor(node).shape;
    }
    if (!shape) {
        return Cell::number("");
    }

    Cell cell = Cell::number(formatShape(*shape));
    cell.toolTip = cell.text;
    if (m_hasInferredShapes && !m_tree->firstTensor(node).data) {
        cell.text.prepend("≈ ");
        cell.color = colors().muted;
        cell.toolTip += '\n' + tr("The config calls for this shape. No file here gives it.");
    }
    return cell;
}

Cell TensorModel::dtypeCell(KeyTree::NodeId node) const
{
    if (const QuantizedWeight* weight = weightAt(node)) {
        return Cell::chip(shown(weight->scheme), colors().series[3]);
    }
    return Cell::dtype(m_tree->totals[node].dtype);
}

Cell TensorModel::parametersCell(KeyTree::NodeId node) const
{
    const NodeTotals& totals = m_tree->totals[node];
    Cell cell;
    if (totals.parameters == 0U && m_tree->firstTensor(node).elements() != 0U) {
        cell = Cell::number("–");
        cell.toolTip = tr("Not counted: it is a scale, or tied to another tensor.");
    } else if (totals.parameters) {
        cell = Cell::number(formatCount(*totals.parameters));
        cell.toolTip = shown(countOf(*totals.parameters, "parameter"));
    }
    return cell;
}

QColor TensorModel::moduleColorOf(KeyTree::NodeId node) const
{
    if (!m_layout || m_layout->checkpoint != m_tree->checkpoint) {
        return colors().faint;
    }
    const KeyTree::KeyRange range = keys().members(node).front();
    const auto positions = std::span(m_tree->positions).subspan(range.begin, range.end - range.begin);
    const std::uint32_t module = m_layout->moduleOfTensor[positions.front()];
    const auto isOfModule = [&](std::uint32_t position) { return m_layout->moduleOfTensor[position] == module; };
    if (module >= m_layout->modules.size() || !std::ranges::all_of(positions, isOfModule)) {
        return colors().faint;
    }
    return colors().series[module];
}

Cell TensorModel::bytesCell(KeyTree::NodeId node) const
{
    const MaybeSize bytes = m_tree->totals[node].bytes;
    if (!bytes) {
        return {};
    }

    if (*bytes == 0 && m_tree->checkpoint->tieOf(m_tree->firstTensor(node).name)) {
        Cell tied = Cell::number("–");
        tied.toolTip = tr("Not counted: it shares the bytes of another tensor.");
        return tied;
    }
    Cell cell = Cell::number(formatBytes(*bytes));
    cell.toolTip = shown(countOf(*bytes, "byte"));
    const std::uint64_t allBytes = m_tree->totals[KeyTree::root].bytes.value_or(0);
    if (allBytes > 0) {
        cell.share = static_cast<double>(*bytes) / static_cast<double>(allBytes);
        cell.barColor = moduleColorOf(node);
    }
    return cell;
}

Cell TensorModel::cell(const QModelIndex& index) const
{
    const KeyTree::NodeId node = nodeOf(index);
    const auto column = static_cast<SortKey>(index.column());
    switch (column) {
    case SortKey::Name:
        return nameCell(node);
    case SortKey::Shape:
        return shapeCell(node);
    case SortKey::DType:
        return dtypeCell(node);
    case SortKey::Parameters:
        return parametersCell(node);
    case SortKey::Bytes:
        return bytesCell(node);
    case SortKey::Shard:
        return {.text = shardRange(*m_tree->checkpoint, m_tree->totals[node]), .color = colors().muted};
    default:
        if (const std::optional<Statistics> values = m_tree->statisticsAt(node)) {
            return scannedCell(*values, m_tree->oddValuesAt(node), column);
        }
        return {};
    }
}

} // namespace shardwright::ui
