#include "ui/pages/start_page.h"

#include "ui/dialogs/path_prompts.h"
#include "ui/document/settings.h"
#include "ui/theme/text.h"
#include "ui/widgets/common/parts.h"

#include <QAction>
#include <QFont>
#include <QGridLayout>
#include <QLabel>
#include <QPushButton>
#include <QScrollArea>
#include <QScrollBar>
#include <QShowEvent>
#include <QTimer>
#include <QVBoxLayout>

namespace shardwright::ui {
namespace {

constexpr int startColumnWidth = 380;

QLabel* centred(QLabel* label, const QFont& font)
{
    label->setAlignment(Qt::AlignCenter);
    label->setFont(font);
    return label;
}

} // namespace

StartPage::StartPage(const QList<QAction*>& actions)
    : m_recentTitle(makeLabel(tr("Recent"), "muted")), m_recent(new QVBoxLayout),
      m_models(new ModelTable(makeFoldersButton()))
{
    setObjectName("start");
    QLabel* icon = centred(makeLabel(), font());
    icon->setPixmap(applicationIcon().pixmap(QSize(64, 64), devicePixelRatioF()));
    QLayout* buttons = makeButtons(actions);
    m_recent->setSpacing(0);
    m_recentTitle->setIndent(8);

    auto* content = new QWidget;
    content->setFixedWidth(startColumnWidth);
    QVBoxLayout* column = makeColumn(content, {}, 8);
    column->addStretch(2);
    column->addWidget(icon);
    column->addWidget(centred(makeLabel("Shardwright"), scaledFont(2.1, QFont::DemiBold)));
    column->addWidget(centred(makeParagraph(tr("See inside a checkpoint, and fix it."), "muted"), scaledFont(1.12)));
    column->addSpacing(18);
    column->addLayout(buttons);
    column->addWidget(
        centred(makeParagraph(
                    tr("Or drop a folder or a file here, or paste a path, keys or an error. Ctrl+K finds any command."),
                    "muted"),
                font()));
    column->addSpacing(18);
    column->addWidget(m_recentTitle);
    column->addLayout(m_recent);
    column->addStretch(3);
    QFrame* card = makeCard();
    makeColumn(card, {}, 0)->addWidget(m_models);
    // Every page has the least height of the tallest, and the recent paths would make that more than a small screen's.
    QScrollArea* scrolling = makeScrollArea(content);
    scrolling->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    scrolling->setFixedWidth(startColumnWidth + scrolling->verticalScrollBar()->sizeHint().width());
    QHBoxLayout* row = makeRow({scrolling, card}, 14);
    row->setContentsMargins(14, 0, 0, 0);
    setLayout(row);
    connect(m_models, &ModelTable::openRequested, this, &StartPage::openRequested);
    connect(m_models, &ModelTable::averageRequested, this, &StartPage::averageRequested);
}

QWidget* StartPage::makeFoldersButton()
{
    QPushButton* button = makeButton(tr("Folders ▾"), "modelFolders", this, [] {});
    auto* menu = new QMenu(button);
    connect(menu, &QMenu::aboutToShow, this, [this, menu] { fillFoldersMenu(*menu); });
    button->setMenu(menu);
    return button;
}

void StartPage::fillFoldersMenu(QMenu& menu)
{
    const auto toggle = [this](const QString& folder) {
        QStringList folders = settings::modelFolders();
        if (!folders.removeOne(folder)) {
            folders.append(folder);
        }
        settings::setModelFolders(folders);
        searchForModels();
    };
    menu.clear();
    menu.addAction(tr("Also look in…"), this, [this, toggle] { askForFolder(this, tr("Look for models in"), toggle); });
    for (const QString& folder : settings::modelFolders()) {
        const QString text = tr("Stop looking in %1").arg(withoutMnemonics(shown(folder.toStdString())));
        menu.addAction(text, this, [toggle, folder] { toggle(folder); });
    }
}

void StartPage::searchForModels()
{
    m_models->search([added = settings::modelFolders()] {
        std::vector<Path> folders = usualModelFolders();
        for (const QString& folder : added) {
            folders.push_back(toPath(folder));
        }
        return folders;
    });
}

void StartPage::hideEvent(QHideEvent* /*event*/)
{
    m_models->stop();
}

QLayout* StartPage::makeButtons(const QList<QAction*>& actions)
{
    constexpr int columns = 2;
    auto* grid = new QGridLayout;
    grid->setSpacing(cardGap);
    for (int i = 0; i < actions.size(); ++i) {
        QAction* action = actions[i];
        const char* role = i == 0 ? "primary" : "";
        QPushButton* button =
            makeButton(action->iconText(), qPrintable(action->objectName()), action, &QAction::trigger, role);
        button->setMinimumHeight(44);
        button->setFont(scaledFont(1.08));
        const bool isAloneInRow = i + 1 == actions.size() && i % columns == 0;
        grid->addWidget(button, i / columns, i % columns, 1, isAloneInRow ? columns : 1);
    }
    setFocusProxy(grid->itemAt(0)->widget());
    return grid;
}

void StartPage::showEvent(QShowEvent* /*event*/)
{
    // The page is also shown for a moment while a first checkpoint opens, which the search should not slow.
    constexpr int delay = 200;
    QTimer::singleShot(delay, this, [this] {
        if (isVisible()) {
            searchForModels();
        }
    });

    const QStringList paths = settings::recentPaths();
    m_recentTitle->setVisible(!paths.isEmpty());
    clearLayout(m_recent);
    for (const QString& path : paths) {
        const QString text =
            fontMetrics().elidedText(shown(path.toStdString()), Qt::ElideMiddle, startColumnWidth - 24);
        QPushButton* button =
            makeButton(withoutMnemonics(text), "recent", this, [this, path] { Q_EMIT openRequested({path}); }, "link");
        button->setToolTip(plainToolTip(path));
        m_recent->addWidget(button);
    }
}

} // namespace shardwright::ui
