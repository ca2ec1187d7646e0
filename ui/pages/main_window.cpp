#include "ui/pages/main_window.h"

#include "core/storage/storages.h"
#include "ui/dialogs/base_model_dialog.h"
#include "ui/dialogs/compare_dialog.h"
#include "ui/dialogs/models_dialog.h"
#include "ui/dialogs/step_dialogs.h"
#include "ui/document/pasted.h"
#include "ui/document/settings.h"
#include "ui/pages/browse_page.h"
#include "ui/pages/compare_page.h"
#include "ui/pages/explain_page.h"
#include "ui/pages/main_menus.h"
#include "ui/pages/start_page.h"
#include "ui/widgets/common/progress_strip.h"
#include "ui/widgets/common/tab_order.h"

#include <QAction>
#include <QCloseEvent>
#include <QDialog>
#include <QDragEnterEvent>
#include <QDropEvent>
#include <QFrame>
#include <QHBoxLayout>
#include <QKeySequence>
#include <QMessageBox>
#include <QPushButton>
#include <QSignalBlocker>
#include <QTabBar>
#include <QTimer>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {

MainWindow::MainWindow() : m_menus(new MainMenus(this)), m_topBar(makeTopBar())
{
    setAcceptDrops(true);
    auto* start = new StartPage(m_menus->startActions());
    m_stack->addWidget(start);

    auto* body = new QWidget;
    QVBoxLayout* inner = makeColumn(body, {cardGap, cardGap, cardGap, cardGap}, cardGap);
    inner->addWidget(new ProgressStrip(m_opener.job(), tr("Opening…")));
    inner->addWidget(m_banner);
    inner->addWidget(m_staleBanner);
    inner->addWidget(m_stack, 1);
    QSizePolicy keepsRoom = m_stack->sizePolicy();
    keepsRoom.setRetainSizeWhenHidden(true);
    m_stack->setSizePolicy(keepsRoom);
    auto* central = new QWidget;
    QVBoxLayout* outer = makeColumn(central, {}, 0);
    outer->addWidget(m_topBar);
    outer->addWidget(body, 1);
    setCentralWidget(central);

    connect(start, &StartPage::openRequested, this, &MainWindow::open);
    connect(start, &StartPage::averageRequested, this, &MainWindow::average);
    connect(&m_commands, &DocumentCommands::openRequested, this, &MainWindow::open);
    connect(&m_opener, &Opener::failed, &m_commands, &DocumentCommands::showProblem);
    connect(m_tabs, &QTabBar::currentChanged, this, &MainWindow::refresh);
    connect(m_tabs, &QTabBar::tabCloseRequested, this, [this](int tab) { closePage(pages()[tab]); });
    if (!restoreGeometry(settings::layout("window"))) {
        resizeWithinScreen(this, {1280, 800});
    }
    refresh();
}

QWidget* MainWindow::makeTopBar()
{
    m_tabs->setObjectName("tabs");
    m_tabs->setAccessibleName(tr("Open checkpoints"));
    m_tabs->setTabsClosable(true);
    m_tabs->setMovable(true);
    m_tabs->setExpanding(false);
    m_tabs->setDrawBase(false);
    m_tabs->setElideMode(Qt::ElideMiddle);
    QHBoxLayout* row = makeRow({nullptr}, 6);
    row->setContentsMargins(0, 6, 0, 6);
    for (const QList<QAction*>& group : m_menus->barActions()) {
        row->addSpacing(10);
        for (QAction* action : group) {
            row->addWidget(makeBarButton(action));
        }
    }
    row->addSpacing(10);
    row->addWidget(makeBarButton(m_menus->saveAction(), "primary"));
    QFrame* bar = makeCard("bar");
    QHBoxLayout* parts = makeRow({m_tabs}, 0);
    parts->setStretch(0, 1);
    parts->addLayout(row);
    parts->setContentsMargins(cardGap, 0, cardGap, 0);
    bar->setLayout(parts);
    return bar;
}

void MainWindow::arrangeTopBar()
{
    auto* parts = qobject_cast<QBoxLayout*>(m_topBar->layout());
    const int needed = m_tabs->sizeHint().width() + parts->itemAt(1)->sizeHint().width() + 2 * cardGap;
    parts->setDirection(needed <= width() ? QBoxLayout::LeftToRight : QBoxLayout::BottomToTop);
}

bool MainWindow::focusNextPrevChild(bool next)
{
    const bool hasMoved = centralWidget() && moveFocusInReadingOrder(*centralWidget(), next);
    return hasMoved || QMainWindow::focusNextPrevChild(next);
}

void MainWindow::resizeEvent(QResizeEvent* /*event*/)
{
    arrangeTopBar();
}

QPushButton* MainWindow::makeBarButton(QAction* action, const char* role)
{
    QPushButton* button =
        makeButton(action->iconText(), qPrintable(action->objectName()), action, &QAction::trigger, role);
    button->setMenu(action->menu());
    button->setToolTip(action->shortcut().toString(QKeySequence::NativeText));
    connect(action, &QAction::enabledChanged, button, &QWidget::setEnabled);
    return button;
}

QList<Page*> MainWindow::pages() const
{
    QList<Page*> all;
    for (int tab = 0; tab < m_tabs->count(); ++tab) {
        all.append(m_tabs->tabData(tab).value<Page*>());
    }
    return all;
}

Page* MainWindow::currentPage() const
{
    return pages().value(m_tabs->currentIndex());
}

void MainWindow::open(const QStringList& paths)
{
    m_banner->hide();
    const auto show = [this](const std::vector<DocumentPtr>& documents) {
        for (const DocumentPtr& document : documents) {
            settings::addRecentPath(fromPath(document->opened()->origin));
        }
        showDocuments(documents);
    };
    if (paths.size() == 1) {
        const auto list = [this, folder = paths.front()] {
            showModelsIn(folder, this, std::bind_front(&MainWindow::open, this),
                         std::bind_front(&MainWindow::average, this));
        };
        m_opener.openOrList(paths.front(), show, list);
        return;
    }
    const qsizetype perTab = paths.size() == 2 ? 2 : 1;
    for (qsizetype first = 0; first < paths.size(); first += perTab) {
        m_opener.open(paths.mid(first, perTab), show);
    }
}

void MainWindow::openExample()
{
    m_banner->hide();
    m_opener.openExample([this](const std::vector<DocumentPtr>& pair) {
        showDocuments({pair.front()});
        showDocuments(pair);
    });
}

void MainWindow::restoreTabs()
{
    for (const QStringList& paths : settings::tabs()) {
        const bool fitsOneTab = paths.size() == 1 || paths.size() == 2;
        if (fitsOneTab && std::ranges::all_of(paths, isLocal, toPath)) {
            m_opener.open(paths, [this](const std::vector<DocumentPtr>& documents) { showDocuments(documents); });
        }
    }
}

void MainWindow::askToCompare()
{
    QStringList known;
    for (const Page* page : pages()) {
        known += page->paths();
    }
    known += settings::recentPaths();
    known.removeDuplicates();
    known.removeAll(QString());

    QString left;
    if (const Page* page = currentPage()) {
        left = page->paths().value(0);
    }
    auto* dialog = new CompareDialog(left, known, this);
    connect(dialog, &QDialog::accepted, this, [this, dialog] { open(dialog->paths()); });
    dialog->open();
}

void MainWindow::compareWithConfig()
{
    const DocumentPtr document = currentPage()->documents().front();
    m_opener.openExpectation(document->current(), [this, document](const std::vector<DocumentPtr>& expected) {
        showDocuments({document, expected.front()});
    });
}

void MainWindow::exportFor(const std::string& destination)
{
    m_commands.exportFor(currentPage()->documents().front(), destination);
}

void MainWindow::explain(const QString& log)
{
    auto* page = qobject_cast<ExplainPage*>(currentPage());
    if (!page) {
        DocumentPtr document;
        if (const Page* current = currentPage()) {
            document = current->documents().front();
        }
        page = new ExplainPage(m_opener, document);
        addPage(page);
    }
    if (!log.isEmpty()) {
        page->setLog(log);
    }
    page->setFocus();
}

void MainWindow::openText(const QString& text)
{
    const auto show = [this, text](const QString& file) {
        if (file.isEmpty()) {
            explain(text);
        } else {
            open({file});
        }
    };
    keepPasted(text, this, show, [this](const Problem& problem) { m_commands.showProblem(problem); });
}

void MainWindow::mergeIntoBase(const Document& adapter)
{
    if (!adapter.steps().empty()) {
        m_banner->showInfo(tr(
            "A merge reads the adapter from its files, without the changes made here. Save it, and open the result."));
        return;
    }
    const TypedFields typed{{"adapter", adapter.opened()->origin.string()}};
    const auto merge = [this, typed](const std::vector<DocumentPtr>& base) {
        showDocuments(base);
        openStepDialog("merge-lora", {base.front(), {}, this, typed});
    };
    askForBaseModel(*adapter.current(), this, [this, merge](const QString& path) { m_opener.open({path}, merge); });
}

/// The first opens in a tab, with the merge to preview.
void MainWindow::average(const QStringList& paths)
{
    const TypedFields typed{{"with", paths.mid(1).join('\n').toStdString()}};
    m_opener.open({paths.front()}, [this, typed](const std::vector<DocumentPtr>& first) {
        showDocuments(first);
        openStepDialog("merge", {first.front(), {}, this, typed});
    });
}

void MainWindow::showDocuments(const std::vector<DocumentPtr>& documents)
{
    const QList<Page*> all = pages();
    const auto existing = std::ranges::find_if(
        all, [&](const Page* page) { return page->showsDocumentsAlone() && page->documents() == documents; });
    if (existing != all.end()) {
        m_tabs->setCurrentIndex(static_cast<int>(existing - all.begin()));
    } else if (documents.size() == 1) {
        addPage(new BrowsePage(documents.front(), m_stack));
    } else {
        addPage(new ComparePage(documents.front(), documents.back()));
    }
}

void MainWindow::keepInTab(const DocumentPtr& document)
{
    const int current = m_tabs->currentIndex();
    showDocuments({document});
    m_tabs->setCurrentIndex(current);
}

void MainWindow::scanInTab(const DocumentPtr& document)
{
    showDocuments({document});
    qobject_cast<BrowsePage*>(currentPage())->scan();
}

void MainWindow::addPage(Page* page)
{
    connect(page, &Page::changed, this, &MainWindow::refresh);
    connect(page, &Page::requested, this, &MainWindow::run);
    connect(page, &Page::openRequested, this, &MainWindow::open);
    connect(page, &Page::comparisonWithConfigRequested, this, &MainWindow::compareWithConfig);
    connect(page, &Page::mergeIntoBaseRequested, this, [this, page] { mergeIntoBase(*page->documents().front()); });
    connect(page, &Page::failed, &m_commands, &DocumentCommands::showProblem);
    connect(page, &Page::recipeSaveRequested, &m_commands, &DocumentCommands::saveRecipe);
    connect(page, &Page::saveRequested, &m_commands, &DocumentCommands::saveAs);
    connect(page, &Page::scanRequested, this, &MainWindow::scanInTab);
    connect(page, &Page::keepRequested, this, &MainWindow::keepInTab);

    m_stack->addWidget(page);
    const QSignalBlocker untilItHasItsPage(m_tabs);
    const int tab = m_tabs->addTab({});
    m_tabs->setTabData(tab, QVariant::fromValue(page));
    m_tabs->setCurrentIndex(tab);
    refresh();
}

void MainWindow::refresh()
{
    const QList<Page*> all = pages();
    for (int tab = 0; tab < all.size(); ++tab) {
        m_tabs->setTabText(tab, withoutMnemonics(all[tab]->title()));
        m_tabs->setTabToolTip(tab, plainToolTip(all[tab]->paths().join('\n')));
    }

    Page* page = currentPage();
    QWidget* startPage = m_stack->widget(0);
    QWidget* front = page ? page : startPage;
    if (front != m_stack->currentWidget() || front == startPage) {
        m_stack->setCurrentWidget(front);
        front->setFocus();
    }
    m_topBar->setVisible(page != nullptr);
    arrangeTopBar();
    m_menus->setPage(page);
    offerReloading();

    QString title = "Shardwright";
    if (page) {
        // Qt takes a single [*] for the place of its modified mark.
        title.prepend(page->title().replace("[*]", "[*][*]") + " — ");
    }
    setWindowTitle(title);
}

void MainWindow::offerReloading()
{
    std::vector<DocumentPtr> documents;
    if (const Page* page = currentPage()) {
        documents = page->documents();
    }
    const bool isAwaiting = std::ranges::any_of(documents, &Document::isAwaitingTensors);
    if (isAwaiting != m_stack->isHidden()) {
        m_stack->setHidden(isAwaiting);
        m_stack->currentWidget()->setFocus();
    }
    if (isAwaiting) {
        m_staleBanner->showInfo(tr("Opening the saved files…"));
        return;
    }

    const auto stale = std::ranges::find_if(documents, &Document::isStale);
    if (stale == documents.end()) {
        m_staleBanner->hide();
        return;
    }

    const DocumentPtr& document = *stale;
    QString text = tr("The files of %1 have changed since they were opened.").arg(document->name());
    if (!document->steps().empty()) {
        text += tr(" Reloading keeps the pending changes.");
    }
    m_staleBanner->showInfo(text, tr("Reload"), [weak = std::weak_ptr(document)] {
        if (const DocumentPtr alive = weak.lock()) {
            alive->reload();
        }
    });
}

void MainWindow::run(Command command)
{
    if (const Page* page = currentPage(); page && !page->documents().empty()) {
        m_commands.run(command, page->documents().front(), page->offeredFixes());
    }
}

void MainWindow::switchTab(int step)
{
    if (m_tabs->count() > 0) {
        m_tabs->setCurrentIndex((m_tabs->currentIndex() + step + m_tabs->count()) % m_tabs->count());
    }
}

void MainWindow::closeCurrentTab()
{
    if (Page* page = currentPage()) {
        closePage(page);
    }
}

void MainWindow::closePage(Page* page)
{
    confirmClosing({page}, [this, page] {
        m_tabs->removeTab(static_cast<int>(pages().indexOf(page)));
        page->disconnect(this);
        page->deleteLater();
        refresh();
    });
}

std::vector<DocumentPtr> MainWindow::unsavedIn(const QList<Page*>& closing) const
{
    std::vector<DocumentPtr> unsaved;
    for (const Page* page : closing) {
        for (const DocumentPtr& document : page->documents()) {
            const auto keepsIt = [&](Page* other) {
                return !closing.contains(other) && std::ranges::count(other->documents(), document) > 0;
            };
            const bool isListed = std::ranges::count(unsaved, document) > 0;
            if (document->isModified() && !isListed && std::ranges::none_of(pages(), keepsIt)) {
                unsaved.push_back(document);
            }
        }
    }

    return unsaved;
}

void MainWindow::confirmClosing(const QList<Page*>& closing, const std::function<void()>& proceed)
{
    const std::vector<DocumentPtr> unsaved = unsavedIn(closing);
    if (unsaved.empty()) {
        proceed();
        return;
    }
    QStringList names;
    for (const DocumentPtr& document : unsaved) {
        names.append(document->name());
    }

    auto* box = new QMessageBox(QMessageBox::Question, tr("Pending changes"), {},
                                QMessageBox::Save | QMessageBox::Discard | QMessageBox::Cancel, this);
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->setTextFormat(Qt::PlainText);
    box->setText(tr("The changes to %1 have not been saved.").arg(names.join(", ")));
    box->button(QMessageBox::Save)->setText(names.size() == 1 ? tr("&Save…") : tr("&Save the first…"));
    box->button(QMessageBox::Discard)->setText(tr("&Discard"));
    box->setDefaultButton(QMessageBox::Save);
    connect(box, &QDialog::finished, this, [this, closing, proceed, first = unsaved.front()](int answer) {
        if (answer == QMessageBox::Discard) {
            proceed();
        } else if (answer == QMessageBox::Save) {
            m_commands.saveThen(first, [this, closing, proceed] { confirmClosing(closing, proceed); });
        }
    });
    box->open();
}

void MainWindow::saveTabsAndGeometry() const
{
    QList<QStringList> tabs;
    for (const Page* page : pages()) {
        // What a config calls for has no path to open it by.
        if (page->showsDocumentsAlone() && !page->paths().contains(QString())) {
            tabs.append(page->paths());
        }
    }
    settings::setTabs(tabs);
    settings::setLayout("window", saveGeometry());
}

void MainWindow::closeEvent(QCloseEvent* event)
{
    if (!m_mayClose) {
        // With nothing to ask, this sets the flag at once. Otherwise the window is closed again after the answer.
        confirmClosing(pages(), [this] {
            m_mayClose = true;
            QTimer::singleShot(0, this, &QWidget::close);
        });
    }
    event->setAccepted(m_mayClose);
    if (m_mayClose) {
        saveTabsAndGeometry();
    }
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event)
{
    if (event->mimeData()->hasText() || !pathsIn(*event->mimeData()).isEmpty()) {
        event->setDropAction(Qt::CopyAction); // After a "move", the file manager would delete the checkpoint.
        event->accept();
    }
}

void MainWindow::dropEvent(QDropEvent* event)
{
    event->setDropAction(Qt::CopyAction);
    event->accept();
    m_menus->openData(*event->mimeData());
}

} // namespace shardwright::ui
