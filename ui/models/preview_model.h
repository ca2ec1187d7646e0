#pragma once

#include "shardwright/edit/step.h"
#include "ui/models/row_model.h"

namespace shardwright::ui {

/// Tensors before and after an edit.
class PreviewModel : public RowModel {
    Q_OBJECT

public:
    enum Column : std::uint8_t { Before, FormBefore, After, FormAfter };

    explicit PreviewModel(QObject* parent = nullptr);

    void setChanges(std::vector<KeyChange> changes);
    /// The longest text that the columns of shapes and dtypes would have, going by a sample.
    static QString longestFormIn(std::span<const KeyChange> changes);
};

} // namespace shardwright::ui
