#include "shardwright/ui/models/preview_model.h"

namespace shardwright::ui {

PreviewModel::PreviewModel(QObject* parent) : CellModel({{tr("Before")}, {tr("After")}}, parent) {}

void PreviewModel::setChanges(std::vector<KeyChange> changes)
{
    beginResetModel();
    m_changes = std::move(changes);
    endResetModel();
}

QModelIndex PreviewModel::index(int row, int column, const QModelIndex& parent) const
{
    return hasIndex(row, column, parent) ? createIndex(row, column) : QModelIndex();
}

int PreviewModel::rowCount(const QModelIndex& parent) const
{
    return parent.isValid() ? 0 : static_cast<int>(m_changes.size());
}

Cell PreviewModel::cell(const QModelIndex& index) const
{
    const KeyChange& change = m_changes[static_cast<std::size_t>(index.row())];
    const std::string& before = change.tensor->name;
    if (!change.newName) {
        return index.column() == 0 ? Cell::key(before) : Cell{.chips = {{tr("dropped"), colors().warning}}};
    }
    Cell cell =
        index.column() == 0 ? Cell::keyAgainst(before, *change.newName) : Cell::keyAgainst(*change.newName, before);
    cell.toolTip = cell.text;
    if (change.collides) {
        cell.color = colors().error;
        cell.background = wash(colors().error, 0.08);
        cell.chips = index.column() == 1 ? QList<Chip>{{tr("collides"), colors().error}} : QList<Chip>();
    }
    return cell;
}

} // namespace shardwright::ui
