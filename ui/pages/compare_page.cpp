#include "ui/pages/compare_page.h"

#include "core/compare/group_rename.h"
#include "core/model/key_roles.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/keys/pattern.h"
#include "ui/dialogs/rename_dialog.h"
#include "ui/pages/node_actions.h"
#include "ui/widgets/common/progress_strip.h"

#include <QAbstractButton>
#include <QAbstractItemModel>
#include <QAction>
#include <QFont>
#include <QFrame>
#include <QHBoxLayout>
#include <QItemSelectionModel>
#include <QKeySequence>
#include <QLabel>
#include <QLayout>
#include <QMenu>
#include <QPushButton>
#include <QSizePolicy>
#include <QVBoxLayout>

#include <fmt/format.h>

#include <algorithm>

namespace shardwright::ui {
namespace {

/// Gives a button that shows only a symbol its shortcut, and words for its tool tip and for screen readers.
void describeSymbolButton(QPushButton* button, const QString& description, const QKeySequence& keys)
{
    button->setShortcut(keys);
    button->setAccessibleName(description);
    button->setToolTip(QString("%1 (%2)").arg(description, keys.toString(QKeySequence::NativeText)));
}

} // namespace

ComparePage::ComparePage(const DocumentPtr& left, const DocumentPtr& right)
    : Page({left, right}), m_values(makeButton(tr("Compare values"), "compareValues", this, &ComparePage::compare)),
      m_applyAll(makeButton({}, "applyAll", this, &ComparePage::applyAllFixes)),
      m_filter(new FilterEdit(tr("Filter      Ctrl+F"))),
      m_fold(makeButton(tr("Fold repeats"), "fold", this, &ComparePage::rebuildTree)),
      m_view(new KeyTreeView(m_model, "differences", tr("Differences")))
{
    QVBoxLayout* column = makeColumn(this, {}, cardGap);
    column->addWidget(makeHeading());
    column->addWidget(new ProgressStrip(m_diffJob, tr("Comparing…")));
    column->addWidget(m_suggestions);
    column->addWidget(makeSplitter("compare", Qt::Horizontal, makeTreeCard(), m_valuePanel, {8800, 3700}), 1);
    column->addWidget(m_settings);
    connect(m_values, &QPushButton::clicked, m_settings, &SettingsDiffPanel::collapse); // The values need the room.
    column->addWidget(m_pendingCard);
    connectSuggestions();
    fillPendingCard();
    m_values->setCheckable(true);
    setFocusProxy(m_view);

    connect(m_valuePanel, &ValueDiffPanel::exploreRequested, this, &ComparePage::explore);
    connect(m_view->selectionModel(), &QItemSelectionModel::currentChanged, this, &ComparePage::showCurrentValues);
    for (const DocumentPtr& document : documents()) {
        connect(document.get(), &Document::changed, this, &ComparePage::compare);
    }
    connect(&m_diffJob, &Job::failed, this, &ComparePage::handleFailedComparison);
    connect(&m_treeJob, &Job::failed, this, &Page::failed);
    connect(&m_pairJob, &Job::failed, this, &Page::failed);
    // Cards that belong to an earlier state must not be applied to this one.
    connect(&m_diffJob, &Job::runningChanged, m_suggestions, &QWidget::setDisabled);
    connect(&m_diffJob, &Job::runningChanged, m_applyAll, &QWidget::setDisabled);
    showSides();
}

QWidget* ComparePage::makeHeading()
{
    QWidget* leftTitle = makeSideTitle(Left, tr("Left, being fixed"), Qt::AlignLeft);
    QPushButton* browseLeft = makeBrowseButton(Left, "browseLeft", tr("Browse the left side"));
    QPushButton* swap = makeButton(tr("Swap"), "swap", this, &ComparePage::swapSides);
    QPushButton* browseRight = makeBrowseButton(Right, "browseRight", tr("Browse the right side"));
    QWidget* rightTitle = makeSideTitle(Right, tr("Right, the reference"), Qt::AlignRight);
    m_applyAll->hide();

    QHBoxLayout* row = makeRow({leftTitle, m_applyAll, browseLeft, swap, m_values, browseRight, rightTitle});
    row->setStretch(0, 1);
    row->setStretch(row->count() - 1, 1);
    row->setContentsMargins(16, 10, 16, 10);
    QFrame* card = makeCard();
    card->setLayout(row);
    return card;
}

QWidget* ComparePage::makeSideTitle(Side side, const QString& caption, Qt::Alignment edge)
{
    QLabel* label = makeLabel(caption, "muted");
    label->setFont(scaledFont(0.88));
    label->setAlignment(edge);
    m_names[side] = new ElidedLabel(scaledFont(1.2, QFont::DemiBold));
    m_names[side]->setAlignment(edge);

    auto* widget = new QWidget;
    widget->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    QVBoxLayout* column = makeColumn(widget, {}, 2);
    column->addWidget(label);
    column->addWidget(m_names[side]);
    return widget;
}

QPushButton* ComparePage::makeBrowseButton(Side side, const char* name, const QString& description)
{
    const auto browse = [this, side] { Q_EMIT openRequested({paths().at(side)}); };
    QPushButton* button = makeButton(tr("Browse"), name, this, browse, "quiet");
    button->setAccessibleName(description);
    return button;
}

void ComparePage::connectSuggestions()
{
    connect(m_suggestions, &SuggestionList::applyRequested, this,
            [this](const Suggestion& chosen) { documents().front()->apply(chosen.steps); });
    connect(m_suggestions, &SuggestionList::previewRequested, this,
            [this](const Suggestion& chosen) { previewSteps(shown(chosen.title), chosen.steps); });
    connect(m_suggestions, &SuggestionList::showRequested, this, &ComparePage::showOnly);
}

void ComparePage::fillPendingCard()
{
    connect(m_pending, &PendingPanel::requested, this, &Page::requested);
    connect(m_pending, &PendingPanel::editRequested, this, &ComparePage::editStep);

    QLabel* title = makeLabel(tr("Pending changes"));
    title->setFont(scaledFont(1.08, QFont::DemiBold));
    QHBoxLayout* row = makeRow({title, m_pending}, 16);
    row->setContentsMargins(14, 6, 10, 6);
    row->setStretch(1, 1);
    m_pendingCard->setLayout(row);
}

QWidget* ComparePage::makeTreeCard()
{
    QHBoxLayout* tools = makeRow({}, 6);
    for (std::size_t i = 0; i < allDiffStates.size(); ++i) {
        m_counts[i] = makeCountChip(allDiffStates[i]);
        tools->addWidget(m_counts[i]);
    }
    tools->addSpacing(16);

    QPushButton* pair = makePairButton();
    m_fold->setCheckable(true);
    m_fold->setChecked(true);
    QPushButton* previous = makeButton("↑", "previous", this, &ComparePage::goToPreviousDifference);
    describeSymbolButton(previous, tr("Previous difference"), Qt::SHIFT | Qt::Key_F7);
    QPushButton* next = makeButton("↓", "next", this, &ComparePage::goToNextDifference);
    describeSymbolButton(next, tr("Next difference"), Qt::Key_F7);
    tools->addLayout(makeRow({m_filter, pair, m_fold, previous, next}), 1);
    tools->setContentsMargins(10, 0, 10, 0);
    m_filterFault->setIndent(12);
    m_filterFault->hide();

    QAction* rename = m_view->addAction(tr("Rename…"), QKeySequence(Qt::Key_F2), this, &ComparePage::renameCurrent);
    rename->setShortcutContext(Qt::WidgetShortcut);
    m_view->setContextMenuPolicy(Qt::CustomContextMenu);
    connect(m_view, &QWidget::customContextMenuRequested, this, &ComparePage::showMenu);
    m_pairingHint->setObjectName("pairingHint");
    m_pairingHint->setText(tr("Is a tensor on both sides under different names? Click its “only left” row, Ctrl+click "
                              "its “only right” row, and press Pair."));
    m_pairingHint->setIndent(12);
    m_pairingHint->hide();
    connect(m_filter, &FilterEdit::filterChanged, this, &ComparePage::rebuildTree);
    connect(m_filter, &FilterEdit::left, m_view, &KeyTreeView::enter);

    QFrame* card = makeCard();
    QVBoxLayout* column = makeColumn(card, {1, 10, 1, 6}, 4);
    column->addLayout(tools);
    column->addWidget(m_filterFault);
    column->addWidget(m_view, 1);
    column->addWidget(m_pairingHint);
    return card;
}

ChipButton* ComparePage::makeCountChip(DiffState state) const
{
    auto* chip = new ChipButton([state] { return colorOf(state); }, shown(diffStateName(state)));
    chip->setObjectName(chip->text());
    chip->setToolTip(tr("Show only these"));
    chip->setCheckable(true);
    chip->setCursor(Qt::PointingHandCursor);
    connect(chip, &QAbstractButton::clicked, this, &ComparePage::rebuildTree);
    return chip;
}

/// Also adds the same command to the tree's context menu.
QPushButton* ComparePage::makePairButton()
{
    QAction* action =
        m_view->addAction(tr("Pair these two…"), QKeySequence(Qt::CTRL | Qt::Key_P), this, &ComparePage::pairSelected);
    QPushButton* button = makeButton(tr("Pair…"), "pair", this, &ComparePage::pairSelected);
    button->setToolTip(tr("Select a row that only the left has and one that only the right has, with "
                          "Ctrl+click.\nYou get the rule that pairs them and all like them."));

    const auto enablePairing = [this, action, button] {
        action->setEnabled(selectedPair().has_value());
        button->setEnabled(action->isEnabled());
    };
    enablePairing();
    connect(m_view->selectionModel(), &QItemSelectionModel::selectionChanged, this, enablePairing);
    connect(m_model, &QAbstractItemModel::modelReset, this, enablePairing);
    return button;
}

void ComparePage::focusFilter()
{
    m_filter->setFocus();
    m_filter->selectAll();
}

Recipe ComparePage::offeredFixes() const
{
    // The fixes may belong to an earlier state.
    if (m_diffJob.isRunning() || documents().front()->isBusy()) {
        return {};
    }
    return m_fixes;
}

void ComparePage::showSides()
{
    for (std::size_t side = 0; side < m_names.size(); ++side) {
        m_names[side]->setFullText(documents()[side]->name());
        m_names[side]->setToolTip(plainToolTip(fromPath(documents()[side]->opened()->origin)));
    }
    m_pending->setDocument(documents().front());
    compare();
}

void ComparePage::swapSides()
{
    swapDocuments();
    showSides();
}

void ComparePage::applyAllFixes()
{
    documents().front()->apply(m_fixes);
}

void ComparePage::compare()
{
    m_pendingCard->setVisible(!documents().front()->steps().empty() || documents().front()->hasHistory());
    m_settings->compare(documents().front()->current(), documents().back()->current(), m_values->isChecked());
    m_diffJob.start(
        [left = documents().front()->edited(), right = documents().back()->edited(),
         readsValues = m_values->isChecked(), onFallback = problemsFromWorker()](const Monitor& monitor) {
            Diff found = diffCheckpoints(left.current, right.current, monitor);
            if (readsValues) {
                found = compareNearby(found, left, right, onFallback, monitor);
            }
            const auto diff = shareLarge(std::move(found));
            return Comparison{diff, suggestFor(*diff, monitor), mapByLayer(diff->values)};
        },
        [this](Comparison comparison) { showComparison(std::move(comparison)); });
}

void ComparePage::handleFailedComparison(const Problem& problem)
{
    if (problem.code != ErrorCode::Cancelled) {
        Q_EMIT failed(problem);
    }
    if (m_values->isChecked()) { // The keys alone can still be compared.
        m_values->setChecked(false);
        compare();
    }
}

void ComparePage::showComparison(Comparison comparison)
{
    m_diff = std::move(comparison.diff);
    addRemarks(comparison.suggestions);
    m_fixes = fixesIn(comparison.suggestions);

    // The panel for values needs the room of the columns that say least.
    m_valuePanel->showDiff(m_diff, std::move(comparison.layers));
    const bool showsValues = !m_valuePanel->isHidden();
    m_view->setColumnHidden(DiffModel::Difference, !showsValues);
    for (const int column :
         {DiffModel::LeftShape, DiffModel::RightShape, DiffModel::LeftDType, DiffModel::RightDType}) {
        m_view->setColumnHidden(column, showsValues);
    }

    m_suggestions->showSuggestions(comparison.suggestions);
    const auto fixes = std::ranges::count(comparison.suggestions, Suggestion::Kind::Fix, &Suggestion::kind);
    m_applyAll->setText(tr("Apply all %1 fixes").arg(fixes));
    m_applyAll->setVisible(fixes > 1);

    showCounts();
    rebuildTree();
}

void ComparePage::addRemarks(std::vector<Suggestion>& suggestions) const
{
    if (const std::optional<Problem> gap = m_diff->whyIncomplete()) {
        suggestions.push_back({.title = tr("Not everything could be compared").toStdString(),
                               .reason = gap->headline(),
                               .evidence = m_diff->uncompared});
    } else if (suggestions.empty()) {
        QString reason = tr("No shape that both sides know differs. Values were not compared.");
        if (m_diff->hasValues) {
            reason = tr("So do the values of %1.").arg(shown(countOf(m_diff->values.size(), "tensor")));
        }
        if (documents().front()->isModified()) {
            reason += tr(" Save to write the fixed checkpoint.");
        }
        suggestions.push_back({.title = tr("All keys match").toStdString(), .reason = reason.toStdString()});
    }

    for (const std::string& warning : m_diff->warnings) {
        suggestions.push_back({.title = tr("About this comparison").toStdString(), .reason = warning});
    }
}

void ComparePage::showCounts()
{
    const bool hasRoomForZeros = m_valuePanel->isHidden();
    m_pairingHint->setVisible(m_diff->count(DiffState::OnlyLeft) > 0 && m_diff->count(DiffState::OnlyRight) > 0);
    for (std::size_t i = 0; i < allDiffStates.size(); ++i) {
        const DiffState state = allDiffStates[i];
        const std::size_t count = m_diff->count(state);
        const bool wasCompared = state != DiffState::Values || m_diff->hasValues;
        ChipButton* chip = m_counts[i];
        chip->setText(shown(fmt::format("{}  {}", diffStateName(state), groupDigits(count))));
        chip->setEnabled(count > 0);
        chip->setVisible(count > 0 || (hasRoomForZeros && wasCompared));
        if (count == 0) {
            chip->setChecked(false);
        }
    }
}

void ComparePage::showCurrentValues()
{
    const DiffTree& tree = *m_model->tree();
    // The tree lags behind while it is being built for a new diff.
    if (tree.diff != m_diff || tree.worstValues.empty()) {
        return;
    }
    if (const std::optional<std::size_t> pair = tree.worstValues[m_view->currentNode()]) {
        m_valuePanel->showPair(*pair);
    }
}

void ComparePage::rebuildTree()
{
    m_filterFault->setText(m_filter->fault());
    m_filterFault->setVisible(!m_filter->fault().isEmpty());
    if (!m_diff) {
        return;
    }

    DiffTreeOptions options{.filter = m_filter->filter(),
                            .layout = m_fold->isChecked() ? TreeLayout::Folded : TreeLayout::Nested};
    for (std::size_t i = 0; i < allDiffStates.size(); ++i) {
        if (m_counts[i]->isChecked()) {
            options.states.add(allDiffStates[i]);
        }
    }

    if (m_diff->rows.empty()) {
        m_view->setEmptyText(tr("Neither side has any tensors."));
    } else {
        m_view->setEmptyText(tr("No row matches. Clear the filter, or switch off a count above."));
    }
    m_treeJob.start([diff = m_diff, options](const Monitor& monitor) { return buildDiffTree(diff, options, monitor); },
                    [this](DiffTree tree) {
                        m_view->setShowsMatches(tree.positions.size() != tree.diff->rows.size());
                        m_model->setTree(shareLarge(std::move(tree)));
                    });
}

void ComparePage::showOnly(DiffState state)
{
    for (std::size_t i = 0; i < allDiffStates.size(); ++i) {
        m_counts[i]->setChecked(allDiffStates[i] == state);
    }
    rebuildTree();
}

void ComparePage::goToDifference(bool backwards)
{
    const KeyTree::NodeId from = m_view->selectionModel()->hasSelection() ? m_view->currentNode() : KeyTree::root;
    if (const KeyTree::NodeId node = m_model->tree()->nextDifference(from, backwards); node != KeyTree::root) {
        m_view->selectNode(node);
    }
}

std::optional<std::pair<const DiffRow*, const DiffRow*>> ComparePage::selectedPair() const
{
    const std::vector<KeyTree::NodeId> nodes = m_view->selectedNodes();
    if (nodes.size() != 2) {
        return std::nullopt;
    }

    const DiffRow* left = &m_model->tree()->firstRow(nodes[0]);
    const DiffRow* right = &m_model->tree()->firstRow(nodes[1]);
    if (!left->left) {
        std::swap(left, right);
    }
    if (!left->states.has(DiffState::OnlyLeft) || !right->states.has(DiffState::OnlyRight)) {
        return std::nullopt;
    }
    return std::pair(left, right);
}

void ComparePage::pairSelected()
{
    const auto rows = selectedPair();
    if (!rows) {
        return;
    }
    m_pairJob.start([diff = m_model->tree()->diff, left = rows->first, right = rows->second](
                        const Monitor& monitor) { return suggestPairing(*diff, *left, *right, monitor); },
                    [this](const Suggestion& found) {
                        const QString remark = shown(join(found.evidence, ";  ")) + '\n' + shown(found.reason);
                        previewSteps(shown(found.title), found.steps, remark);
                    });
}

void ComparePage::showMenu(const QPoint& position)
{
    const DiffTree& tree = *m_model->tree();
    const KeyTree::NodeId node = m_view->currentNode();
    if (node == KeyTree::root) {
        return;
    }
    auto* menu = new QMenu(m_view);
    menu->setAttribute(Qt::WA_DeleteOnClose);
    connect(m_model, &QAbstractItemModel::modelAboutToBeReset, menu, &QMenu::close);
    menu->addActions(m_view->actions());
    if (tree.hasLeft(node)) {
        // What follows a layer's number is no prefix of the others.
        const std::string& name = tree.row(tree.firstLeft[node]).left->name;
        const std::string_view layer = roles::layerOf(name);
        addStripActions(*menu, Pattern::escape(layer.empty() ? name : layer), documents().front(), m_view);
    }
    menu->addSeparator();
    menu->addAction(tr("Copy the name"), m_view, &DataView::copySelection);
    menu->popup(m_view->viewport()->mapToGlobal(position));
}

void ComparePage::renameCurrent()
{
    const DiffTree& tree = *m_model->tree();
    const KeyTree::NodeId node = m_view->currentNode();
    if (node == KeyTree::root || !tree.hasLeft(node)) {
        return;
    }

    m_pairJob.start([whole = m_model->tree(), node](const Monitor&) { return ruleForLeftSide(*whole, node); },
                    [this, whole = m_model->tree(), node](const RenameRule& rule) {
                        ChangedPart selected{0, rule.to.size()};
                        if (rule.to == whole->keys.identityRule(node).to) {
                            selected = ownPartOfRule(whole->keys, node);
                        }
                        auto* dialog = new RenameDialog(documents().front(), rule, selected, this);
                        dialog->open();
                    });
}

} // namespace shardwright::ui
