#include "shardwright/ui/document/document.h"

#include "shardwright/open/open.h"
#include "shardwright/ui/theme/text.h"

#include <QUndoCommand>
#include <QUndoStack>

#include <algorithm>

namespace shardwright::ui {

/// Checkpoints are values, so undo and redo are the same swap.
class Document::Change final : public QUndoCommand {
public:
    Change(Document& document, State other, const QString& text)
        : QUndoCommand(text), m_document(document), m_other(std::move(other))
    {
    }

    void undo() override { redo(); }
    void redo() override
    {
        m_document.m_job.abandon(); // Its steps were meant for the state that goes now.
        std::swap(m_document.m_state, m_other);
        Q_EMIT m_document.changed();
    }

private:
    Document& m_document;
    State m_other;
};

Document::Document(CheckpointPtr opened) : m_opened(std::move(opened)), m_state{m_opened}
{
    connect(&m_job, &Job::failed, this, &Document::failed);
    connect(&m_reopening, &Job::failed, this, &Document::failed);
    connect(&m_undoStack, &QUndoStack::cleanChanged, this, &Document::modifiedChanged);
    connect(&m_undoStack, &QUndoStack::indexChanged, this, &Document::modifiedChanged);
}

Document::~Document()
{
    m_undoStack.disconnect(this); // It signals as it clears itself.
}

Recipe Document::recipe() const
{
    Recipe recipe;
    std::ranges::transform(m_state.steps, std::back_inserter(recipe), &AppliedStep::step);
    return recipe;
}

QString Document::name() const
{
    return shown(m_opened->name);
}

void Document::apply(Recipe steps)
{
    if (!steps.empty()) {
        const QString text = steps.size() == 1 ? shown(steps.front()->describe()) : tr("%1 steps").arg(steps.size());
        run(m_state, std::move(steps), text);
    }
}

void Document::removeStep(std::size_t index)
{
    Recipe others = recipe();
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(index));
    run({m_opened}, std::move(others), tr("Remove step %1").arg(index + 1));
}

void Document::reopen(const Path& path)
{
    m_reopening.start(
        [path](const Monitor& monitor) {
            CheckpointPtr checkpoint = openCheckpoint(path, monitor);
            requireReadable(*checkpoint);
            return checkpoint;
        },
        [this](const CheckpointPtr& checkpoint) {
            m_job.abandon();
            m_opened = checkpoint;
            m_state = {checkpoint};
            m_undoStack.clear();
            Q_EMIT changed();
            Q_EMIT modifiedChanged();
        });
}

void Document::run(State base, Recipe steps, const QString& text)
{
    m_job.start(
        [base = std::move(base), steps = std::move(steps)](const Monitor& monitor) {
            State state = base;
            auto step = steps.begin();
            for (StepResult& result : applyEach(steps, base.checkpoint, monitor)) {
                state.checkpoint = std::move(result.checkpoint);
                state.steps.push_back({*step++, result.changedTensors, std::move(result.notes)});
            }
            return state;
        },
        [this, text](State state) { m_undoStack.push(new Change(*this, std::move(state), text)); });
}

} // namespace shardwright::ui
