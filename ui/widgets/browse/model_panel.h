#pragma once

#include "core/browse/model_sheet.h"
#include "shardwright/analysis/shard_layout.h"
#include "shardwright/analysis/summary.h"

#include <QWidget>

class QLabel;
class QPushButton;
class QSlider;

namespace shardwright::ui {

class BlockDiagram;
class MemoryChart;

/// What the model is made of, and what it takes to run.
class ModelPanel : public QWidget {
    Q_OBJECT

public:
    ModelPanel();
    /// `layout` and `adapter` are of the same checkpoint.
    void showModel(ModelSheet sheet, const ShardLayout& layout, const std::optional<AdapterSummary>& adapter);

Q_SIGNALS:
    void patternPicked(const QString& pattern);
    void comparisonRequested();
    void mergeRequested();

private:
    void showMemory();
    void showAdapter(const AdapterSummary& adapter);
    void showFacts();
    std::uint64_t chosenContext() const;

    ModelSheet m_sheet;
    BlockDiagram* m_diagram;
    QWidget* m_memory = new QWidget;
    QWidget* m_contextRow = new QWidget;
    QLabel* m_included;
    QSlider* m_context;
    QLabel* m_contextText;
    MemoryChart* m_chart;
    QLabel* m_facts;
    QPushButton* m_compare;
    QPushButton* m_merge;
};

} // namespace shardwright::ui
