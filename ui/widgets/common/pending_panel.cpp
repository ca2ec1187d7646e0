#include "ui/widgets/common/pending_panel.h"

#include "shardwright/base/units.h"
#include "ui/theme/text.h"
#include "ui/theme/theme.h"
#include "ui/widgets/common/fitting_area.h"
#include "ui/widgets/common/parts.h"

#include <QAction>
#include <QHBoxLayout>
#include <QLabel>
#include <QMenu>
#include <QPushButton>
#include <QScrollArea>
#include <QScrollBar>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {

PendingPanel::PendingPanel(Qt::Orientation orientation)
    : m_state(makeParagraph({}, "muted")), m_undo(makeButton(tr("Undo"), "undo", this, &PendingPanel::undo)),
      m_redo(makeButton(tr("Redo"), "redo", this, &PendingPanel::redo)),
      m_recipe(makeButton(tr("Recipe ▾"), "recipe", this, [] {}))
{
    setObjectName("pending");
    addRecipeMenu();

    auto* list = new QWidget;
    QVBoxLayout* inside = makeColumn(list, {}, 2);
    inside->addLayout(m_steps);
    inside->addWidget(m_state);
    inside->addStretch();
    if (orientation == Qt::Horizontal) {
        QHBoxLayout* row = makeRow({new FittingArea(list, fontMetrics().height() * 6), m_undo, m_redo, m_recipe});
        row->setStretch(0, 1);
        setLayout(row);
        return;
    }
    QVBoxLayout* column = makeColumn(this, {0, 6, 0, 0}, 6);
    QScrollArea* area = makeScrollArea(list);
    // The list grows by a step, which should then be in sight.
    QScrollBar* bar = area->verticalScrollBar();
    connect(bar, &QScrollBar::rangeChanged, this, [this, bar] {
        if (const QLayoutItem* last = m_steps->itemAt(m_steps->count() - 1)) {
            bar->setValue(last->geometry().top());
        }
    });
    column->addWidget(area, 1);
    column->addLayout(makeRow({m_undo, m_redo, m_recipe, nullptr}));
}

void PendingPanel::addRecipeMenu()
{
    auto* menu = new QMenu(this);
    const auto add = [&](const QString& text, Command command) {
        return menu->addAction(text, this, [this, command] { Q_EMIT requested(command); });
    };
    m_needSteps.append(add(tr("Save recipe…"), Command::SaveRecipe));
    m_needSteps.append(add(tr("Copy as command"), Command::CopyCommand));
    m_needSteps.append(add(tr("Copy the renames as Python"), Command::CopyPython));
    add(tr("Load recipe…"), Command::LoadRecipe);
    m_recipe->setMenu(menu);
}

void PendingPanel::setDocument(DocumentPtr document)
{
    if (m_document) {
        m_document->disconnect(this);
    }
    m_document = std::move(document);
    if (!m_document) {
        return;
    }
    connect(m_document.get(), &Document::modifiedChanged, this, &PendingPanel::refresh);
    refresh();
}

QWidget* PendingPanel::makeStepRow(std::size_t index)
{
    const AppliedStep& applied = m_document->steps()[index];
    QPushButton* remove =
        makeButton("×", "removeStep", this, [this, step = applied.step] { m_document->removeStep(step); }, "quiet");
    remove->setAccessibleName(tr("Remove step %1").arg(index + 1));
    remove->setToolTip(remove->accessibleName());
    QPushButton* edit =
        makeButton(tr("Edit"), "editStep", this, [this, step = applied.step] { Q_EMIT editRequested(step); }, "quiet");
    edit->setAccessibleName(tr("Edit step %1").arg(index + 1));

    QLabel* number = makeLabel(QString::number(index + 1), "muted");
    auto* description = new ElidedLabel(font(), shown(applied.step->describe()));
    QLabel* changed = makeLabel({}, "muted");
    if (applied.changedTensors > 0) {
        changed->setText(shown(countOf(applied.changedTensors, "tensor")));
    }
    QHBoxLayout* line = makeRow({number, description, changed, edit, remove}, 4);
    line->setStretch(1, 1);

    auto* row = new QWidget;
    row->setObjectName("step");
    QVBoxLayout* column = makeColumn(row, {}, 0);
    column->addLayout(line);
    const auto addLine = [column](const QString& text, const char* role) {
        QLabel* label = makeParagraph(breakable(text), role);
        label->setFont(scaledFont(0.9));
        label->setIndent(16);
        column->addWidget(label);
    };
    for (const std::string& warning : applied.warnings) {
        addLine(shownWarnings({&warning, 1}), "warning");
    }
    for (const std::string& note : applied.notes) {
        addLine(shown(note), "muted");
    }
    return row;
}

QString PendingPanel::describeState() const
{
    if (m_document->steps().empty()) {
        return tr("No changes yet. Edits gather here, and nothing is written until you save.");
    }
    if (m_document->isModified()) {
        return tr("Nothing is written until you save.");
    }
    return tr("These changes are saved.");
}

void PendingPanel::refresh()
{
    const std::vector<AppliedStep>& steps = m_document->steps();
    const std::size_t count = steps.size();

    // The rows of unchanged steps are kept: making dozens again after each step would stall the window.
    const auto kept = static_cast<int>(std::ranges::mismatch(m_shown, steps).in1 - m_shown.begin());
    while (const std::unique_ptr<QLayoutItem> item{m_steps->takeAt(kept)}) {
        item->widget()->hide();
        item->widget()->deleteLater();
    }
    for (std::size_t index = kept; index < count; ++index) {
        m_steps->addWidget(makeStepRow(index));
    }
    m_shown = steps;

    m_state->setText(describeState());
    m_undo->setEnabled(m_document->canUndo());
    m_redo->setEnabled(m_document->canRedo());
    for (QAction* action : std::as_const(m_needSteps)) {
        action->setEnabled(count > 0);
    }
}

} // namespace shardwright::ui
