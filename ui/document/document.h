#pragma once

#include "shardwright/edit/recipe.h"
#include "shardwright/ui/document/job.h"

#include <QUndoStack>

namespace shardwright::ui {

struct AppliedStep {
    StepPtr step;
    std::size_t changedTensors = 0;
    std::vector<std::string> notes;
};

/// An open checkpoint and the steps pending on it. Several tabs can show one document.
class Document : public QObject {
    Q_OBJECT

public:
    explicit Document(CheckpointPtr opened);
    ~Document() override;

    const CheckpointPtr& opened() const { return m_opened; }
    /// The result of the pending steps.
    const CheckpointPtr& current() const { return m_state.checkpoint; }
    const std::vector<AppliedStep>& steps() const { return m_state.steps; }
    Recipe recipe() const;
    QString name() const;

    /// Whether there are steps that have not been saved.
    bool isModified() const { return !m_state.steps.empty() && !m_undoStack.isClean(); }
    QUndoStack& undoStack() { return m_undoStack; }

    /// Runs the steps in the background, and adds them as one thing to undo. Emits `changed` or `failed`.
    void apply(Recipe steps);
    /// Takes one step out of the list, and runs the others again.
    void removeStep(std::size_t index);

    /// Opens what is at `path` now in place of the checkpoint, and forgets all steps. Emits `changed` or `failed`.
    void reopen(const Path& path);

Q_SIGNALS:
    void changed();
    void modifiedChanged();
    void failed(const shardwright::Problem& problem);

private:
    struct State {
        CheckpointPtr checkpoint;
        std::vector<AppliedStep> steps;
    };
    class Change;

    void run(State base, Recipe steps, const QString& text);

    CheckpointPtr m_opened;
    State m_state;
    QUndoStack m_undoStack;
    Job m_job;
    Job m_reopening;
};

using DocumentPtr = std::shared_ptr<Document>;

} // namespace shardwright::ui
