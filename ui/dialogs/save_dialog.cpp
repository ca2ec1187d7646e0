#include "shardwright/ui/dialogs/save_dialog.h"

#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/ui/dialogs/path_prompts.h"
#include "shardwright/ui/theme/text.h"
#include "shardwright/ui/widgets/parts.h"
#include "shardwright/ui/widgets/progress_strip.h"

#include <QCheckBox>
#include <QComboBox>
#include <QDialog>
#include <QDir>
#include <QFileInfo>
#include <QFormLayout>
#include <QFrame>
#include <QHBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QLayout>
#include <QLineEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QTreeWidget>
#include <QTreeWidgetItem>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {

SaveDialog::SaveDialog(DocumentPtr document, QWidget* parent)
    : QDialog(parent), m_document(std::move(document)), m_target(new QLineEdit), m_shardSize(new QComboBox),
      m_replace(new QCheckBox(tr("&Replace the checkpoint that is there"))), m_questions(makeQuestions()),
      m_files(new QTreeWidget), m_notes(makeParagraph({}, "muted")), m_progress(new QProgressBar),
      m_status(makeParagraph()), m_save(makeButton(tr("Save"), "save", this, [this] { startSaving(); }, "primary"))
{
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Save a copy of %1").arg(m_document->name()));
    resize(760, 520);
    m_status->setObjectName("status");
    m_save->setDefault(true);
    m_save->setEnabled(false);
    m_progress->setTextVisible(false);
    m_progress->hide();

    m_files->setObjectName("files");
    m_files->setAccessibleName(tr("Files to write"));
    m_files->setFrameShape(QFrame::NoFrame);
    m_files->setRootIsDecorated(false);
    m_files->setUniformRowHeights(true);
    m_files->setHeaderLabels({tr("File to write"), tr("Holds"), tr("Size")});
    m_files->headerItem()->setTextAlignment(2, Qt::AlignRight | Qt::AlignVCenter);
    m_files->setStyleSheet("QTreeView::item { padding: 3px 6px; }");
    m_files->header()->setStretchLastSection(false);
    m_files->header()->setSectionResizeMode(0, QHeaderView::Stretch);
    m_files->header()->resizeSection(1, 150);
    QFrame* card = makeCard();
    makeColumn(card, {1, 4, 1, 4}, 0)->addWidget(m_files);

    QHBoxLayout* bottom = makeRow({m_status, makeButton(tr("Cancel"), "cancel", this, [this] { reject(); }), m_save});
    bottom->setStretch(0, 1);
    QVBoxLayout* column = makeColumn(this, {16, 16, 16, 14}, 10);
    column->addWidget(m_questions);
    column->addWidget(card, 1);
    column->addWidget(m_notes);
    column->addWidget(m_progress);
    column->addLayout(bottom);

    connect(m_document.get(), &Document::changed, this, &SaveDialog::replan); // A step was still running.
    connect(&m_planning, &Job::failed, this, &SaveDialog::showFault);
    connect(&m_saving, &Job::failed, this, &SaveDialog::showFault);
    connect(&m_saving, &Job::progressed, this, &SaveDialog::showSaving);
    connect(&m_saving, &Job::runningChanged, m_questions, &QWidget::setDisabled);
    connect(&m_saving, &Job::runningChanged, m_save, &QWidget::setDisabled);
    connect(&m_saving, &Job::runningChanged, m_progress, &QWidget::setVisible);
    m_planning.start([checkpoint = m_document->current()](const Monitor&) { return suggestTarget(*checkpoint); },
                     [this](const Path& target) { m_target->setText(fromPath(target)); });
    m_target->setFocus();
}

QWidget* SaveDialog::makeQuestions()
{
    m_target->setObjectName("target");
    m_target->setToolTip(tr("A new folder, or one file if the name ends in .safetensors"));
    m_replace->setObjectName("replace");
    m_replace->hide();
    m_shardSize->setObjectName("shardSize");
    m_shardSize->addItem(tr("Keep tensors in their shards"));
    for (const qulonglong gigabytes : {1U, 2U, 5U, 10U, 50U}) {
        m_shardSize->addItem(tr("At most %1 GB each").arg(gigabytes), gigabytes * 1'000'000'000);
    }
    QPushButton* browse = makeButton(tr("Choose…"), "choose", this, [this] {
        askForFolder(this, tr("Choose the folder to save inside"), [this](const QString& folder) {
            m_target->setText(QDir(folder).filePath(QFileInfo(m_target->text()).fileName()));
        });
    });

    auto* questions = new QWidget;
    auto* form = new QFormLayout(questions);
    form->setContentsMargins({});
    const auto addRow = [form](const QString& caption, QWidget* field, QLayout* row) {
        auto* label = new QLabel(caption);
        label->setBuddy(field);
        form->addRow(label, row);
    };
    addRow(tr("Save &to"), m_target, makeRow({m_target, browse}));
    addRow(tr("S&hards"), m_shardSize, makeRow({m_shardSize, nullptr, m_replace}));
    connect(m_target, &QLineEdit::textChanged, this, [this] {
        m_replace->setChecked(false); // Consent is for one target.
        m_replace->hide();
        replan();
    });
    connect(m_shardSize, &QComboBox::currentIndexChanged, this, &SaveDialog::replan);
    connect(m_replace, &QCheckBox::toggled, this, &SaveDialog::replan);
    return questions;
}

SaveOptions SaveDialog::options() const
{
    const QVariant size = m_shardSize->currentData();
    return {.target = toPath(cleanTypedPath(m_target->text())),
            .maxShardBytes = size.isValid() ? MaybeSize(size.toULongLong()) : MaybeSize(),
            .replace = m_replace->isChecked()};
}

void SaveDialog::replan()
{
    m_save->setEnabled(false);
    m_planning.start([checkpoint = m_document->current(),
                      options = options()](const Monitor&) { return planSave(*checkpoint, options); },
                     [this](SavePlan plan) { showPlan(std::move(plan)); });
}

void SaveDialog::showPlan(SavePlan plan)
{
    m_files->clear();
    for (const PlannedFile& file : plan.files) {
        QString holds = file.isWeights ? tr("a new index") : tr("a copy");
        holds = file.tensors.empty() ? holds : shown(countOf(file.tensors.size(), "tensor"));
        auto* item = new QTreeWidgetItem(m_files, {shown(file.name), holds, shown(formatBytes(file.bytes))});
        item->setTextAlignment(2, Qt::AlignRight | Qt::AlignVCenter);
    }
    QStringList notes;
    if (!plan.replaced.empty()) {
        notes.append(tr("Replaces or removes %1.").arg(shown(listSome(plan.replaced, 6))));
    }
    std::ranges::transform(plan.notes, std::back_inserter(notes), [](const std::string& note) { return shown(note); });
    m_notes->setText(notes.join('\n'));
    m_notes->setVisible(!notes.isEmpty());
    m_status->setText(tr("%1 to write").arg(shown(formatBytes(plan.bytes))) +
                      (plan.freeBytes ? tr(", %1 free").arg(shown(formatBytes(*plan.freeBytes))) : QString()) +
                      tr(". The original is not changed."));
    setRole(m_status, "");
    m_plan = std::make_shared<SavePlan>(std::move(plan));
    m_save->setEnabled(!m_saving.isRunning());
}

void SaveDialog::showFault(const Problem& problem)
{
    const bool wasCancelled = problem.code == ErrorCode::Cancelled;
    m_status->setText(breakable(shown(problem)));
    setRole(m_status, wasCancelled ? "" : "error");
    if (problem.code == ErrorCode::TargetExists) {
        m_replace->show();
    }
    if (!m_save->isEnabled()) {
        m_files->clear();
        m_notes->hide();
    }
}

void SaveDialog::startSaving()
{
    m_clock.start();
    m_progress->reset();
    setRole(m_status, "");
    m_status->setText(tr("Saving…"));
    m_saving.start(
        [plan = m_plan](const Monitor& monitor) {
            save(*plan, monitor);
            return plan->target;
        },
        [this, written = m_document->current()](const Path& target) {
            if (written == m_document->current()) {
                m_document->undoStack().setClean();
            }
            Q_EMIT saved(fromPath(target));
            accept();
        });
}

void SaveDialog::showSaving(const Progress& progress)
{
    showProgress(*m_progress, progress);
    if (progress.done == 0 || progress.done >= progress.total) {
        m_status->setText(progress.done == 0 ? tr("Saving…") : tr("Waiting for the disk…"));
        return;
    }
    const double speed =
        static_cast<double>(progress.done) * 1000 / static_cast<double>(std::max<qint64>(m_clock.elapsed(), 1));
    m_status->setText(tr("%1 of %2, %3/s, about %4 left")
                          .arg(shown(formatBytes(progress.done)), shown(formatBytes(progress.total)),
                               shown(formatBytes(static_cast<std::uint64_t>(speed))),
                               shown(formatDuration(static_cast<double>(progress.total - progress.done) / speed))));
}

void SaveDialog::reject()
{
    if (m_saving.isRunning()) {
        m_saving.cancel();
    } else {
        QDialog::reject();
    }
}

} // namespace shardwright::ui
