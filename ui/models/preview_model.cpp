#include "ui/models/preview_model.h"

#include "ui/document/job.h"

#include <algorithm>

namespace shardwright::ui {
namespace {

/// A tensor's shape and dtype in one cell.
Cell formCell(const Tensor& tensor, bool isChanged)
{
    std::string text;
    if (tensor.shape) {
        text += formatShape(*tensor.shape);
    }
    text += "  ";
    if (tensor.dtype) {
        text += tensor.dtype->name();
    }

    Cell cell = Cell::number(text);
    cell.color = isChanged ? colors().accent : colors().muted;
    cell.toolTip = cell.text;
    return cell;
}

Cell formAfterCell(const KeyChange& change)
{
    if (!change.newName) {
        return {};
    }
    const Tensor& before = *change.tensor;
    const Tensor& after = change.result ? *change.result : before;
    const bool isChanged = after.shape != before.shape || after.dtype != before.dtype;
    return formCell(after, isChanged);
}

/// One side of a rename, with the part that differs from the other side marked.
Cell markedNameCell(std::string_view name, std::string_view other, bool collides)
{
    constexpr double tintStrength = 0.08;
    Cell cell = Cell::keyAgainst(name, other);
    cell.toolTip = cell.text;
    if (collides) {
        cell.color = colors().error;
        cell.background = wash(colors().error, tintStrength);
    }
    return cell;
}

Cell nameBeforeCell(const KeyChange& change)
{
    if (!change.newName) {
        return Cell::key(change.tensor->name);
    }
    return markedNameCell(change.tensor->name, *change.newName, change.collides);
}

Cell nameAfterCell(const KeyChange& change)
{
    if (!change.newName) {
        return Cell::chip(PreviewModel::tr("dropped"), colors().warning);
    }

    Cell cell = markedNameCell(*change.newName, change.tensor->name, change.collides);
    if (change.collides) {
        cell.chips.append({PreviewModel::tr("collides"), colors().error});
    } else if (change.isCopy) {
        cell.chips.append({PreviewModel::tr("new"), colors().series[2]});
    }
    return cell;
}

Cell changeCell(const KeyChange& change, int column)
{
    switch (column) {
    case PreviewModel::FormBefore:
        return formCell(*change.tensor, false);
    case PreviewModel::FormAfter:
        return formAfterCell(change);
    case PreviewModel::After:
        return nameAfterCell(change);
    default:
        return nameBeforeCell(change);
    }
}

} // namespace

PreviewModel::PreviewModel(QObject* parent)
    : RowModel({{tr("Before")},
                {{}, "888,888 × 88,888  F8_E4M3", true},
                {tr("After")},
                {{}, "888,888 × 88,888  F8_E4M3", true}},
               parent)
{
}

QString PreviewModel::longestFormIn(std::span<const KeyChange> changes)
{
    constexpr std::size_t mostSampled = 2000;
    QString longest;
    for (const KeyChange& change : changes.first(std::min(changes.size(), mostSampled))) {
        for (const Cell& cell : {changeCell(change, FormBefore), changeCell(change, FormAfter)}) {
            if (cell.text.size() > longest.size()) {
                longest = cell.text;
            }
        }
    }
    return longest;
}

void PreviewModel::setChanges(std::vector<KeyChange> changes)
{
    const auto shared = shareLarge(std::move(changes));
    setRows(shared->size(), [shared](std::size_t row, int column) { return changeCell((*shared)[row], column); });
}

} // namespace shardwright::ui
