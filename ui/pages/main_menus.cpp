#include "ui/pages/main_menus.h"

#include "core/storage/storages.h"
#include "core/tasks/destinations.h"
#include "shardwright/analysis/summary.h"
#include "ui/dialogs/command_palette.h"
#include "ui/dialogs/drop_dialog.h"
#include "ui/dialogs/help_dialog.h"
#include "ui/dialogs/hub_dialog.h"
#include "ui/dialogs/path_prompts.h"
#include "ui/dialogs/remote_dialog.h"
#include "ui/dialogs/rename_dialog.h"
#include "ui/dialogs/size_fit_dialog.h"
#include "ui/dialogs/step_dialogs.h"
#include "ui/document/pasted.h"
#include "ui/document/settings.h"
#include "ui/theme/text.h"

#include <QAction>
#include <QActionGroup>
#include <QClipboard>
#include <QCoreApplication>
#include <QGuiApplication>
#include <QKeySequence>
#include <QMenu>
#include <QMessageBox>
#include <QMimeData>
#include <QUrl>

#include <utility>

namespace shardwright::ui {
namespace {

void setAllEnabled(const QList<QAction*>& actions, bool enabled)
{
    for (QAction* action : actions) {
        action->setEnabled(enabled);
    }
}

/// Empty if the clipboard has only a path or a few words.
QString errorInClipboard()
{
    const QString text = QGuiApplication::clipboard()->text();
    return looksLikePath(text) ? QString() : text;
}

} // namespace

QStringList pathsIn(const QMimeData& data)
{
    QStringList paths;
    for (const QUrl& url : data.urls()) {
        if (url.isLocalFile()) {
            paths.append(url.toLocalFile());
        } else if (const QString link = url.toString(QUrl::FullyEncoded); !isLocal(toPath(link))) {
            // Only a web address is percent-encoded.
            paths.append(isRemote(toPath(link)) ? link : url.adjusted(QUrl::RemovePath).toString() + url.path());
        }
    }

    const QString text = cleanTypedPath(data.text());
    if (paths.isEmpty() && looksLikePath(text)) {
        paths.append(text);
    }
    return paths;
}

MainMenus::MainMenus(MainWindow* window) : QObject(window), m_window(window)
{
    addFileMenu();
    addEditMenu();
    addViewMenu();
    addHelpMenu();
}

QAction* MainMenus::add(QMenu* menu, const QString& text, const char* name, const QKeySequence& keys,
                        std::function<void()> action)
{
    QAction* added = menu->addAction(text, keys, this, std::move(action));
    added->setObjectName(name);
    return added;
}

QAction* MainMenus::makeBarMenu(const QString& text, const char* name)
{
    QAction* action = (new QMenu(m_window))->menuAction();
    action->setIconText(text);
    action->setObjectName(name);
    return action;
}

DocumentPtr MainMenus::document() const
{
    return m_window->currentPage()->documents().front();
}

void MainMenus::openData(const QMimeData& data)
{
    const QStringList paths = pathsIn(data);
    if (paths.isEmpty() && !data.text().trimmed().isEmpty()) {
        m_window->openText(data.text());
    }
    m_window->open(paths);
}

void MainMenus::addFileMenu()
{
    QMenu* menu = m_window->menuBar()->addMenu(tr("&File"));
    addOpeningActions(menu);
    menu->addSeparator();
    addSavingActions(menu);
    menu->addSeparator();
    addExportMenu(menu);
    menu->addSeparator();
    m_needPage +=
        add(menu, tr("Close &tab"), "closeTab", Qt::CTRL | Qt::Key_W, [this] { m_window->closeCurrentTab(); });
    add(menu, tr("&Quit"), "quit", Qt::CTRL | Qt::Key_Q, [this] { m_window->close(); });
}

void MainMenus::addOpeningActions(QMenu* menu)
{
    const PathReceiver open = [this](const QString& path) { m_window->open({path}); };
    m_openFolder = add(menu, tr("&Open folder…"), "openFolder", QKeySequence::Open,
                       [this, open] { askForFolder(m_window, tr("Open a model's folder"), open); });
    m_openFile = add(menu, tr("Open &file…"), "openFile", Qt::CTRL | Qt::SHIFT | Qt::Key_O,
                     [this, open] { askForCheckpointFile(m_window, open); });
    m_openHub = add(menu, tr("Open from the &Hub…"), "openHub", Qt::CTRL | Qt::SHIFT | Qt::Key_H,
                    [this, open] { askForHubModel(m_window, open); });
    m_openRemote = add(menu, tr("Open from a ser&ver or a bucket…"), "openRemote", Qt::CTRL | Qt::SHIFT | Qt::Key_R,
                       [this, open] { (new RemoteDialog(RemoteDialog::Purpose::Open, {}, open, m_window))->open(); });
    QMenu* recent = menu->addMenu(tr("Open &recent"));
    connect(menu, &QMenu::aboutToShow, this, [this, recent] { fillRecentMenu(*recent); });
    QAction* pasting =
        add(menu, tr("&Paste a path, keys or an error"), "paste", QKeySequence::Paste, [this] { paste(); });
    m_example = add(menu, tr("Open the ex&ample"), "example", {}, [this] { m_window->openExample(); });
    m_compare = add(menu, tr("&Compare…"), "compare", Qt::CTRL | Qt::Key_D, [this] { m_window->askToCompare(); });
    m_needDocument += add(menu, tr("Compare &with its config"), "compareExpected", Qt::CTRL | Qt::SHIFT | Qt::Key_D,
                          [this] { m_window->compareWithConfig(); });
    m_explain = add(menu, tr("Expla&in an error"), "explain", Qt::CTRL | Qt::Key_E,
                    [this] { m_window->explain(errorInClipboard()); });

    m_openMenu = makeBarMenu(tr("Open ▾"), "openMenu");
    m_openMenu->menu()->addActions({m_openFolder, m_openFile, m_openHub, m_openRemote, recent->menuAction(), pasting});
    connect(m_openMenu->menu(), &QMenu::aboutToShow, this, [this, recent] { fillRecentMenu(*recent); });

    // The icon text is what an action's button says.
    m_openFolder->setIconText(tr("Open folder"));
    m_openFile->setIconText(tr("Open file"));
    m_openHub->setIconText(tr("Open from the Hub"));
    m_openRemote->setIconText(tr("Open over SSH or S3"));
    m_compare->setIconText(tr("Compare"));
    m_explain->setIconText(tr("Paste an error"));
}

void MainMenus::addSavingActions(QMenu* menu)
{
    const auto addCommand = [&](const QString& text, const char* name, const QKeySequence& keys, Command command) {
        return add(menu, text, name, keys, [this, command] { m_window->run(command); });
    };
    m_save = addCommand(tr("&Save…"), "save", QKeySequence::Save, Command::Save);
    m_save->setIconText(tr("Save…"));
    m_needDocument += m_save;
    m_needDocument += addCommand(tr("&Load recipe…"), "loadRecipe", Qt::CTRL | Qt::Key_L, Command::LoadRecipe);
    m_needSteps += addCommand(tr("Save r&ecipe…"), "saveRecipe", {}, Command::SaveRecipe);
    m_needSteps += addCommand(tr("Copy as co&mmand"), "copyCommand", {}, Command::CopyCommand);
    m_needSteps += addCommand(tr("Copy the renames as P&ython"), "copyPython", {}, Command::CopyPython);
}

void MainMenus::addExportMenu(QMenu* menu)
{
    QMenu* destinations = menu->addMenu(tr("E&xport for"));
    m_exportMenu = destinations->menuAction();
    m_exportMenu->setIconText(tr("Export for ▾"));
    m_exportMenu->setObjectName("exportMenu");
    m_needDocument += m_exportMenu;
    for (const std::string& name : exportDestinations()) {
        m_needDocument +=
            add(destinations, shown(name), ("export " + name).c_str(), {}, [this, name] { m_window->exportFor(name); });
    }
}

void MainMenus::addEditMenu()
{
    QMenu* menu = m_window->menuBar()->addMenu(tr("&Edit"));
    m_undo = add(menu, {}, "undoEdit", QKeySequence::Undo, [this] { document()->undo(); });
    m_redo = add(menu, {}, "redoEdit", {}, [this] { document()->redo(); });
    m_redo->setShortcuts({Qt::CTRL | Qt::SHIFT | Qt::Key_Z, Qt::CTRL | Qt::Key_Y});
    menu->addSeparator();

    const auto openDrop = [this](DropDialog::Matches matches) {
        auto* dialog = new DropDialog(document(), matches, {}, m_window);
        dialog->open();
    };
    const qsizetype firstEdit = menu->actions().size();
    m_needDocument +=
        add(menu, tr("Re&name by pattern…"), "rename", Qt::CTRL | Qt::Key_R, [this] { openRenameDialog({}); });
    m_needDocument += add(menu, tr("Find and re&place…"), "findAndReplace", Qt::CTRL | Qt::Key_H,
                          [this] { openRenameDialog({.text = true}); });
    m_needDocument +=
        add(menu, tr("&Drop by pattern…"), "drop", {}, [openDrop] { openDrop(DropDialog::Matches::AreDropped); });
    m_needDocument +=
        add(menu, tr("&Keep by pattern…"), "keep", {}, [openDrop] { openDrop(DropDialog::Matches::AreKept); });

    StepGroup group = StepGroup::Names;
    QMenu* groupMenu = menu;
    for (const StepType* type : stepsWithDialog()) {
        if (group != type->group) {
            group = type->group;
            groupMenu = menu;
            if (group == StepGroup::Adapters) {
                groupMenu = menu->addMenu(tr("&LoRA"));
            } else if (group == StepGroup::Shapes) {
                groupMenu = menu->addMenu(tr("&Shapes"));
            } else {
                menu->addSeparator();
            }
        }
        m_needDocument +=
            add(groupMenu, menuTextOf(*type), type->op.c_str(), {}, [this, type] { startStep(type->op); });
    }
    m_needDocument += add(menu, tr("Quantize to fit a size…"), "fitSize", {}, [this] {
        auto* dialog = new SizeFitDialog(document(), {}, m_window);
        dialog->open();
    });

    m_moreMenu = makeBarMenu(tr("More ▾"), "moreMenu");
    m_needDocument += m_moreMenu;
    for (QAction* action : menu->actions().mid(firstEdit)) {
        if (QStringList{"rename", "untie", "quantize"}.contains(action->objectName())) {
            action->setIconText(action->text().remove('&').remove(u'…').section(' ', 0, 0));
            m_verbs.append(action);
        } else {
            m_moreMenu->menu()->addAction(action);
        }
    }

    menu->addSeparator();
    m_needPage +=
        add(menu, tr("&Filter"), "find", QKeySequence::Find, [this] { m_window->currentPage()->focusFilter(); });
}

void MainMenus::addViewMenu()
{
    QMenu* menu = m_window->menuBar()->addMenu(tr("&View"));
    QAction* palette = add(menu, tr("All &commands…"), "palette", {}, [this] { showPalette(); });
    palette->setShortcuts({Qt::CTRL | Qt::Key_K, Qt::CTRL | Qt::SHIFT | Qt::Key_P});
    menu->addSeparator();

    // Qt's standard keys for these leave out Ctrl+Shift+Tab as most keyboards send it.
    QAction* next = add(menu, tr("&Next tab"), "nextTab", {}, [this] { m_window->switchTab(1); });
    next->setShortcuts({Qt::CTRL | Qt::Key_Tab, Qt::CTRL | Qt::Key_PageDown});
    QAction* previous = add(menu, tr("&Previous tab"), "previousTab", {}, [this] { m_window->switchTab(-1); });
    previous->setShortcuts({Qt::CTRL | Qt::SHIFT | Qt::Key_Tab, Qt::CTRL | Qt::Key_PageUp});
    m_needPage += {next, previous};
    menu->addSeparator();

    auto* themes = new QActionGroup(this);
    const auto addTheme = [&](const QString& text, const char* name, ThemeMode mode) {
        QAction* action = add(menu, text, name, {}, [mode] {
            settings::setTheme(mode);
            applyTheme(mode);
        });
        action->setCheckable(true);
        action->setChecked(settings::theme() == mode);
        themes->addAction(action);
    };
    addTheme(tr("The &system's theme"), "systemTheme", ThemeMode::System);
    addTheme(tr("&Light theme"), "lightTheme", ThemeMode::Light);
    addTheme(tr("&Dark theme"), "darkTheme", ThemeMode::Dark);
}

void MainMenus::addHelpMenu()
{
    QMenu* menu = m_window->menuBar()->addMenu(tr("&Help"));
    add(menu, tr("&Manual"), "manual", Qt::Key_F1, [this] { showManual(m_window); });
    add(menu, tr("&Keys"), "keys", Qt::SHIFT | Qt::Key_F1, [this] { showKeys(*m_window->menuBar(), m_window); });
    add(menu, tr("&About Shardwright"), "about", {}, [this] { showAbout(); });
}

void MainMenus::fillRecentMenu(QMenu& menu)
{
    menu.clear();
    for (const QString& path : settings::recentPaths()) {
        menu.addAction(withoutMnemonics(shown(path.toStdString())), this, [this, path] { m_window->open({path}); });
    }
    menu.setEnabled(!menu.isEmpty());
}

void MainMenus::paste()
{
    if (const QMimeData* data = QGuiApplication::clipboard()->mimeData()) {
        openData(*data);
    }
}

void MainMenus::openRenameDialog(const RenameRule& rule)
{
    auto* dialog = new RenameDialog(document(), rule, {}, m_window);
    dialog->open();
}

void MainMenus::startStep(const std::string& op)
{
    if (op == "merge-lora" && isMostlyAdapter(*document()->current())) {
        m_window->mergeIntoBase(*document());
    } else {
        openStepDialog(op, {document(), {}, m_window});
    }
}

void MainMenus::showPalette()
{
    // Of equal matches the first wins, and a page's buttons include those that remove a step without asking.
    QList<PaletteCommand> commands = commandsIn(*m_window->menuBar());
    if (const Page* page = m_window->currentPage()) {
        commands += buttonsOn(*page, tr("This page"));
    }
    auto* palette = new CommandPalette(std::move(commands), m_window);
    palette->open();
}

void MainMenus::showAbout()
{
    const QString text =
        tr("Shardwright %1\nAn inspector and editor for ML checkpoints.\nMIT licence. Built with Qt %2.");
    QMessageBox::about(m_window, tr("About Shardwright"), text.arg(QCoreApplication::applicationVersion(), qVersion()));
}

void MainMenus::setPage(const Page* page)
{
    const Document* current = nullptr;
    QString undoText;
    QString redoText;
    if (page && !page->documents().empty()) {
        current = page->documents().front().get();
        undoText = withoutMnemonics(current->undoText());
        redoText = withoutMnemonics(current->redoText());
    }
    m_undo->setText(tr("&Undo %1").arg(undoText).trimmed());
    m_redo->setText(tr("&Redo %1").arg(redoText).trimmed());
    m_undo->setEnabled(current && current->canUndo());
    m_redo->setEnabled(current && current->canRedo());

    const bool hasSteps = current && (!current->steps().empty() || current->isModified());
    setAllEnabled(m_needPage, page != nullptr);
    setAllEnabled(m_needDocument, current != nullptr);
    setAllEnabled(m_needSteps, hasSteps);
}

} // namespace shardwright::ui
