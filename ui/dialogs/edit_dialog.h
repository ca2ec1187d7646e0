#pragma once

#include "ui/document/document.h"
#include "ui/models/preview_model.h"
#include "ui/widgets/common/data_view.h"

#include <QDialog>
#include <QFormLayout>
#include <QLabel>
#include <QPushButton>

namespace shardwright::ui {

/// Previews steps on a document, and applies them if the user agrees. Subclasses add the questions that make the steps.
class EditDialog : public QDialog {
    Q_OBJECT

public:
    /// Deletes itself when it is closed.
    EditDialog(DocumentPtr document, const QString& title, QWidget* parent);

    /// Previews what `makeSteps` returns, or shows what it throws. No steps means that there is nothing to show yet.
    void preview(const std::function<Recipe()>& makeSteps);
    /// For steps that no question changes. If they leave every tensor as it is, the dialog has no table.
    void previewFixed(const Recipe& steps);
    /// The steps will take the place of this pending one, and are previewed on what it started from.
    void setReplaced(StepPtr step);
    /// Adds a paragraph above the preview.
    void addRemark(const QString& text);

    void accept() override;

Q_SIGNALS:
    /// The user takes the pattern that a hint names. Its button is shown only in a dialog that connects to this.
    void hintTaken(const QString& typed, const QString& meant);

protected:
    QFormLayout& form() { return *m_form; }
    /// For steps that change no tensor.
    void hideTensors();
    /// As `patternsOfFilter`. A step that is being edited has patterns, for tensors that may since have gone.
    std::optional<std::vector<std::string>> patternsOfTypedFilter(std::string_view text) const;
    /// Why there are no steps yet, which is shown beside the disabled Apply.
    virtual QString whatIsMissing() const { return {}; }

private:
    struct Preview {
        std::vector<KeyChange> changes;
        std::size_t collisions = 0;
        QString summary;
        std::vector<std::string> notes;
        std::vector<std::string> warnings;
        /// Whether any shape or dtype changes, so that their columns are worth showing.
        bool changesForms = false;

        bool hasEffect() const { return !changes.empty() || !notes.empty() || !warnings.empty(); }
    };

    static Preview makePreview(const Recipe& steps, const CheckpointPtr& checkpoint, const Monitor& monitor);
    /// Throws also if a later step of the recipe would then fail.
    static Preview previewReplacing(const Recipe& steps, const Recipe& recipe, const StepPtr& replaced,
                                    const CheckpointPtr& opened, const Monitor& monitor);
    /// Waits for the document's earlier edits, since the preview is of their result.
    void startPreview();
    void showPreview(Preview result);
    void showFault(const Problem& problem);

    DocumentPtr m_document;
    Recipe m_steps;
    StepPtr m_replaced;
    QFormLayout* m_form;
    PreviewModel* m_model;
    DataView* m_view = nullptr;
    QLabel* m_notes;
    QLabel* m_warnings;
    QLabel* m_status;
    QPushButton* m_useHint;
    QPushButton* m_apply;
    Problem m_fault;
    Job m_job;
    bool m_hasFixedSteps = false;
    /// Enter was pressed before the preview arrived.
    bool m_acceptsWhenReady = false;
};

} // namespace shardwright::ui
