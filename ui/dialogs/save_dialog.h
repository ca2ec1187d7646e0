#pragma once

#include "shardwright/analysis/health.h"
#include "ui/dialogs/save_questions.h"
#include "ui/document/document.h"
#include "ui/document/prepared_save.h"
#include "ui/widgets/common/parts.h"

#include <QDialog>
#include <QElapsedTimer>
#include <QLabel>
#include <QProgressBar>
#include <QPushButton>
#include <QTreeWidget>

namespace shardwright::ui {

/// Shows what a save would write, and then writes it, with progress and Cancel.
class SaveDialog : public QDialog {
    Q_OBJECT

public:
    /// Deletes itself when it is closed.
    /// An empty `format` is the checkpoint's usual one.
    /// `offered` is the fix that the page in front suggests, if it has one.
    SaveDialog(DocumentPtr document, const std::string& format, Recipe offered, QWidget* parent);

    /// While saving, this cancels, and the dialog stays until the save has cleaned up.
    void reject() override;

Q_SIGNALS:
    /// After a save in place, the document is opened again.
    void saved(const QString& path, bool isInPlace, const QStringList& warnings);
    /// The save failed, and could not be undone.
    void interrupted(const shardwright::Problem& problem);

private:
    void setUpFileList();
    /// Looks again at what the document's steps are, and at the faults that they leave.
    void review();
    void showReview();
    void followFormat();
    void fixAndSave();
    void saveIfAsked();
    /// Whether the name of an inner dictionary would start every key in the chosen format.
    bool flattensModel() const;
    void showButtons();
    void suggestPlace();
    void replan();
    void showPlan(PreparedSave prepared);
    void showFault(const Problem& problem);
    void offerSlurm();
    void startSaving();
    void showSaving(const Progress& progress);
    void finishSaving(const SaveReport& plan, const CheckpointPtr& written, const std::vector<std::string>& warnings);

    DocumentPtr m_document;
    SaveQuestions* m_questions;
    QTreeWidget* m_files;
    QLabel* m_notes;
    QLabel* m_warnings = makeWarnings();
    QProgressBar* m_progress;
    QLabel* m_status;
    QPushButton* m_save;
    QPushButton* m_fixAndSave;
    QPushButton* m_slurm;
    QLabel* m_steps = makeParagraph();
    QLabel* m_faults = makeParagraph({}, "warning");
    Recipe m_offered;
    std::vector<Diagnosis> m_diagnoses;
    /// What Fix and save would apply: the page's offer, or else that of the worst finding that has a fix.
    Recipe m_fix;
    /// Fix and save was pressed, and the save starts once the fix is in the plan.
    bool m_savesWhenReady = false;
    Job m_checking;
    std::shared_ptr<const PreparedSave> m_plan;
    QElapsedTimer m_clock;
    Job m_suggesting;
    Job m_planning;
    Job m_saving;
};

} // namespace shardwright::ui
