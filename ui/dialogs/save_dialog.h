#pragma once

#include "shardwright/save/save.h"
#include "shardwright/ui/document/document.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QElapsedTimer>
#include <QLabel>
#include <QLineEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QTreeWidget>

namespace shardwright::ui {

/// Shows what a save would write, and then writes it, with progress and Cancel.
class SaveDialog : public QDialog {
    Q_OBJECT

public:
    /// Deletes itself when it is closed.
    SaveDialog(DocumentPtr document, QWidget* parent);

    /// While saving, this cancels, and the dialog stays until the save has cleaned up.
    void reject() override;

Q_SIGNALS:
    void saved(const QString& path);

private:
    QWidget* makeQuestions();
    SaveOptions options() const;
    void replan();
    void showPlan(SavePlan plan);
    void showFault(const Problem& problem);
    void startSaving();
    void showSaving(const Progress& progress);

    DocumentPtr m_document;
    QLineEdit* m_target;
    QComboBox* m_shardSize;
    QCheckBox* m_replace;
    QWidget* m_questions;
    QTreeWidget* m_files;
    QLabel* m_notes;
    QProgressBar* m_progress;
    QLabel* m_status;
    QPushButton* m_save;
    std::shared_ptr<const SavePlan> m_plan;
    QElapsedTimer m_clock;
    Job m_planning;
    Job m_saving;
};

} // namespace shardwright::ui
