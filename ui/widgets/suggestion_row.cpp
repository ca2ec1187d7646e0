#include "shardwright/ui/widgets/suggestion_row.h"

#include "shardwright/base/text.h"
#include "shardwright/ui/widgets/chip.h"
#include "shardwright/ui/widgets/parts.h"

#include <QFont>
#include <QFrame>
#include <QHBoxLayout>
#include <QLabel>
#include <QSizePolicy>
#include <QVBoxLayout>

namespace shardwright::ui {

SuggestionRow::SuggestionRow() : m_row(makeRow({}, cardGap))
{
    setObjectName("suggestions");
    setFrameShape(NoFrame);
    setFocusPolicy(Qt::NoFocus);
    setWidgetResizable(true);
    setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setFixedHeight(fontMetrics().height() * 5 + 76);
    auto* content = new QWidget;
    content->setLayout(m_row);
    setWidget(content);
}

QWidget* SuggestionRow::makeSuggestion(const Suggestion& suggestion)
{
    QFrame* card = makeCard();
    card->setObjectName("suggestion");
    card->setAccessibleName(shown(suggestion.title));
    card->setMinimumWidth(290);
    QVBoxLayout* column = makeColumn(card, {16, 10, 12, 10}, 4);

    QHBoxLayout* heading =
        makeRow({new ElidedLabel(scaledFont(1.08, QFont::DemiBold), shown(suggestion.title)), nullptr});
    if (const auto confidence = suggestion.confidence) {
        auto* chip = new ChipButton(
            [confidence] { return confidence == Confidence::Possible ? colors().warning : colors().series[2]; },
            shown(confidenceName(*confidence)));
        chip->setFocusPolicy(Qt::NoFocus);
        heading->addWidget(chip);
    }
    column->addLayout(heading);
    QLabel* reason = makeParagraph(shown(suggestion.reason), "muted");
    reason->setAlignment(Qt::AlignTop);
    reason->setToolTip(plainToolTip(reason->text()));
    reason->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored);
    column->addWidget(reason, 1);
    auto* evidence = new ElidedLabel(monoFont(), shown(listSome(suggestion.evidence, 1)));
    evidence->setToolTip(plainToolTip(shown(listSome(suggestion.evidence, 30)).replace(", ", "\n")));
    column->addWidget(evidence);

    QHBoxLayout* buttons = makeRow({});
    const auto preview = [this, suggestion] { Q_EMIT previewRequested(suggestion); };
    if (suggestion.kind == Suggestion::Kind::Fix) {
        buttons->addWidget(makeButton(tr("Preview"), "preview", this, preview));
        buttons->addWidget(makeButton(
            tr("Apply"), "apply", this, [this, suggestion] { Q_EMIT applyRequested(suggestion); },
            m_row->count() == 0 ? "primary" : ""));
    } else if (const auto state = suggestion.state) {
        buttons->addWidget(
            makeButton(tr("Show"), "show", this, [this, state = *state] { Q_EMIT showRequested(state); }));
    }
    if (suggestion.kind == Suggestion::Kind::Leftover) {
        buttons->addWidget(makeButton(tr("Drop them…"), "dropThem", this, preview));
    }
    buttons->addStretch();
    column->addSpacing(4);
    column->addLayout(buttons);
    return card;
}

void SuggestionRow::showSuggestions(std::span<const Suggestion> suggestions)
{
    clearLayout(m_row);
    for (const Suggestion& suggestion : suggestions) {
        m_row->addWidget(makeSuggestion(suggestion), 1);
    }
}

} // namespace shardwright::ui
