#include "ui/pages/explain_page.h"

#include "core/checkpoint/files_beside.h"
#include "core/edit/step_type.h"
#include "core/storage/storages.h"
#include "core/tasks/explaining.h"
#include "shardwright/base/limits.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/file_names.h"
#include "shardwright/formats/format.h"
#include "ui/dialogs/path_prompts.h"
#include "ui/dialogs/step_dialogs.h"
#include "ui/document/settings.h"
#include "ui/theme/text.h"
#include "ui/theme/theme.h"
#include "ui/widgets/common/progress_strip.h"
#include "ui/widgets/compare/suggestion_card.h"
#include "ui/widgets/explain/cause_card.h"

#include <QFont>
#include <QFrame>
#include <QHBoxLayout>
#include <QLabel>
#include <QMenu>
#include <QPointer>
#include <QPushButton>
#include <QSizePolicy>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {
namespace {

/// The line of the log that the main cause rests on. Empty if it quotes none.
std::string tellingLineOf(const Explanation& answer)
{
    if (answer.causes.empty()) {
        return {};
    }
    for (const Complaint& complaint : answer.log.complaints) {
        const auto quotesIt = [&](const std::string& evidence) { return contains(evidence, complaint.line); };
        if (std::ranges::any_of(answer.causes.front().evidence, quotesIt)) {
            return complaint.line;
        }
    }
    return {};
}

} // namespace

ExplainPage::ExplainPage(Opener& opener, const DocumentPtr& document) : Page({}), m_opener(opener)
{
    fillPendingCard();
    auto* left = new QWidget;
    QVBoxLayout* leftColumn = makeColumn(left, {}, cardGap);
    leftColumn->addWidget(makeLogCard(), 1);
    leftColumn->addWidget(m_pendingCard);

    auto* answers = new QWidget;
    answers->setObjectName("answer");
    m_answers = makeColumn(answers, {}, cardGap);
    auto* right = new QWidget;
    QVBoxLayout* rightColumn = makeColumn(right, {}, cardGap);
    rightColumn->addWidget(new ProgressStrip(m_job, tr("Reading the log…")));
    rightColumn->addWidget(makeScrollArea(answers), 1);
    makeColumn(this, {}, 0)->addWidget(makeSplitter("explain", Qt::Horizontal, left, right, {4200, 8000}));
    setFocusProxy(m_log);

    connect(m_log, &LogEdit::logChanged, this, &ExplainPage::explainLog);
    connect(m_log, &LogEdit::pathGiven, this, &ExplainPage::openLogOrCheckpoint);
    connect(m_pending, &PendingPanel::requested, this, &Page::requested);
    connect(m_pending, &PendingPanel::editRequested, this, &ExplainPage::editStep);
    connect(&m_job, &Job::failed, this, &Page::failed);
    connect(&m_fileJob, &Job::failed, this, &Page::failed);
    connect(&m_job, &Job::runningChanged, answers, &QWidget::setDisabled);
    setDocument(document);
}

QString ExplainPage::title() const
{
    if (documents().empty()) {
        return tr("Explain");
    }
    return tr("Explain: %1").arg(Page::title());
}

void ExplainPage::fillPendingCard()
{
    QLabel* title = makeLabel(tr("Pending changes"));
    title->setFont(scaledFont(1.08, QFont::DemiBold));
    QVBoxLayout* column = makeColumn(m_pendingCard, {16, 12, 10, 10}, 0);
    column->addWidget(title);
    column->addWidget(m_pending, 1);
    m_pendingCard->setFixedHeight(fontMetrics().height() * 9 + 76);
}

QWidget* ExplainPage::makeLogCard()
{
    QLabel* title = makeLabel(tr("The error"));
    title->setFont(scaledFont(1.08, QFont::DemiBold));
    QPushButton* open = makeButton(tr("Open a log…"), "openLog", this, &ExplainPage::chooseLog, "quiet");
    QPushButton* clear = makeButton(tr("Clear"), "clear", this, &ExplainPage::clearLog, "quiet");

    auto* menu = new QMenu(m_checkpoint);
    connect(menu, &QMenu::aboutToShow, this, [this, menu] { fillCheckpointMenu(*menu); });
    m_checkpoint->setObjectName("checkpoint");
    m_checkpoint->setAccessibleName(tr("The checkpoint that failed"));
    m_checkpoint->setMenu(menu);
    m_checkpoint->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    QHBoxLayout* chooser = makeRow({makeLabel(tr("Checkpoint"), "muted"), m_checkpoint});
    chooser->setStretch(1, 1);

    QFrame* card = makeCard();
    QVBoxLayout* column = makeColumn(card, {14, 10, 14, 12}, 8);
    column->addLayout(makeRow({title, nullptr, open, clear}, 2));
    column->addWidget(m_log, 1);
    column->addLayout(chooser);
    return card;
}

void ExplainPage::fillCheckpointMenu(QMenu& menu)
{
    const PathReceiver open = [this](const QString& path) { openDocument(path); };
    menu.clear();
    menu.addAction(tr("Open a folder…"), this,
                   [this, open] { askForFolder(this, tr("Open the model that failed"), open); });
    menu.addAction(tr("Open a file…"), this, [this, open] { askForCheckpointFile(this, open); });
    menu.addAction(tr("None"), this, [this] { setDocument(nullptr); });
    menu.addSeparator();
    for (const QString& path : settings::recentPaths()) {
        menu.addAction(withoutMnemonics(shown(path.toStdString())), this, [open, path] { open(path); });
    }
}

void ExplainPage::chooseLog()
{
    askForLog(this, [this](const QString& path) { openLog(path); });
}

void ExplainPage::clearLog()
{
    m_log->setLog({});
    m_log->setFocus();
}

void ExplainPage::openLog(const QString& path)
{
    m_fileJob.start(
        [path](const Monitor&) {
            return QString::fromStdString(decodeText(openSource(toPath(path))->readAll(limits::logBytes)));
        },
        [this](const QString& text) { m_log->setLog(text); });
}

void ExplainPage::openLogOrCheckpoint(const QString& path)
{
    m_fileJob.start(
        [place = toPath(path)](const Monitor&) {
            return !isLocal(place) || kindOf(place) == PathKind::Folder ||
                   WeightsName::parse(place.filename().string()).has_value();
        },
        [this, path](bool isCheckpoint) {
            if (isCheckpoint) {
                openDocument(path);
            } else {
                openLog(path);
            }
        });
}

QPushButton* ExplainPage::makeFurtherButton(const QString& verb, const char* name, const DocumentUse& use)
{
    if (chosenDocument()) {
        return makeButton(tr("%1…").arg(verb), name, this, [this, use] { use(chosenDocument()); }, "primary");
    }

    const PathReceiver open = [this, use](const QString& path) { openDocument(path, use); };
    auto* button = new QPushButton(tr("%1: choose the model").arg(verb));
    auto* menu = new QMenu(button);
    menu->addAction(tr("A folder…"), this, [this, open] { askForFolder(this, tr("Open the model's folder"), open); });
    menu->addAction(tr("A file…"), this, [this, open] { askForCheckpointFile(this, open); });
    button->setObjectName(name);
    button->setMenu(menu);
    setRole(button, "primary");
    return button;
}

void ExplainPage::openDocument(const QString& path, const DocumentUse& use)
{
    m_opener.openToExplain(path, [page = QPointer(this), use](const std::vector<DocumentPtr>& opened) {
        settings::addRecentPath(fromPath(opened.front()->opened()->origin));
        if (page) {
            page->setDocument(opened.front());
        }
        if (page && use) {
            use(opened.front());
        }
    });
}

DocumentPtr ExplainPage::chosenDocument() const
{
    if (documents().empty()) {
        return nullptr;
    }
    return documents().front();
}

void ExplainPage::setDocument(const DocumentPtr& document)
{
    // Pending changes must not vanish with the only tab that shows them.
    if (const DocumentPtr former = chosenDocument(); former && former != document && former->isModified()) {
        Q_EMIT keepRequested(former);
    }

    m_pending->setDocument(document);
    if (document) {
        setDocuments({document});
        m_checkpoint->setText(withoutMnemonics(document->name()));

        connect(document.get(), &Document::changed, this, &ExplainPage::followEdit);
    } else {
        setDocuments({});
        m_checkpoint->setText(tr("None. Choose the one that failed…"));
    }
    explainLog();
}

void ExplainPage::explainLog()
{
    // The loader saw the file as it is on disk, whatever has been done to it here.
    CheckpointPtr checkpoint;
    if (const DocumentPtr document = chosenDocument()) {
        checkpoint = document->opened();
    }
    m_job.start(
        [text = m_log->log(), checkpoint](const Monitor& monitor) {
            return explain(readLoaderLog(text.toStdString()), checkpoint.get(), monitor);
        },
        [this](Explanation answer) {
            m_answer = shareLarge(std::move(answer));
            m_log->markLine(shown(tellingLineOf(*m_answer)));
            showAnswer();
        });
}

bool ExplainPage::hasCheckpointToFix() const
{
    return chosenDocument() && !m_answer->isAboutOtherCheckpoint;
}

Recipe ExplainPage::offeredFixes() const
{
    if (!hasCheckpointToFix()) {
        return {};
    }
    return remaining(m_answer->recipe());
}

Recipe ExplainPage::remaining(const Recipe& steps) const
{
    const DocumentPtr document = chosenDocument();
    if (!document) {
        return steps;
    }
    Recipe left = steps;
    for (const StepPtr& applied : document->recipe()) {
        std::erase_if(left, [json = applied->toJson()](const StepPtr& step) { return step->toJson() == json; });
    }
    return left;
}

void ExplainPage::showAnswer()
{
    const DocumentPtr document = chosenDocument();
    m_pendingCard->setVisible(document && (document->hasHistory() || !document->steps().empty()));

    clearLayout(m_answers);
    if (m_log->document()->isEmpty() && m_answer->causes.empty()) {
        const QString promise =
            tr("It reads the messages of torch, transformers, PEFT, diffusers, vLLM, SGLang, llama.cpp, "
               "Ollama, LM Studio, MLX, ComfyUI and others. Colours, ranks, wrapped lines and "
               "cut-off lists do no harm.");
        const QString advice =
            tr("Choose the checkpoint too, and it is checked beside the log, so that you can preview "
               "the fix and save it. That also helps if there is no error, and the model only "
               "writes nonsense.");
        m_answers->addWidget(makeNotice(tr("Paste an error, and get its cause and its fix"), {promise, advice}));
        m_answers->addStretch(1);
        return;
    }

    m_answers->addWidget(makeHeadline());
    if (m_answer->isAboutOtherCheckpoint) {
        QLabel* warnings = makeWarnings();
        m_answers->addWidget(warnings);
        showWarnings(warnings, m_answer->notes);
    }
    // With several steps, the headline has the main button.
    bool isFirstFix = remaining(m_answer->recipe()).size() <= 1;
    for (const Cause& cause : m_answer->causes) {
        m_answers->addWidget(makeCause(cause, isFirstFix));
    }
    for (const Cause& remark : m_answer->remarks) {
        m_answers->addWidget(makeCause(remark, isFirstFix));
    }
    if (!m_answer->wouldSettle.empty()) {
        showOpenQuestions();
    }
    m_answers->addStretch(1);
}

void ExplainPage::followEdit()
{
    showAnswer();
    // With the focus, the log would take Undo for its own text.
    if (m_pendingCard->isVisible() && !m_pending->isAncestorOf(focusWidget())) {
        m_pending->setFocus();
    }
}

void ExplainPage::showOpenQuestions()
{
    const auto listed = [](const QString& heading, std::span<const std::string> points) {
        return heading + "\n•  " + shownEach(points).join("\n•  ");
    };
    QStringList paragraphs;
    if (!m_answer->log.isRecognised()) {
        paragraphs.append(tr("Nothing in the text was recognised."));
    }
    if (!m_answer->ruledOut.empty()) {
        paragraphs.append(listed(tr("Ruled out:"), m_answer->ruledOut));
    }
    paragraphs.append(listed(tr("What would settle it:"), m_answer->wouldSettle));
    const QString title = m_answer->causes.empty() ? tr("The cause is not known") : tr("The cause is not certain");
    QFrame* notice = makeNotice(title, paragraphs);
    if (const DocumentPtr document = chosenDocument(); document && hasOwnBytes(*document->opened())) {
        const auto scan = [this] { Q_EMIT scanRequested(chosenDocument()); };
        QPushButton* button = makeButton(tr("Scan values"), "scanFromExplain", this, scan);
        notice->layout()->addWidget(button);
        notice->layout()->setAlignment(button, Qt::AlignLeft);
    }
    m_answers->addWidget(notice);
}

QWidget* ExplainPage::makeHeadline()
{
    QStringList lines{shown(describeLog(m_answer->log)), shown(m_answer->file)};
    if (!m_answer->isAboutOtherCheckpoint) {
        lines += shownEach(m_answer->notes);
    }
    if (const QStringList choices = shownEach(fixesLeftToChoose(*m_answer));
        !choices.isEmpty() && !m_answer->recipe().empty()) {
        lines.append(tr("A further step below is yours to decide on: %1.").arg(choices.join("; ")));
    }
    lines.removeAll(QString(""));
    if (lines.isEmpty() && documents().empty()) {
        lines.append(tr("This goes by the log alone. Choose the checkpoint for a surer answer."));
    }
    QHBoxLayout* row = makeRow({makeParagraph(lines.join('\n'), "muted")});
    row->setStretch(0, 1);
    row->setContentsMargins(4, 0, 0, 0);

    const Recipe steps = remaining(m_answer->recipe());
    if (!hasCheckpointToFix() && !steps.empty()) {
        QPushButton* choose =
            makeButton(tr("Choose the checkpoint to fix…"), "chooseCheckpoint", this, [] {}, "primary");
        connect(choose, &QPushButton::clicked, this, [this, choose] {
            QMenu* menu = m_checkpoint->menu();
            fillCheckpointMenu(*menu); // Its width decides its place.
            popUpUnder(menu, choose);
        });
        row->addWidget(makeButton(tr("Save as a recipe…"), "saveFixes", this, &ExplainPage::saveRecipe));
        row->addWidget(choose);
    } else if (steps.size() > 1) {
        const auto preview = [this, steps] { previewSteps(tr("All fixes"), steps); };
        row->addWidget(
            makeButton(tr("Preview all %1 steps").arg(steps.size()), "previewAll", this, preview, "primary"));
    }

    auto* headline = new QWidget;
    headline->setObjectName("headline");
    headline->setLayout(row);
    return headline;
}

QWidget* ExplainPage::makeCause(const Cause& cause, bool& isFirstFix)
{
    const int mostLinesInSight = m_answer->causes.size() == 1 ? 16 : 6;
    auto* card = new CauseCard(cause, mostLinesInSight);

    const DocumentPtr document = chosenDocument();
    const bool hasPendingSteps = document && !document->steps().empty();
    // The dialog for saving asks for what a conversion needs.
    if (!cause.furtherStep.empty() && cause.saveAs.empty() && !hasPendingSteps) {
        const QString verb = shown(stepTypeNamed(cause.furtherStep).title).remove('&');
        const auto openDialog = [this, step = cause.furtherStep](const DocumentPtr& target) {
            openStepDialog(step, {target, {}, this});
        };
        card->addButton(makeFurtherButton(verb, "furtherStep", openDialog));
    }
    if (!cause.saveAs.empty()) {
        const auto save = [this, format = cause.saveAs](const DocumentPtr& target) {
            Q_EMIT saveRequested(target, format);
        };
        card->addButton(makeFurtherButton(tr("Save as %1").arg(shown(formatTitle(cause.saveAs))), "saveAs", save));
    }

    for (const Suggestion& fix : cause.fixes) {
        card->addFix(makeFix(fix, isFirstFix));
    }
    return card;
}

QWidget* ExplainPage::makeFix(const Suggestion& fix, bool& isFirstFix)
{
    auto state = SuggestionCard::State::Open;
    if (!hasCheckpointToFix()) {
        state = SuggestionCard::State::NoTarget;
    } else if (remaining(fix.steps).empty()) {
        state = SuggestionCard::State::Applied;
    } else if (isFirstFix) {
        state = SuggestionCard::State::First;
        isFirstFix = false;
    }

    auto* card = new SuggestionCard(fix, state, /*isOneLine=*/false);
    connect(card, &SuggestionCard::applyRequested, this,
            [this](const Suggestion& chosen) { documents().front()->apply(remaining(chosen.steps)); });
    connect(card, &SuggestionCard::previewRequested, this,
            [this](const Suggestion& chosen) { previewSteps(shown(chosen.title), remaining(chosen.steps)); });
    return card;
}

void ExplainPage::saveRecipe()
{
    askWhereToSaveRecipe(
        this, [this, recipe = m_answer->recipe()](const QString& path) { Q_EMIT recipeSaveRequested(recipe, path); });
}

} // namespace shardwright::ui
