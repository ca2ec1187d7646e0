#pragma once

#include "core/browse/odd_values.h"
#include "ui/document/scanner.h"
#include "ui/models/metadata_model.h"
#include "ui/models/tensor_model.h"
#include "ui/pages/page.h"
#include "ui/widgets/browse/config_view.h"
#include "ui/widgets/browse/findings_panel.h"
#include "ui/widgets/browse/inspector.h"
#include "ui/widgets/browse/map_panel.h"
#include "ui/widgets/browse/model_panel.h"
#include "ui/widgets/browse/summary_strip.h"
#include "ui/widgets/common/filter_edit.h"
#include "ui/widgets/common/key_tree_view.h"

#include <QFrame>
#include <QLabel>
#include <QPushButton>
#include <QSplitter>
#include <QTabWidget>

namespace shardwright::ui {

/// One checkpoint: what it is, whether it is sound, and where everything lies.
class BrowsePage : public Page {
    Q_OBJECT

public:
    BrowsePage(const DocumentPtr& document, QWidget* parent);

    /// Reads every value, for the figures and for the faults that only values show.
    void scan();
    void focusFilter() override;

private:
    /// What is worked out from the whole checkpoint, whatever the filter is.
    struct Overview {
        Summary summary;
        std::shared_ptr<const ShardLayout> shards;
        std::shared_ptr<const ValueScan> scan;
        ModelSheet model;
        /// Whether the layout's checkpoint is a copy with the shapes that the config calls for.
        bool hasInferredShapes = false;
    };

    struct Checkup {
        std::shared_ptr<const Examination> examination;
        FindingSheet findings;
    };

    void fillTreeCard(QFrame* card);
    void fillDetailsCard(QFrame* card);
    void fillChangesCard(QFrame* card);
    QWidget* makeAlternativesBanner();

    void refresh();
    void refreshOverview();
    void showScan();
    void startFix(const Diagnosis& diagnosis);
    CheckpointPtr shownCheckpoint() const;
    void showInspector();
    void showFindings();
    TreeLayout chosenLayout() const;
    void rebuildTree();
    void showTree(TensorTree tree);

    void showOverview(Overview overview);
    void startCheckup();
    void showCheckup(const Checkup& checkup);
    void showSelection();
    /// Selects the tensor at this position in the checkpoint, clearing the filter if that hides it.
    void reveal(std::uint32_t position);
    void revealNamed(const std::string& name);
    /// An edit ends the scan, and what was clicked may still show it.
    bool showsScan() const;
    /// Selects its tensor, and opens the values there.
    void exploreOddValue(const std::optional<OddValue>& odd);
    void showOddValue(std::uint32_t position, LayerGrid::Alarm alarm);
    void showOddValueOfCell(const QModelIndex& cell);
    void showOddValueOfFinding(const Finding& finding);

    TensorModel* m_model = new TensorModel(this);
    MetadataModel* m_metadata = new MetadataModel(this);
    SummaryStrip* m_summary = new SummaryStrip;
    FilterEdit* m_filter;
    QLabel* m_matches = makeLabel({}, "muted");
    QLabel* m_filterFault = makeParagraph({}, "error");
    QPushButton* m_fold;
    QPushButton* m_flat;
    KeyTreeView* m_view;
    MapPanel* m_maps = new MapPanel;
    ModelPanel* m_modelPanel = new ModelPanel;
    Inspector* m_inspector = new Inspector;
    ConfigView* m_configs = new ConfigView;
    FindingsPanel* m_findings = new FindingsPanel;
    QTabWidget* m_detailTabs = nullptr;

    /// The current checkpoint with the shapes that its config calls for. Null unless some shapes are inferred.
    CheckpointPtr m_inferred;
    /// What the shard map shows, which can lag behind the tree.
    CheckpointPtr m_mapped;
    /// The modules that the maps first showed, which keep their colours whatever is edited.
    std::vector<std::string> m_modules;
    /// A tensor picked in the map that the filter was hiding.
    std::optional<std::uint32_t> m_wanted;
    /// The selection is being restored, or set by a link in a finding, so the panel in front stays there.
    bool m_keepsPanel = false;
    /// Empty until the first checkup is done.
    std::optional<bool> m_hasFindings;
    Scanner m_scanner;
    Job m_treeJob;
    Job m_overviewJob;
};

} // namespace shardwright::ui
