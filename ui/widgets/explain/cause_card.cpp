#include "ui/widgets/explain/cause_card.h"

#include "ui/theme/text.h"
#include "ui/theme/theme.h"
#include "ui/widgets/common/chip.h"
#include "ui/widgets/common/parts.h"
#include "ui/widgets/explain/pair_table.h"

#include <QHBoxLayout>
#include <QLabel>
#include <QPlainTextEdit>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {
namespace {

/// A few lines wrap, so that a quoted message can be read whole. A list of keys scrolls.
QWidget* makeEvidence(std::span<const std::string> lines, int mostInSight)
{
    constexpr std::size_t mostLines = 2000;
    constexpr std::size_t mostWrapped = 3;
    const QStringList text = shownEach(lines.first(std::min(lines.size(), mostLines)));
    if (lines.size() <= mostWrapped) {
        QLabel* label = makeParagraph(breakable(text.join('\n')), "muted");
        label->setObjectName("evidence");
        label->setFont(monoFont());
        return label;
    }

    auto* box = new QPlainTextEdit(text.join('\n'));
    box->setObjectName("evidence");
    box->setAccessibleName(CauseCard::tr("The evidence"));
    box->setProperty("role", "input");
    box->setReadOnly(true);
    box->setFont(monoFont());
    box->setTabChangesFocus(true);
    box->setLineWrapMode(QPlainTextEdit::NoWrap);
    const int linesInSight = std::min(static_cast<int>(text.size()), mostInSight);
    box->setFixedHeight(box->fontMetrics().lineSpacing() * linesInSight + 34);
    return box;
}

QLabel* makeCardHeading(const QString& text)
{
    QLabel* heading = makeParagraph(breakable(text));
    heading->setFont(scaledFont(1.2, QFont::DemiBold));
    return heading;
}

} // namespace

CauseCard::CauseCard(const Cause& cause, int mostLinesInSight) : m_buttons(makeRow({nullptr})), m_fixes(new QVBoxLayout)
{
    setProperty("role", "card");
    setObjectName(cause.id.empty() ? "remark" : shown(cause.id));
    setAccessibleName(shown(cause.message));

    QHBoxLayout* heading = makeRow({makeCardHeading(shown(cause.message))}, 16);
    heading->setStretch(0, 1);
    if (!cause.id.empty()) {
        const bool canBeMended = !cause.fixes.empty() || !cause.saveAs.empty();
        auto* id = new ChipButton([canBeMended] { return canBeMended ? colors().series[2] : colors().muted; },
                                  shown(cause.id));
        id->setFocusPolicy(Qt::NoFocus);
        heading->addWidget(id, 0, Qt::AlignTop);
    }

    QVBoxLayout* column = makeColumn(this, {18, 14, 18, 16}, 8);
    column->addLayout(heading);
    column->addWidget(makeParagraph(breakable(shown(cause.remedy))));
    column->addLayout(m_buttons);
    column->addLayout(m_fixes);
    if (!cause.pairs.empty()) {
        column->addWidget(makePairTable(cause.pairs, mostLinesInSight));
    } else if (!cause.evidence.empty()) {
        column->addWidget(makeEvidence(cause.evidence, mostLinesInSight));
    }
}

void CauseCard::addButton(QWidget* button)
{
    m_buttons->insertWidget(m_buttons->count() - 1, button);
}

void CauseCard::addFix(QWidget* fix)
{
    m_fixes->addWidget(fix);
}

QFrame* makeNotice(const QString& title, const QStringList& paragraphs)
{
    QFrame* card = makeCard();
    card->setObjectName("notice");
    QVBoxLayout* column = makeColumn(card, {18, 14, 18, 16}, 8);
    column->addWidget(makeCardHeading(title));
    for (const QString& paragraph : paragraphs) {
        column->addWidget(makeParagraph(paragraph));
    }
    return card;
}

} // namespace shardwright::ui
