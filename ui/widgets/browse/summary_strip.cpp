#include "ui/widgets/browse/summary_strip.h"

#include "core/storage/storages.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "ui/theme/text.h"
#include "ui/theme/theme.h"
#include "ui/widgets/browse/verdict_badge.h"
#include "ui/widgets/common/parts.h"

#include <QAbstractButton>
#include <QFont>
#include <QFontMetrics>
#include <QLabel>
#include <QPaintEvent>
#include <QPainter>
#include <QVBoxLayout>

#include <fmt/format.h>

#include <algorithm>
#include <memory>

namespace shardwright::ui {
namespace {

QFont factFont()
{
    return scaledFont(1.2, QFont::DemiBold);
}

/// A stacked bar of bytes by dtype, with the largest named beside it.
class DTypeBar final : public QWidget {
public:
    explicit DTypeBar(std::vector<DTypeShare> shares) : m_shares(std::move(shares))
    {
        for (const DTypeShare& share : m_shares) {
            m_total += static_cast<double>(share.bytes);
        }

        constexpr qsizetype mostNamed = 3;
        constexpr double smallestNamedPercent = 0.5;
        QStringList lines;
        for (const DTypeShare& share : m_shares) {
            const double percent = 100 * static_cast<double>(share.bytes) / std::max(m_total, 1.0);
            lines.append(shown(fmt::format("{}: {} in {}", share.dtype.name(), formatBytes(share.bytes),
                                           countOf(share.tensors, "tensor"))));
            if (lines.size() <= mostNamed && percent >= smallestNamedPercent) {
                m_legends.append(shown(fmt::format("  {} {:.0f}%", share.dtype.name(), percent)));
            }
        }
        setToolTip(plainToolTip(lines.join('\n')));
        setAccessibleName(lines.join(", "));
        setFont(scaledFont(0.9));
        setMinimumSize(shortestBar, QFontMetrics(factFont()).height());
    }

protected:
    void paintEvent(QPaintEvent* /*event*/) override
    {
        QPainter painter(this);
        constexpr int longestBar = 240;
        // In a narrow window the other facts come first, and the tooltip has all the names.
        QString legend;
        for (const QString& next : std::as_const(m_legends)) {
            if (shortestBar + fontMetrics().horizontalAdvance(legend + next) > width()) {
                break;
            }
            legend += next;
        }
        const double length = std::min(longestBar, width() - fontMetrics().horizontalAdvance(legend));
        double x = 0;
        for (const DTypeShare& share : m_shares) {
            const double part = length * static_cast<double>(share.bytes) / std::max(m_total, 1.0);
            painter.fillRect(QRectF(x, height() / 2.0 - 5, std::max(part - 1, 1.0), 10), colorOf(share.dtype));
            x += part;
        }
        painter.setPen(colors().muted);
        painter.drawText(rect().adjusted(static_cast<int>(length), 0, 0, 0), Qt::AlignVCenter, legend);
    }

private:
    static constexpr int shortestBar = 40;

    std::vector<DTypeShare> m_shares;
    double m_total = 0;
    QStringList m_legends;
};

} // namespace

SummaryStrip::SummaryStrip() : m_row(makeRow({}, 28))
{
    setObjectName("summary");
    setProperty("role", "card");
    m_row->setContentsMargins(16, 10, 16, 10);
    setLayout(m_row);
    setFixedHeight(QFontMetrics(factFont()).height() + fontMetrics().height() + 26);
}

void SummaryStrip::resizeEvent(QResizeEvent* /*event*/)
{
    constexpr int roomyWidth = 1150;
    m_row->setSpacing(width() < roomyWidth ? 12 : 28);
}

void SummaryStrip::addFact(const QString& caption, QWidget* value, int stretch)
{
    auto* fact = new QWidget;
    QVBoxLayout* column = makeColumn(fact, {}, 2);
    QLabel* label = makeLabel(caption, "muted");
    label->setFont(scaledFont(0.88));
    column->addWidget(label);
    column->addWidget(value);
    m_row->addWidget(fact, stretch);
}

void SummaryStrip::addFact(const QString& caption, const QString& value, const QString& toolTip)
{
    if (value.isEmpty()) {
        return;
    }
    auto* label = new ElidedLabel(factFont(), value);
    label->setObjectName(caption);
    if (!toolTip.isEmpty()) {
        label->setToolTip(plainToolTip(toolTip));
    }
    addFact(caption, label);
}

void SummaryStrip::addAdapter(const Summary& summary)
{
    const auto& adapter = summary.adapter;
    if (!adapter) {
        return;
    }
    QString base;
    if (!adapter->baseModel.empty()) {
        base = tr("For %1").arg(shown(adapter->baseModel));
    }
    addFact(tr("Adapter"), shown(adapter->describe()), base);
    // Whole paths of modules would crowd out the other facts, and the tooltip has them.
    constexpr std::size_t mostCharacters = 32;
    std::string targets = listSome(adapter->targetModules, 2);
    if (targets.size() > mostCharacters && adapter->targetModules.size() > 1) {
        targets = countOf(adapter->targetModules.size(), "module");
    }
    addFact(tr("Targets"), shown(abbreviated(targets, mostCharacters)), shown(join(adapter->targetModules, ", ")));
}

void SummaryStrip::addTotals(const Checkpoint& checkpoint, const Summary& summary, const ModelFacts& facts)
{
    if (summary.parameters) {
        QString count = shown(formatCount(*summary.parameters));
        if (facts.activeParameters && facts.activeParameters != facts.parameters) {
            count = tr("%1, %2 active").arg(count, shown(formatCount(*facts.activeParameters)));
        }
        addFact(tr("Parameters"), count, shown(groupDigits(*summary.parameters)));
    } else {
        addFact(tr("Parameters"), tr("unknown"), tr("The shapes are unknown, or the weights are packed."));
    }
    if (summary.bytes) {
        addFact(tr("Size"), shown(formatBytes(*summary.bytes)), shown(countOf(*summary.bytes, "byte")));
    } else {
        addFact(tr("Size"), tr("unknown"));
    }
    addFact(tr("Tensors"), shown(groupDigits(checkpoint.tensors.size())));
}

void SummaryStrip::addQuantization(const Summary& summary)
{
    QString caption = tr("Quantization");
    if (const auto bits = summary.bitsPerWeight(); bits && !summary.quantization.empty()) {
        caption = tr("%1 bits per weight").arg(*bits, 0, 'f', 2);
    }
    addFact(caption, shown(listSome(summary.quantization, 2)), shown(join(summary.quantization, ", ")));
}

void SummaryStrip::showSummary(const Checkpoint& checkpoint, const Summary& summary, const ModelFacts& facts)
{
    clearLayout(m_row);

    std::string format = summary.format;
    if (checkpoint.shards.size() > 1) {
        format += ", " + countOf(checkpoint.shards.size(), checkpoint.extras->ranks ? "file" : "shard");
    }
    addFact(tr("Format"), shown(format), fromPath(checkpoint.folder / checkpoint.entryFile));

    constexpr std::size_t shortHashLength = 7;
    addFact(tr("Hub commit"), shown(checkpoint.visit.commit.substr(0, shortHashLength)),
            shown(checkpoint.visit.commit));
    if (!isLocal(checkpoint.origin) && checkpoint.visit.commit.empty()) {
        const QString address = shown(addressText(checkpoint.origin));
        addFact(tr("On"), address.section('/', 0, 2), address);
    }
    addFact(tr("Architecture"), shown(summary.architecture));
    addAdapter(summary);
    addTotals(checkpoint, summary, facts);
    addQuantization(summary);
    if (summary.dtypes.empty()) {
        m_row->addStretch();
    } else {
        addFact(tr("Bytes by dtype"), new DTypeBar(summary.dtypes), 1);
    }
    m_row->addWidget(makeLabel(tr("Checking…"), "muted"));
}

void SummaryStrip::showVerdict(const Checkpoint& checkpoint, const Examination& examination, bool hasReadValues)
{
    const std::unique_ptr<QLayoutItem> checking(m_row->takeAt(m_row->count() - 1));
    delete checking->widget();
    auto* badge = new VerdictBadge(checkpoint, examination, hasReadValues);
    connect(badge, &VerdictBadge::clicked, this, &SummaryStrip::findingsClicked);
    m_row->addWidget(badge);
}

} // namespace shardwright::ui
