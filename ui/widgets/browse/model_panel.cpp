#include "ui/widgets/browse/model_panel.h"

#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "ui/theme/text.h"
#include "ui/theme/theme.h"
#include "ui/widgets/browse/block_diagram.h"
#include "ui/widgets/browse/memory_chart.h"
#include "ui/widgets/common/parts.h"

#include <QLabel>
#include <QPushButton>
#include <QSlider>
#include <QVBoxLayout>

#include <bit>

namespace shardwright::ui {
namespace {

/// The slider's value is the context's power of two.
constexpr int shortestContextPower = 8;
constexpr int usualContextPower = 13;
constexpr int longestContextPower = 24;

} // namespace

ModelPanel::ModelPanel()
    : m_diagram(new BlockDiagram), m_included(makeLabel({}, "muted")), m_context(new QSlider(Qt::Horizontal)),
      m_contextText(makeLabel()), m_chart(new MemoryChart), m_facts(makeParagraph()),
      m_compare(makeButton(tr("Compare with its config"), "compareWithConfig", this, &ModelPanel::comparisonRequested)),
      m_merge(makeButton(tr("Merge into its base…"), "mergeIntoBase", this, &ModelPanel::mergeRequested))
{
    setObjectName("model");
    m_facts->setObjectName("modelFacts");
    m_context->setObjectName("context");
    m_context->setAccessibleName(tr("Context"));
    m_context->setRange(shortestContextPower, longestContextPower);
    m_context->setPageStep(1);
    m_context->setValue(usualContextPower);
    m_contextText->setMinimumWidth(fontMetrics().horizontalAdvance("8,888,888"));
    m_contextText->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    QHBoxLayout* contextRow = makeRow({makeLabel(tr("Context"), "muted"), m_context, m_contextText});
    contextRow->setContentsMargins({});
    m_contextRow->setLayout(contextRow);

    QLabel* heading = makeLabel(tr("Memory to run"));
    heading->setFont(scaledFont(1, QFont::DemiBold));
    m_included->setFont(scaledFont(0.88));
    QVBoxLayout* memory = makeColumn(m_memory, {}, 4);
    memory->addLayout(makeRow({heading, nullptr, m_included}));
    memory->addWidget(m_contextRow);
    memory->addWidget(m_chart);

    QVBoxLayout* column = makeColumn(this, {0, 8, 4, 0}, 12);
    column->addWidget(m_diagram);
    column->addWidget(m_memory);
    column->addWidget(m_facts);
    column->addLayout(makeRow({m_compare, m_merge, nullptr}));
    column->addStretch();
    m_memory->hide();
    m_compare->hide();
    m_merge->hide();

    connect(m_diagram, &BlockDiagram::picked, this, &ModelPanel::patternPicked);
    connect(m_context, &QSlider::valueChanged, this, &ModelPanel::showMemory);
}

void ModelPanel::showModel(ModelSheet sheet, const ShardLayout& layout, const std::optional<AdapterSummary>& adapter)
{
    m_sheet = std::move(sheet);
    m_diagram->showBlocks(m_sheet.blocks, layout.moduleOfTensor, layout.modules.size());
    if (const MaybeSize longest = m_sheet.facts.context) {
        const auto power = static_cast<int>(std::bit_width(*longest - 1));
        m_context->setMaximum(std::clamp(power, shortestContextPower, longestContextPower));
    }
    showMemory();
    const bool isAdapterAlone = adapter && !m_sheet.facts.isKnown;
    if (isAdapterAlone) {
        showAdapter(*adapter);
    } else {
        showFacts();
    }
    m_compare->setVisible(m_sheet.facts.isKnown);
    m_merge->setVisible(isAdapterAlone && adapter->type == "LORA");
}

std::uint64_t ModelPanel::chosenContext() const
{
    const std::uint64_t wanted = std::uint64_t{1} << m_context->value();
    return std::min(wanted, m_sheet.facts.context.value_or(wanted));
}

void ModelPanel::showMemory()
{
    const std::uint64_t cacheBytes = m_sheet.cacheBytesAt(chosenContext());
    m_memory->setVisible(!m_sheet.weights.empty());
    m_contextRow->setVisible(cacheBytes > 0);
    m_contextText->setText(shown(groupDigits(chosenContext())));
    m_included->setText(cacheBytes > 0 ? tr("weights and cache; no activations") : tr("weights only"));
    m_chart->showSizes(m_sheet.weights, cacheBytes);
}

void ModelPanel::showAdapter(const AdapterSummary& adapter)
{
    QString text = tr("An adapter holds only changes to a base model.");
    if (!adapter.baseModel.empty()) {
        text += '\n' + tr("It was trained on %1.").arg(shown(adapter.baseModel));
    }
    m_facts->setText(breakable(text));
}

void ModelPanel::showFacts()
{
    QStringList sentences;
    if (const std::string dimensions = dimensionsText(m_sheet.facts); !dimensions.empty()) {
        sentences.append(shown(dimensions) + '.');
    }
    std::vector<std::string> gpuCounts;
    for (const unsigned count : gpuCountsOf(m_sheet.facts)) {
        gpuCounts.push_back(std::to_string(count));
    }
    if (gpuCounts.size() > 1) {
        sentences.append(tr("Its heads split over %1 GPUs.").arg(shown(listChoices(gpuCounts))));
    }
    if (!m_sheet.savedBy.empty()) {
        sentences.append(tr("Saved by %1.").arg(shown(m_sheet.savedBy)));
    }
    if (sentences.isEmpty()) {
        sentences.append(tr("No config says what this model is."));
    }
    m_facts->setText(sentences.join('\n'));
}

} // namespace shardwright::ui
