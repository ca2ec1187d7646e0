#include "ui/dialogs/save_dialog.h"

#include "core/formats/container.h"
#include "core/model/sections.h"
#include "core/save/write_files.h"
#include "core/storage/storages.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "ui/dialogs/slurm_dialog.h"
#include "ui/theme/text.h"
#include "ui/widgets/common/parts.h"
#include "ui/widgets/common/progress_strip.h"

#include <QDialog>
#include <QFrame>
#include <QHBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QProgressBar>
#include <QPushButton>
#include <QTreeWidget>
#include <QTreeWidgetItem>
#include <QVBoxLayout>

#include <algorithm>
#include <utility>

namespace shardwright::ui {
namespace {

enum PlannedFileColumn : std::uint8_t { FileNameColumn, ContentsColumn, FileSizeColumn };

QString describeContents(const SaveReport::File& file)
{
    switch (file.holds) {
    case SaveReport::Holds::Tensors:
        return shown(countOf(file.tensors, "tensor"));
    case SaveReport::Holds::NewHeader:
        return SaveDialog::tr("a new header only");
    case SaveReport::Holds::Index:
        return SaveDialog::tr("a new index");
    case SaveReport::Holds::Copy:
        return SaveDialog::tr("a copy");
    default:
        return SaveDialog::tr("a config");
    }
}

QStringList notesOnPlan(const PreparedSave& prepared, const Checkpoint& source)
{
    const SaveReport& plan = prepared.report;
    QStringList notes;
    if (prepared.runsOnServer) {
        notes.append(SaveDialog::tr("The save runs on the server, and no weight crosses the network."));
    } else if (isOnServer(source.origin)) {
        notes.append(SaveDialog::tr("The weights are fetched to this computer."));
    }
    if (plan.isInPlace) {
        notes.append(SaveDialog::tr(
            "Afterwards the checkpoint is opened again in every tab, and the changes can no longer be undone."));
    }
    if (!plan.replaced.empty()) {
        notes.append(SaveDialog::tr("Replaces or removes %1.").arg(shown(listSome(plan.replaced, 6))));
    }
    return notes + shownEach(plan.notes);
}

std::string describeSteps(const Recipe& steps)
{
    std::vector<std::string> descriptions;
    for (const StepPtr& step : steps) {
        descriptions.push_back(step->describe());
    }
    return listSome(descriptions, 4);
}

QString statusOfPlan(const SaveReport& plan)
{
    QString status = SaveDialog::tr("%1 to write").arg(shown(formatBytes(plan.bytes)));
    if (plan.freeBytes) {
        status += SaveDialog::tr(", %1 free").arg(shown(formatBytes(*plan.freeBytes)));
    }
    if (plan.isInPlace) {
        return status + SaveDialog::tr(". All files change, or none.");
    }
    return status + SaveDialog::tr(". The original is not changed.");
}

} // namespace

SaveDialog::SaveDialog(DocumentPtr document, const std::string& format, Recipe offered, QWidget* parent)
    : QDialog(parent), m_document(std::move(document)), m_questions(new SaveQuestions(*m_document->current(), format)),
      m_files(new QTreeWidget), m_notes(makeParagraph({}, "muted")), m_progress(new QProgressBar),
      m_status(makeParagraph()), m_save(makeButton(tr("Save"), "save", this, &SaveDialog::startSaving, "primary")),
      m_fixAndSave(makeButton(tr("Fix and save"), "fixAndSave", this, &SaveDialog::fixAndSave)),
      m_slurm(makeButton(tr("With Slurm…"), "slurm", this, &SaveDialog::offerSlurm)), m_offered(std::move(offered))
{
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Save %1").arg(m_document->name()));
    resizeWithinScreen(this, {800, 580});
    m_status->setObjectName("status");
    m_save->setDefault(true);
    m_save->setEnabled(false);
    m_progress->setTextVisible(false);
    m_progress->hide();

    m_steps->setObjectName("steps");
    m_faults->setObjectName("faults");
    m_faults->hide();
    m_fixAndSave->hide();
    m_slurm->setToolTip(tr("Gives the sbatch lines that share this save among many machines"));
    m_slurm->setAutoDefault(false);
    m_slurm->setEnabled(false);
    setUpFileList();
    QFrame* card = makeCard();
    makeColumn(card, {1, 4, 1, 4}, 0)->addWidget(m_files);

    QPushButton* cancel = makeButton(tr("Cancel"), "cancel", this, &SaveDialog::reject);
    QVBoxLayout* column = makeColumn(this, {16, 16, 16, 14}, 10);
    column->addWidget(m_questions);
    column->addWidget(m_steps);
    column->addWidget(m_faults);
    column->addWidget(card, 1);
    column->addWidget(m_notes);
    column->addWidget(m_warnings);
    column->addWidget(m_progress);
    column->addWidget(m_status);
    column->addLayout(makeRow({m_slurm, nullptr, cancel, m_save, m_fixAndSave}));

    connect(m_document.get(), &Document::settled, this, &SaveDialog::review);
    connect(m_document.get(), &Document::settled, this, &SaveDialog::replan);
    connect(m_document.get(), &Document::failed, this, [this] { m_savesWhenReady = false; });
    connect(&m_saving, &Job::runningChanged, m_fixAndSave, &QWidget::setDisabled);
    connect(&m_saving, &Job::runningChanged, m_slurm, &QWidget::setHidden);
    connect(&m_planning, &Job::failed, this, &SaveDialog::showFault);
    connect(&m_suggesting, &Job::failed, this, &SaveDialog::showFault);
    connect(&m_saving, &Job::failed, this, &SaveDialog::showFault);
    connect(&m_saving, &Job::progressed, this, &SaveDialog::showSaving);
    connect(&m_saving, &Job::runningChanged, m_questions, &QWidget::setDisabled);
    connect(&m_saving, &Job::runningChanged, m_save,
            [this](bool isSaving) { m_save->setEnabled(!isSaving && m_plan); });
    connect(&m_saving, &Job::runningChanged, m_progress, &QWidget::setVisible);
    connect(m_questions, &SaveQuestions::changed, this, &SaveDialog::replan);
    connect(m_questions, &SaveQuestions::formatChanged, this, &SaveDialog::followFormat);
    review();
    m_questions->setFocus();
}

void SaveDialog::setUpFileList()
{
    m_files->setObjectName("files");
    m_files->setAccessibleName(tr("Files to write"));
    m_files->setFrameShape(QFrame::NoFrame);
    m_files->setRootIsDecorated(false);
    m_files->setUniformRowHeights(true);
    m_files->setHeaderLabels({tr("File to write"), tr("Holds"), tr("Size")});
    m_files->headerItem()->setTextAlignment(FileSizeColumn, Qt::AlignRight | Qt::AlignVCenter);
    m_files->setStyleSheet("QTreeView::item { padding: 3px 6px; }");
    m_files->header()->setStretchLastSection(false);
    m_files->header()->setSectionResizeMode(FileNameColumn, QHeaderView::Stretch);
    m_files->header()->resizeSection(ContentsColumn, 150);
}

void SaveDialog::review()
{
    const Recipe steps = m_document->recipe();
    if (steps.empty()) {
        m_steps->setText(tr("No changes are pending."));
    } else {
        m_steps->setText(
            breakable(tr("Applies %1: %2").arg(shown(countOf(steps.size(), "step")), shown(describeSteps(steps)))));
    }
    suggestPlace();
    m_checking.start(
        [checkpoint = m_document->current()](const Monitor& monitor) { return checkHealth(*checkpoint, monitor); },
        [this](std::vector<Diagnosis> diagnoses) {
            m_diagnoses = std::move(diagnoses);
            showReview();
        });
}

void SaveDialog::followFormat()
{
    suggestPlace();
    if (!m_checking.isRunning() && !m_document->isBusy()) {
        showReview();
    }
}

void SaveDialog::showReview()
{
    m_fix = m_offered;
    std::vector<std::string> faults;
    for (const Diagnosis& diagnosis : m_diagnoses) {
        const bool isFlattened = diagnosis.finding.id == "nested" && flattensModel();
        const bool isFault = diagnosis.finding.severity != Severity::Note;
        if (m_fix.empty() && (isFault || isFlattened)) {
            m_fix = diagnosis.fix;
        }
        if (!isFault) {
            continue;
        }
        // A finding with a label and no step is one that saving mends.
        const bool isMendedBySaving = !diagnosis.fixLabel.empty() && diagnosis.fix.empty();
        if (!isMendedBySaving && std::ranges::count(faults, diagnosis.finding.id) == 0) {
            faults.push_back(diagnosis.finding.id);
        }
    }

    QStringList lines;
    if (!faults.empty()) {
        lines.append(tr("Findings that no pending step mends: %1.").arg(shown(listSome(faults, 5))));
    }
    if (!m_fix.empty()) {
        lines.append(tr("A fix is on offer and has not been applied: %1").arg(shown(describeSteps(m_fix))));
        if (m_document->steps().empty() && m_questions->hasSuggestedTarget()) {
            lines.append(tr("With the fix, the suggested name ends in -fixed and not in -copy."));
        }
        m_savesWhenReady = false; // The user has not seen this one yet.
    }
    m_faults->setText(breakable(lines.join('\n')));
    m_faults->setVisible(!lines.isEmpty());
    showButtons();
    saveIfAsked();
}

bool SaveDialog::flattensModel() const
{
    const Checkpoint& checkpoint = *m_document->current();
    return m_questions->options().format != checkpoint.format && sections::holdWholeModelInOne(checkpoint);
}

void SaveDialog::showButtons()
{
    QString text = tr("Save");
    if (m_plan && m_plan->report.isInPlace) {
        text = tr("Save in place");
    } else if (!m_fix.empty()) {
        text = tr("Save without the fix");
    }
    m_save->setText(text);
    m_fixAndSave->setVisible(!m_fix.empty());

    // Someone who has made changes of their own may have passed over the fix on purpose.
    const bool leadsWithFix = !m_fix.empty() && m_document->steps().empty();
    setRole(m_save, leadsWithFix ? "" : "primary");
    setRole(m_fixAndSave, leadsWithFix ? "primary" : "");
    m_save->setDefault(!leadsWithFix);
    m_fixAndSave->setDefault(leadsWithFix);
}

void SaveDialog::fixAndSave()
{
    m_offered.clear();
    m_savesWhenReady = true;
    m_document->apply(std::exchange(m_fix, {}));
    showButtons();
    replan();
}

void SaveDialog::saveIfAsked()
{
    const bool isWaiting =
        m_document->isBusy() || m_checking.isRunning() || m_suggesting.isRunning() || m_planning.isRunning();
    if (isWaiting || !m_save->isEnabled()) {
        return;
    }
    // The fix may have brought warnings, and those are to be read first.
    if (std::exchange(m_savesWhenReady, false) && m_plan->report.warnings.empty()) {
        startSaving();
    }
}

void SaveDialog::suggestPlace()
{
    const CheckpointPtr checkpoint = m_document->current();
    const std::string format = m_questions->options().format;
    const char* ending = m_document->steps().empty() ? "copy" : "fixed";
    if (containerNamed(format).runtime != containerOf(*m_document->opened()).runtime) {
        ending = "converted";
    }
    m_suggesting.start(
        [checkpoint, format, ending](const Monitor&) { return suggestTarget(*checkpoint, format, ending); },
        [this](const Path& target) {
            m_questions->suggestTarget(fromPath(target));
            saveIfAsked();
        });
}

void SaveDialog::replan()
{
    m_save->setEnabled(false);
    m_slurm->setEnabled(false);
    m_plan.reset();             // A plan holds every header, so the old one goes before the next is made.
    if (m_document->isBusy()) { // What is saved has to include the edits that are still running.
        m_planning.abandon();
        m_status->setText(tr("Waiting for the last changes…"));
        return;
    }

    std::vector<std::string> warnings;
    for (const AppliedStep& applied : m_document->steps()) {
        warnings.insert(warnings.end(), applied.warnings.begin(), applied.warnings.end());
    }
    const SaveRequest request{.options = m_questions->options(), .conversion = m_questions->conversion()};
    if (isOnServer(request.options.inPlace ? m_document->opened()->origin : request.options.target)) {
        setRole(m_status, "");
        m_status->setText(tr("Asking the server…"));
    }
    m_planning.start([subject = m_document->edited(), request,
                      warnings](const Monitor& monitor) { return prepareSave(subject, request, warnings, monitor); },
                     [this](PreparedSave prepared) { showPlan(std::move(prepared)); });
}

void SaveDialog::showPlan(PreparedSave prepared)
{
    const SaveReport& plan = prepared.report;
    m_files->clear();
    for (const SaveReport::File& file : plan.files) {
        auto* item =
            new QTreeWidgetItem(m_files, {shown(file.name), describeContents(file), shown(formatBytes(file.bytes))});
        item->setTextAlignment(FileSizeColumn, Qt::AlignRight | Qt::AlignVCenter);
    }

    const QStringList notes = notesOnPlan(prepared, *m_document->opened());
    m_notes->setText(notes.join('\n'));
    m_notes->setVisible(!notes.isEmpty());
    showWarnings(m_warnings, plan.warnings);

    m_status->setText(statusOfPlan(plan));

    setRole(m_status, "");
    m_slurm->setEnabled(!plan.isInPlace);
    m_plan = shareLarge(std::move(prepared));
    m_save->setEnabled(!m_saving.isRunning());
    showButtons();
    saveIfAsked();
}

void SaveDialog::showFault(const Problem& problem)
{
    m_savesWhenReady = false;
    const bool wasCancelled = problem.code == ErrorCode::Cancelled;
    m_status->setText(breakable(shown(problem)));
    setRole(m_status, wasCancelled ? "" : "error");
    if (problem.code == ErrorCode::TargetExists) {
        m_questions->offerReplacing();
    } else if (problem.code == ErrorCode::Interrupted) {
        Q_EMIT interrupted(problem);
    }
    if (!m_save->isEnabled()) { // The planning failed, so what is shown belongs to an earlier plan.
        m_files->clear();
        m_notes->hide();
        m_warnings->hide();
    }
}

void SaveDialog::offerSlurm()
{
    const SaveRequest request{m_document->recipe(), m_questions->options(), m_questions->conversion()};
    const auto shards = std::ranges::count(m_plan->report.files, SaveReport::Holds::Tensors, &SaveReport::File::holds);
    (new SlurmDialog(m_document->opened(), request, static_cast<int>(shards), this))->open();
}

void SaveDialog::startSaving()
{
    m_clock.start();
    m_progress->reset();
    setRole(m_status, "");
    m_status->setText(tr("Saving…"));
    m_saving.start([plan = m_plan](const Monitor& monitor) { return plan->run(monitor); },
                   [this, plan = m_plan, written = m_document->current()](const std::vector<std::string>& warnings) {
                       finishSaving(plan->report, written, warnings);
                   });
}

void SaveDialog::finishSaving(const SaveReport& plan, const CheckpointPtr& written,
                              const std::vector<std::string>& warnings)
{
    m_document->disconnect(this);
    m_document->markSaved(written);
    if (plan.isInPlace) {
        m_document->reopen(plan.result);
    }
    Q_EMIT saved(fromPath(plan.result), plan.isInPlace, shownEach(warnings));
    accept();
}

void SaveDialog::showSaving(const Progress& progress)
{
    showProgress(*m_progress, progress);
    // Only the writing is measured in bytes. A server opens the checkpoint first.
    if (progress.done == 0 || (progress.stage != writingStage && progress.done < progress.total)) {
        m_status->setText(tr("Saving…"));
        return;
    }
    if (progress.done >= progress.total) {
        m_status->setText(tr("Waiting for the disk…"));
        return;
    }

    const auto milliseconds = static_cast<double>(std::max<qint64>(m_clock.elapsed(), 1));
    const double bytesPerSecond = static_cast<double>(progress.done) * 1000 / milliseconds;
    const double secondsLeft = static_cast<double>(progress.total - progress.done) / bytesPerSecond;
    m_status->setText(tr("%1 of %2, %3/s, about %4 left")
                          .arg(shown(formatBytes(progress.done)), shown(formatBytes(progress.total)),
                               shown(formatBytes(static_cast<std::uint64_t>(bytesPerSecond))),
                               shown(formatDuration(secondsLeft))));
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
