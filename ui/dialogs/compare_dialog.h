#pragma once

#include <QComboBox>
#include <QDialog>
#include <QVBoxLayout>

namespace shardwright::ui {

/// Asks for the two sides of a comparison.
class CompareDialog : public QDialog {
    Q_OBJECT

public:
    /// `known` are paths to offer: the open checkpoints, then the recent ones. Deletes itself when it is closed.
    CompareDialog(const QString& left, const QStringList& known, QWidget* parent);

    QStringList paths() const;

private:
    QComboBox* addSide(QVBoxLayout& column, const QString& caption, const char* name, const QStringList& known);

    QComboBox* m_left;
    QComboBox* m_right;
};

} // namespace shardwright::ui
