#pragma once

#include "shardwright/edit/step.h"
#include "shardwright/ui/models/cell.h"

namespace shardwright::ui {

/// Names before and after an edit.
class PreviewModel : public CellModel {
    Q_OBJECT

public:
    explicit PreviewModel(QObject* parent = nullptr);

    void setChanges(std::vector<KeyChange> changes);

    QModelIndex index(int row, int column, const QModelIndex& parent) const override;
    QModelIndex parent(const QModelIndex& /*child*/) const override { return {}; }
    int rowCount(const QModelIndex& parent) const override;

private:
    Cell cell(const QModelIndex& index) const override;

    std::vector<KeyChange> m_changes;
};

} // namespace shardwright::ui
