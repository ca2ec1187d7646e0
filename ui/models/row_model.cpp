#include "shardwright/ui/models/row_model.h"

namespace shardwright::ui {

void RowModel::setRows(std::size_t count, std::function<Cell(std::size_t, int)> cellAt)
{
    beginResetModel();
    m_count = static_cast<int>(count);
    m_cellAt = std::move(cellAt);
    endResetModel();
}

QModelIndex RowModel::index(int row, int column, const QModelIndex& parent) const
{
    return hasIndex(row, column, parent) ? createIndex(row, column) : QModelIndex();
}

} // namespace shardwright::ui
