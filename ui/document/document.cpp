#include "shardwright/ui/document/document.h"

#include "shardwright/open/open.h"
#include "shardwright/ui/theme/text.h"

#include <QUndoCommand>

#include <algorithm>
#include <numeric>
#include <utility>

namespace shardwright::ui {
namespace {

Recipe recipeOf(std::span<const AppliedStep> steps)
{
    Recipe recipe;
    std::ranges::transform(steps, std::back_inserter(recipe), &AppliedStep::step);
    return recipe;
}

} // namespace

class Document::Change final : public QUndoCommand {
public:
    Change(Document& document, Version after, const QString& text)
        : QUndoCommand(text), m_document(document), m_before(document.m_version), m_after(std::move(after))
    {
    }

    void undo() override { m_document.goTo(m_before); }
    void redo() override { m_document.goTo(m_after); }

private:
    Document& m_document;
    Version m_before;
    Version m_after;
};

Document::Document(CheckpointPtr opened) : m_opened(std::move(opened)), m_state{m_opened}, m_version{m_opened}
{
    connect(&m_job, &Job::failed, this, [this](const Problem& problem) {
        m_version = {m_state.checkpoint, m_state.steps};
        Q_EMIT failed(problem);
    });
    connect(&m_reopening, &Job::failed, this, [this](const Problem& problem) {
        Q_EMIT failed(problem);
        Q_EMIT staleChanged(); // So that reloading is offered again.
    });
    connect(&m_undoStack, &QUndoStack::cleanChanged, this, &Document::modifiedChanged);
    connect(&m_undoStack, &QUndoStack::indexChanged, this, &Document::modifiedChanged);
    // Asking works on network disks too, which send no notifications.
    connect(&m_watchTimer, &QTimer::timeout, this, &Document::watchFiles);
    m_watchTimer.start(std::chrono::seconds(2));
}

Document::~Document()
{
    m_undoStack.disconnect(this); // It signals as it clears itself.
}

Recipe Document::recipe() const
{
    return recipeOf(m_state.steps);
}

QString Document::name() const
{
    return shown(m_opened->name);
}

void Document::apply(const Recipe& steps)
{
    if (!steps.empty()) {
        const QString text = steps.size() == 1 ? shown(steps.front()->describe()) : tr("%1 steps").arg(steps.size());
        run(m_version, steps, [this, text](const State& state) { push(state, text); });
    }
}

void Document::removeStep(std::size_t index)
{
    Recipe others = recipe();
    others.erase(others.begin() + static_cast<std::ptrdiff_t>(index));
    run({m_opened}, others, [this, index](const State& state) { push(state, tr("Remove step %1").arg(index + 1)); });
}

void Document::reopen(const Path& path)
{
    openAgain(path, {});
}

void Document::reload()
{
    openAgain(m_opened->origin, recipeOf(m_version.steps));
}

Document::State Document::withSteps(State state, const Recipe& steps, const Monitor& monitor)
{
    auto step = steps.begin();
    applyEach(steps, state.checkpoint, monitor, [&](StepResult result) {
        state.checkpoint = freedInBackground(std::move(result.checkpoint));
        state.steps.push_back({*step++, result.changedTensors, std::move(result.notes)});
    });
    return state;
}

void Document::run(const Version& base, const Recipe& steps, std::function<void(State)> done)
{
    m_job.start(
        [opened = m_opened, kept = State{base.checkpoint.lock(), base.steps}, steps](const Monitor& monitor) {
            return withSteps(kept.checkpoint ? kept : withSteps({opened}, recipeOf(kept.steps), monitor), steps,
                             monitor);
        },
        std::move(done));
}

void Document::push(const State& state, const QString& text)
{
    m_undoStack.push(new Change(*this, {state.checkpoint, state.steps}, text));
}

void Document::goTo(const Version& version)
{
    m_job.abandon(); // Its steps were meant for the state that goes now.
    m_version = version;
    if (CheckpointPtr kept = version.checkpoint.lock()) {
        show({std::move(kept), version.steps});
        return;
    }
    run(version, {}, [this](State state) {
        m_version.checkpoint = state.checkpoint;
        show(std::move(state));
        Q_EMIT modifiedChanged();
    });
}

void Document::show(State state)
{
    constexpr std::size_t mostKeptTensors = 200'000;
    m_recent.push_back(std::exchange(m_state, std::move(state)).checkpoint);
    const auto size = [](const CheckpointPtr& checkpoint) { return checkpoint->tensors.size(); };
    while (std::transform_reduce(m_recent.begin(), m_recent.end(), std::size_t{0}, std::plus(), size) >
           mostKeptTensors) {
        m_recent.pop_front();
    }
    Q_EMIT changed();
}

void Document::openAgain(const Path& path, Recipe steps)
{
    m_watching.abandon();
    m_reopening.start(
        [path, steps = std::move(steps)](const Monitor& monitor) {
            const CheckpointPtr opened = freedInBackground(openCheckpoint(path, monitor));
            requireReadable(*opened);
            return std::pair(opened, withSteps({opened}, steps, monitor));
        },
        [this](const std::pair<CheckpointPtr, State>& result) {
            m_job.abandon();
            m_opened = result.first;
            m_state = {m_opened};
            m_version = {m_opened};
            m_recent.clear();
            m_isStale = false;
            m_undoStack.clear();
            if (result.second.steps.empty()) {
                Q_EMIT changed();
            } else {
                push(result.second, tr("The changes from before the reload"));
            }
            Q_EMIT modifiedChanged();
            Q_EMIT staleChanged();
        });
}

void Document::watchFiles()
{
    if (m_isStale || m_watching.isRunning() || m_reopening.isRunning()) {
        return;
    }
    m_watching.start([opened = m_opened](const Monitor&) { return hasChangedOnDisk(*opened); },
                     [this](bool hasChanged) {
                         if (hasChanged) {
                             m_isStale = true;
                             Q_EMIT staleChanged();
                         }
                     });
}

} // namespace shardwright::ui
