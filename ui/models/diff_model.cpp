#include "ui/models/diff_model.h"

#include "shardwright/analysis/value_diff.h"
#include "shardwright/base/units.h"

#include <QColor>

namespace shardwright::ui {

DiffModel::DiffModel(QObject* parent)
    : KeyTreeModel({{tr("Left")},
                    {tr("Shape"), "888,888 × 88,888  ", true},
                    {tr("Dtype"), "F8_E4M3 "},
                    {tr("State"), "renamed   some only right"},
                    {tr("Right")},
                    {tr("Shape"), "888,888 × 88,888  ", true},
                    {tr("Dtype"), "F8_E4M3 "},
                    {tr("Differs by"), "NaN or Inf  ", true}},
                   parent)
{
}

void DiffModel::setTree(std::shared_ptr<const DiffTree> tree)
{
    beginResetModel();
    m_tree = std::move(tree);
    endResetModel();
}

std::vector<DiffState> DiffModel::ownStates(KeyTree::NodeId node) const
{
    std::vector<DiffState> states;
    for (const DiffState state : allDiffStates) {
        if (m_tree->states[node].has(state)) {
            states.push_back(state);
        }
    }
    if (!keys().isLeaf(node) && states.size() != 1) {
        return {};
    }
    return states;
}

Cell DiffModel::leftNameCell(KeyTree::NodeId node) const
{
    if (!m_tree->hasLeft(node)) {
        return {};
    }

    const std::string left = m_tree->leftLabel(node);
    const std::string_view right = keys().label(node);
    Cell cell = Cell::keyAgainst(left, right);
    if (left.empty() && !right.empty()) {
        cell = {.text = tr("(no such segment)"), .color = colors().muted};
    }

    const QString storedName = shown(m_tree->row(m_tree->firstLeft[node]).left->name);
    const bool isOneTensor = keys().isLeaf(node) && keys().members(node).size() == 1;
    if (isOneTensor) {
        cell.toolTip = storedName;
    } else {
        cell.toolTip = tr("As in %1").arg(storedName);
    }
    return withRepeat(cell, node);
}

Cell DiffModel::rightNameCell(KeyTree::NodeId node) const
{
    if (!m_tree->hasRight(node)) {
        return {};
    }

    const std::string_view right = keys().label(node);
    Cell cell;
    if (m_tree->hasLeft(node)) {
        cell = Cell::keyAgainst(right, m_tree->leftLabel(node));
    } else {
        // The count of repeats is shown once, and here there is no left name to carry it.
        cell = withRepeat(Cell::keyAgainst(right, right), node);
    }
    cell.toolTip = shown(keys().path(node));

    // The view indents only its first column.
    for (KeyTree::NodeId above = keys().parent(node); above != KeyTree::root; above = keys().parent(above)) {
        ++cell.indent;
    }
    return cell;
}

Cell DiffModel::stateCell(KeyTree::NodeId node) const
{
    Cell cell;
    for (const DiffState state : allDiffStates) {
        // A group shows what lies inside it, so that a closed one hides no difference.
        if (state == DiffState::Same || !m_tree->states[node].has(state)) {
            continue;
        }
        // A rename stands out only where the names differ, and not on all the rows below.
        if (state == DiffState::Renamed && m_tree->leftLabel(node) == keys().label(node)) {
            continue;
        }

        QString name = shown(diffStateName(state));
        if (state != DiffState::Renamed && ownStates(node).empty()) {
            name = tr("some %1").arg(name);
        }
        cell.chips.append({name, colorOf(state)});
    }

    if (cell.chips.isEmpty()) {
        QString text = m_tree->diff->hasValues ? tr("same") : tr("fits");
        if (m_tree->states[node].has(DiffState::Renamed)) {
            // The rename shows on another row, above this one or inside it.
            text = keys().isLeaf(node) ? tr("fits once renamed") : QString();
        }
        return {.text = text, .color = colors().muted};
    }
    cell.toolTip = cell.data(Qt::DisplayRole).toString();
    return cell;
}

Cell DiffModel::differenceCell(KeyTree::NodeId node) const
{
    if (m_tree->worstValues.empty() || !m_tree->worstValues[node]) {
        return {};
    }

    const ValuePair& worst = m_tree->diff->values[*m_tree->worstValues[node]];
    Cell cell = Cell::number("");
    if (!worst.difference.isNone()) {
        cell.text = shown(formatDifference(worst.difference));
    }
    cell.toolTip = tr("The relative L2 of %1, the most different here").arg(shown(worst.name));
    return cell;
}

Cell DiffModel::formCell(KeyTree::NodeId node, int column) const
{
    const DiffRow& row = m_tree->firstRow(node);
    const Tensor* tensor = column < State ? row.left : row.right;
    if (!tensor || !keys().isLeaf(node)) {
        return {};
    }

    Cell cell = Cell::number("");
    if (column == LeftDType || column == RightDType) {
        cell = Cell::dtype(tensor->dtype);
    } else if (tensor->shape) {
        cell.text = shown(formatShape(*tensor->shape));
    }
    cell.toolTip = cell.text;
    if (m_tree->states[node].has(DiffState::Shape)) {
        cell.color = colors().error;
    }
    return cell;
}

QColor DiffModel::backgroundOf(KeyTree::NodeId node) const
{
    constexpr double tintStrength = 0.08;
    for (const DiffState state : ownStates(node)) {
        if (state != DiffState::Same && state != DiffState::Renamed && state != DiffState::Values) {
            return wash(colorOf(state), tintStrength);
        }
    }
    return {};
}

Cell DiffModel::cell(const QModelIndex& index) const
{
    const KeyTree::NodeId node = nodeOf(index);
    Cell cell;
    switch (index.column()) {
    case LeftName:
        cell = leftNameCell(node);
        break;
    case RightName:
        cell = rightNameCell(node);
        break;
    case State:
        cell = stateCell(node);
        break;
    case Difference:
        cell = differenceCell(node);
        break;
    default:
        cell = formCell(node, index.column());
        break;
    }
    cell.background = backgroundOf(node);
    return cell;
}

} // namespace shardwright::ui
