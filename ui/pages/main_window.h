#pragma once

#include "ui/document/opener.h"
#include "ui/pages/document_commands.h"
#include "ui/pages/page.h"

#include <QCloseEvent>
#include <QDragEnterEvent>
#include <QDropEvent>
#include <QMainWindow>
#include <QStackedWidget>
#include <QTabBar>

namespace shardwright::ui {

class MainMenus;

/// Hosts the pages as tabs.
class MainWindow : public QMainWindow {
    Q_OBJECT

public:
    MainWindow();

    /// Two paths are compared, and any other number get a tab each.
    void open(const QStringList& paths);
    void openExample();
    /// Opens what was open when the window was last closed, apart from what would need the network.
    void restoreTabs();
    void askToCompare();
    void exportFor(const std::string& destination);
    /// Compares the checkpoint in front with what its config calls for.
    void compareWithConfig();
    /// Shows the page for a loader's error, with the current checkpoint if there is one.
    void explain(const QString& log = {});

    /// Opens an index or a list of keys as a tab, and explains any other text.
    void openText(const QString& text);
    /// Asks for the base model of an open adapter, and previews the merge on that.
    void mergeIntoBase(const Document& adapter);
    /// Null on the start page.
    Page* currentPage() const;
    void run(Command command);
    void closeCurrentTab();
    void switchTab(int step);

protected:
    bool focusNextPrevChild(bool next) override;
    void resizeEvent(QResizeEvent* event) override;
    void closeEvent(QCloseEvent* event) override;
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;

private:
    QWidget* makeTopBar();
    /// The tabs stand beside the buttons while there is room, and otherwise under them.
    void arrangeTopBar();
    QPushButton* makeBarButton(QAction* action, const char* role = "");
    QList<Page*> pages() const;
    void average(const QStringList& paths);
    /// Goes to the tab that shows just these documents, and adds one if there is none.
    void showDocuments(const std::vector<DocumentPtr>& documents);
    /// Gives a document a tab of its own, without going there.
    void keepInTab(const DocumentPtr& document);
    void scanInTab(const DocumentPtr& document);
    void addPage(Page* page);
    void closePage(Page* page);
    void refresh();
    void offerReloading();
    /// The modified documents that no page but these shows.
    std::vector<DocumentPtr> unsavedIn(const QList<Page*>& closing) const;
    /// Calls `proceed` at once if no changes would be lost, and otherwise once the user agrees.
    void confirmClosing(const QList<Page*>& closing, const std::function<void()>& proceed);
    void saveTabsAndGeometry() const;

    QTabBar* m_tabs = new QTabBar;
    QStackedWidget* m_stack = new QStackedWidget;
    Banner* m_banner = new Banner("banner");
    Banner* m_staleBanner = new Banner("stale");
    Opener m_opener;
    DocumentCommands m_commands{this, m_banner};
    MainMenus* m_menus;
    QWidget* m_topBar;
    bool m_mayClose = false;
};

} // namespace shardwright::ui
