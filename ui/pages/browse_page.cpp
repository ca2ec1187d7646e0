#include "ui/pages/browse_page.h"

#include "core/fit/expected.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "shardwright/open/open.h"
#include "ui/dialogs/step_dialogs.h"
#include "ui/pages/node_actions.h"
#include "ui/widgets/browse/tensor_columns.h"
#include "ui/widgets/browse/tokenizer_panel.h"
#include "ui/widgets/common/banner.h"
#include "ui/widgets/common/progress_strip.h"

#include <QFrame>
#include <QHBoxLayout>
#include <QHeaderView>
#include <QItemSelectionModel>
#include <QMenu>
#include <QPushButton>
#include <QScopedValueRollback>
#include <QSplitter>
#include <QTabWidget>
#include <QVBoxLayout>

#include <algorithm>
#include <utility>

namespace shardwright::ui {
namespace {

enum DetailTab : std::uint8_t { ModelTab, TensorTab, FindingsTab };

/// A flag for each of the checkpoint's tensors, which is set if it lies under one of the nodes.
std::vector<bool> tensorsUnder(const TensorTree& tree, const std::vector<KeyTree::NodeId>& nodes)
{
    std::vector<bool> flags(tree.checkpoint->tensors.size());
    if (flags.empty()) {
        return flags;
    }
    for (const KeyTree::NodeId node : nodes) {
        for (const std::uint32_t key : tree.keys.keysUnder(node)) {
            flags[tree.positions[key]] = true;
        }
    }
    return flags;
}

void giveRoomToMaps(QSplitter& splitter)
{
    const QList<int> sizes = splitter.sizes();
    const int wanted = (sizes.front() + sizes.back()) * 2 / 5;
    if (sizes.back() < wanted) {
        splitter.setSizes({sizes.front() + sizes.back() - wanted, wanted});
    }
}

/// Whether the first and most severe finding is more than a note, or has a fix.
bool needsAttention(std::span<const Diagnosis> diagnoses)
{
    if (diagnoses.empty()) {
        return false;
    }
    const Diagnosis& worst = diagnoses.front();
    if (worst.finding.id == "missing-shard") {
        return false; // The header and the shard map say all there is to say.
    }
    return worst.finding.severity != Severity::Note || !worst.fix.empty();
}

} // namespace

BrowsePage::BrowsePage(const DocumentPtr& document, QWidget* parent)
    : Page({document}), m_filter(new FilterEdit(tr("Filter: text, **.mlp.**, dtype:bf16, size>1GB      Ctrl+F"))),
      m_fold(makeButton(tr("Fold repeats"), "fold", this, &BrowsePage::rebuildTree)),
      m_flat(makeButton(tr("Flat list"), "flat", this, &BrowsePage::rebuildTree)),
      m_view(new KeyTreeView(m_model, "tensors", tr("Tensors")))
{
    // Each new parent restyles everything inside a widget, so the page is built from the outside in.
    setParent(parent);
    QFrame* tree = makeCard();
    QFrame* details = makeCard();
    QFrame* changes = makeCard();
    const bool hasFewShards = document->opened()->shards.size() <= 3;
    const QList<int> leftSizes = hasFewShards ? QList{5200, 1200} : QList{4400, 2000};
    QSplitter* left = makeSplitter("tree", Qt::Vertical, tree, m_maps, leftSizes);
    QSplitter* right = makeSplitter("details", Qt::Vertical, details, changes, {4500, 1900});

    QVBoxLayout* column = makeColumn(this, {}, cardGap);
    column->addWidget(m_summary);
    column->addWidget(new ProgressStrip(m_scanner.job(), tr("Scanning the values…")));
    if (!document->opened()->alternatives.empty()) {
        column->addWidget(makeAlternativesBanner());
    }
    column->addWidget(makeSplitter("columns", Qt::Horizontal, left, right, {8200, 4300}), 1);
    fillTreeCard(tree);
    fillDetailsCard(details);
    fillChangesCard(changes);
    setFocusProxy(m_view);

    connect(document.get(), &Document::changed, this, &BrowsePage::refresh);
    connect(m_maps, &MapPanel::tensorPicked, this, &BrowsePage::reveal);
    connect(m_maps, &MapPanel::alarmPicked, this, &BrowsePage::showOddValue);
    connect(m_maps, &MapPanel::failed, this, &Page::failed);
    connect(m_maps, &MapPanel::roomWanted, left, [left] { giveRoomToMaps(*left); });
    connect(m_inspector, &Inspector::valueRequested, this, &BrowsePage::exploreAt);
    connect(m_summary, &SummaryStrip::findingsClicked, this, &BrowsePage::showFindings);
    connect(m_inspector, &Inspector::exploreRequested, this, &BrowsePage::explore);
    connect(&m_scanner, &Scanner::scanned, this, &BrowsePage::showScan);
    connect(&m_scanner, &Scanner::failed, this, &Page::failed);
    connect(&m_treeJob, &Job::failed, this, &Page::failed);
    connect(&m_overviewJob, &Job::failed, this, &Page::failed);
    refresh();
}

void BrowsePage::fillTreeCard(QFrame* card)
{
    m_fold->setCheckable(true);
    m_fold->setChecked(true);
    m_fold->setToolTip(tr("Show layers with the same names, shapes and dtypes as one row"));
    m_flat->setCheckable(true);
    m_matches->setObjectName("matches");
    m_filterFault->setIndent(12);
    m_filterFault->hide();
    m_view->header()->setSectionsClickable(true);
    m_view->header()->setSortIndicator(0, Qt::AscendingOrder);
    new NodeActions(documents().front(), m_view, m_model);

    connect(m_flat, &QPushButton::toggled, m_fold, &QWidget::setDisabled);
    connect(m_filter, &FilterEdit::filterChanged, this, &BrowsePage::rebuildTree);
    connect(m_filter, &FilterEdit::left, m_view, &KeyTreeView::enter);
    connect(m_view, &QTreeView::clicked, this, &BrowsePage::showOddValueOfCell);
    connect(m_view->selectionModel(), &QItemSelectionModel::selectionChanged, this, [this] {
        if (!m_view->selectedNodes().empty()) {
            showInspector();
        }
    });
    connect(m_view->header(), &QHeaderView::sortIndicatorChanged, this, &BrowsePage::rebuildTree);
    connect(m_view->selectionModel(), &QItemSelectionModel::selectionChanged, this, &BrowsePage::showSelection);

    QPushButton* scanButton = makeButton(tr("Scan values"), "scan", this, &BrowsePage::scan);
    QHBoxLayout* tools = makeRow({m_filter, m_matches, m_fold, m_flat, scanButton});
    tools->setContentsMargins(10, 0, 10, 0);
    QVBoxLayout* column = makeColumn(card, {1, 10, 1, 6}, 4);
    column->addLayout(tools);
    column->addWidget(m_filterFault);
    column->addWidget(m_view, 1);
}

void BrowsePage::fillDetailsCard(QFrame* card)
{
    auto* metadata = new DataView(m_metadata, "metadata", tr("Metadata"));
    metadata->setEmptyText(tr("The files hold no metadata."));
    m_detailTabs = new QTabWidget(card);
    makeColumn(card, {14, 4, 10, 10}, 0)->addWidget(m_detailTabs);
    m_detailTabs->setDocumentMode(true);
    m_detailTabs->tabBar()->setDrawBase(false);
    m_detailTabs->tabBar()->setExpanding(false);
    m_detailTabs->tabBar()->setAccessibleName(tr("Panels"));
    m_detailTabs->setObjectName("details");
    m_detailTabs->addTab(makeScrollArea(m_modelPanel), tr("Model"));
    m_detailTabs->addTab(makeScrollArea(m_inspector), tr("Tensor"));
    m_detailTabs->addTab(m_findings, tr("Findings"));
    m_detailTabs->addTab(m_configs, tr("Config"));
    m_detailTabs->addTab(new TokenizerPanel(documents().front()), tr("Tokenizer"));
    m_detailTabs->addTab(metadata, tr("Metadata"));

    connect(m_configs, &ConfigView::editRequested, this,
            [this](const std::string& file, const std::string& key, const std::string& value) {
                const TypedFields typed{{"file", file}, {"key", key}, {"value", value}};
                openStepDialog("set-config", {documents().front(), {}, this, typed});
            });
    connect(m_modelPanel, &ModelPanel::patternPicked, m_filter, &QLineEdit::setText);
    connect(m_modelPanel, &ModelPanel::comparisonRequested, this, &Page::comparisonWithConfigRequested);
    connect(m_modelPanel, &ModelPanel::mergeRequested, this, &Page::mergeIntoBaseRequested);
    connect(m_findings, &FindingsPanel::fixRequested, this, &BrowsePage::startFix);
    connect(m_findings, &FindingsPanel::valueRequested, this, &BrowsePage::showOddValueOfFinding);
    connect(m_findings, &FindingsPanel::tensorPicked, this, &BrowsePage::revealNamed);
    connect(m_findings, &FindingsPanel::absentPicked, this, &Page::comparisonWithConfigRequested);
    connect(m_findings, &FindingsPanel::patternPicked, m_filter, &QLineEdit::setText);
}

void BrowsePage::fillChangesCard(QFrame* card)
{
    QLabel* title = makeLabel(tr("Pending changes"));
    title->setFont(scaledFont(1, QFont::DemiBold));
    auto* pending = new PendingPanel;
    QVBoxLayout* column = makeColumn(card, {14, 10, 10, 10}, 0);
    column->addWidget(title);
    column->addWidget(pending, 1);
    pending->setDocument(documents().front());

    connect(pending, &PendingPanel::requested, this, &Page::requested);
    connect(pending, &PendingPanel::editRequested, this, &BrowsePage::editStep);

    // The card takes no room until it has a step to show.
    if (!documents().front()->hasHistory()) {
        card->hide();
    }
    connect(documents().front().get(), &Document::modifiedChanged, card,
            [this, card] { card->setVisible(documents().front()->hasHistory()); });
}

void BrowsePage::startFix(const Diagnosis& diagnosis)
{
    if (!diagnosis.fix.empty()) {
        const QString title = shown(diagnosis.fixLabel).remove(u'…');
        QStringList steps;
        for (const StepPtr& step : diagnosis.fix) {
            steps.append(shown(step->describe()));
        }
        previewSteps(title, diagnosis.fix, breakable(steps.join('\n')));
    } else if (diagnosis.finding.id == "interrupted-save") {
        Q_EMIT requested(Command::Recover);
    } else {
        Q_EMIT requested(Command::SaveAsSafetensors);
    }
}

QWidget* BrowsePage::makeAlternativesBanner()
{
    const CheckpointPtr& checkpoint = documents().front()->opened();
    auto* banner = new Banner("alternatives");
    auto* menu = new QMenu(banner);
    std::vector<std::string> labels;
    for (const Alternative& other : checkpoint->alternatives) {
        labels.push_back(other.label);
        menu->addAction(withoutMnemonics(shown(other.label)), this,
                        [this, path = fromPath(other.path)] { Q_EMIT openRequested({path}); });
    }

    const auto showMenu = [banner, menu] { popUpUnder(menu, banner->button()); };
    const QString text =
        tr("Showing %1. Also there: %2.").arg(shown(openedWithin(*checkpoint)), shown(listSome(labels, 2)));
    banner->showInfo(text, tr("Open another ▾"), showMenu);
    return banner;
}

void BrowsePage::showFindings()
{
    m_detailTabs->setCurrentIndex(FindingsTab);
}

void BrowsePage::focusFilter()
{
    m_filter->setFocus();
    m_filter->selectAll();
}

void BrowsePage::refresh()
{
    const CheckpointPtr checkpoint = documents().front()->current();
    m_wanted.reset();
    m_metadata->setCheckpoint(checkpoint);
    m_configs->showConfigs(checkpoint->configs);
    m_scanner.forgetScan();
    m_inferred.reset();
    rebuildTree();
    refreshOverview();
}

void BrowsePage::refreshOverview()
{
    m_overviewJob.start(
        [checkpoint = documents().front()->current(), inferred = m_inferred, scan = m_scanner.scan(),
         most = colors().series.size(), modules = m_modules](const Monitor&) {
            const CheckpointPtr described = inferred ? inferred : freedInBackground(withInferredShapes(checkpoint));
            Overview overview{.summary = summarize(*described),
                              .shards = shareLarge(layOutShards(described, most, modules)),
                              .scan = scan,
                              .hasInferredShapes = described.get() != checkpoint.get()};
            overview.model = describeModel(*described, overview.summary);
            return overview;
        },
        [this](Overview overview) {
            showOverview(std::move(overview));
            startCheckup();
        });
}

void BrowsePage::startCheckup()
{
    m_overviewJob.start(
        [checkpoint = documents().front()->current(), scanned = m_scanner.results()](const Monitor& monitor) {
            Examination examination = examineWithScan(*checkpoint, scanned, monitor);
            FindingSheet findings = FindingSheet::of(examination.diagnoses, *checkpoint);
            return Checkup{shareLarge(std::move(examination)), std::move(findings)};
        },
        [this](const Checkup& checkup) { showCheckup(checkup); });
}

void BrowsePage::scan()
{
    Edited subject = documents().front()->edited();
    subject.current = shownCheckpoint();
    m_scanner.start(subject, problemsFromWorker());
}

void BrowsePage::showScan()
{
    showFindings();
    rebuildTree();
    refreshOverview();
}

CheckpointPtr BrowsePage::shownCheckpoint() const
{
    return m_inferred ? m_inferred : documents().front()->current();
}

/// The model and the findings give way once a tensor is picked. A config that is being read does not.
void BrowsePage::showInspector()
{
    const int tab = m_detailTabs->currentIndex();
    if (!m_keepsPanel && (tab == ModelTab || tab == FindingsTab)) {
        m_detailTabs->setCurrentIndex(TensorTab);
    }
}

TreeLayout BrowsePage::chosenLayout() const
{
    if (m_flat->isChecked()) {
        return TreeLayout::Flat;
    }
    return m_fold->isChecked() ? TreeLayout::Folded : TreeLayout::Nested;
}

void BrowsePage::rebuildTree()
{
    m_filterFault->setText(m_filter->fault());
    m_filterFault->setVisible(!m_filter->fault().isEmpty());

    QHeaderView* header = m_view->header();
    const TreeOptions options{.filter = m_filter->filter(),
                              .layout = chosenLayout(),
                              .sortKey = static_cast<SortKey>(header->sortIndicatorSection()),
                              .descending = header->sortIndicatorOrder() == Qt::DescendingOrder,
                              .scan = m_scanner.scan()};
    header->setSortIndicatorShown(options.sortKey != SortKey::Name || options.descending);

    const CheckpointPtr checkpoint = shownCheckpoint();
    m_treeJob.start(
        [checkpoint, options](const Monitor& monitor) { return buildTensorTree(checkpoint, options, monitor); },
        [this](TensorTree tree) { showTree(std::move(tree)); });
}

void BrowsePage::showTree(TensorTree tree)
{
    const std::size_t all = tree.checkpoint->tensors.size();
    const bool isFiltered = tree.positions.size() != all;
    m_matches->setText(tr("%1 of %2").arg(shown(groupDigits(tree.positions.size())), shown(groupDigits(all))));
    m_matches->setVisible(isFiltered);
    if (all == 0) {
        m_view->setEmptyText(tr("This checkpoint has no tensors."));
    } else {
        m_view->setEmptyText(tr("No tensor matches the filter.\nA pattern must match the whole key, as "
                                "**.mlp.** does. Escape clears the filter."));
    }

    // The selection that the view restores is no new pick.
    const QScopedValueRollback keeping(m_keepsPanel, true);
    m_view->setShowsMatches(isFiltered);
    const bool hasInferredShapes = tree.checkpoint == m_inferred;
    m_model->setTree(shareLarge(std::move(tree)), hasInferredShapes);
    fitTensorColumns(*m_view, *m_model);
    showSelection();
    if (m_wanted) {
        const std::uint32_t position = *m_wanted;
        m_wanted.reset();
        reveal(position);
    }
}

void BrowsePage::showOverview(Overview overview)
{
    if (!m_mapped) {
        m_modules = overview.shards->modules;
    }
    m_mapped = overview.shards->checkpoint;
    if (overview.hasInferredShapes && !m_inferred) {
        m_inferred = m_mapped;
        rebuildTree();
    }
    m_model->setModules(overview.shards);
    m_view->viewport()->update();
    m_summary->showSummary(*m_mapped, overview.summary, overview.model.facts);
    m_modelPanel->showModel(std::move(overview.model), *overview.shards, overview.summary.adapter);
    m_maps->showCheckpoint(std::move(overview.shards), overview.summary, std::move(overview.scan));
    showSelection();
}

void BrowsePage::showCheckup(const Checkup& checkup)
{
    m_summary->showVerdict(*m_mapped, *checkup.examination, m_scanner.scan() != nullptr);
    m_findings->showFindings(checkup.findings, m_scanner.scan() != nullptr);
    const std::size_t count = checkup.findings.entries.size() + checkup.findings.leftOut;
    m_detailTabs->setTabText(FindingsTab, count == 0 ? tr("Findings") : tr("Findings %1").arg(count));

    const std::optional<bool> hadFindings = std::exchange(m_hasFindings, count > 0);
    const int tab = m_detailTabs->currentIndex();
    if (!hadFindings.has_value() && tab == ModelTab && needsAttention(checkup.examination->diagnoses)) {
        showFindings();
    } else if (hadFindings == true && count == 0 && tab == FindingsTab) {
        m_detailTabs->setCurrentIndex(ModelTab); // The last of them has been mended.
    }
}

void BrowsePage::showSelection()
{
    const std::shared_ptr<const TensorTree>& tree = m_model->tree();
    if (!tree->checkpoint) {
        return;
    }

    std::vector<KeyTree::NodeId> nodes = m_view->selectedNodes();
    m_inspector->showNode(tree, nodes.empty() ? KeyTree::root : m_view->currentNode());

    const bool isFiltered = tree->positions.size() != tree->checkpoint->tensors.size();
    if (nodes.empty() && isFiltered) {
        nodes.push_back(KeyTree::root); // The map then shows where the filter's matches lie.
    }
    std::vector<bool> selected;
    if (!nodes.empty() && tree->checkpoint == m_mapped) {
        selected = tensorsUnder(*tree, nodes);
    }
    m_maps->setSelected(selected);
}

void BrowsePage::reveal(std::uint32_t position)
{
    const TensorTree& tree = *m_model->tree();
    if (tree.checkpoint != m_mapped) {
        return;
    }
    const auto found = std::ranges::lower_bound(tree.positions, position);
    if (found == tree.positions.end() || *found != position) {
        m_wanted = position;
        m_filter->clear();
        return;
    }
    const auto key = static_cast<std::uint32_t>(found - tree.positions.begin());
    m_view->selectNode(tree.keys.leafOf(key));
    m_inspector->showKey(key);
}

void BrowsePage::revealNamed(const std::string& name)
{
    const QScopedValueRollback keeping(m_keepsPanel, true);
    if (const std::span<const TensorPtr> found = m_mapped->under(name); !found.empty()) {
        reveal(static_cast<std::uint32_t>(found.data() - m_mapped->tensors.data()));
    }
}

bool BrowsePage::showsScan() const
{
    return m_scanner.scan() && m_scanner.scan()->checkpoint == m_mapped;
}

void BrowsePage::exploreOddValue(const std::optional<OddValue>& odd)
{
    if (odd) {
        reveal(odd->position);
        exploreAt(shown(odd->name), odd->values, odd->index);
    }
}

void BrowsePage::showOddValue(std::uint32_t position, LayerGrid::Alarm alarm)
{
    if (showsScan()) {
        exploreOddValue(oddValueOf(*m_scanner.scan(), position, alarm));
    }
}

void BrowsePage::showOddValueOfCell(const QModelIndex& cell)
{
    const TensorTree& tree = *m_model->tree();
    if (tree.checkpoint != m_mapped) {
        return;
    }
    const OddValues odd = tree.oddValuesAt(KeyTreeModel::nodeOf(cell));
    const auto column = static_cast<SortKey>(cell.column());
    if (column == SortKey::NotFinite && odd.nonFinite) {
        showOddValue(tree.positions[*odd.nonFinite], LayerGrid::Alarm::NonFinite);
    } else if (column == SortKey::Peak && odd.outlier) {
        showOddValue(tree.positions[*odd.outlier], LayerGrid::Alarm::Outlier);
    }
}

void BrowsePage::showOddValueOfFinding(const Finding& finding)
{
    if (showsScan()) {
        exploreOddValue(oddValueOf(*m_scanner.scan(), finding));
    }
}

} // namespace shardwright::ui
