#include "shardwright/ui/widgets/findings_panel.h"

#include "shardwright/base/text.h"
#include "shardwright/ui/widgets/chip.h"
#include "shardwright/ui/widgets/parts.h"

#include <QFont>
#include <QHBoxLayout>
#include <QLabel>
#include <QVBoxLayout>

namespace shardwright::ui {

FindingsPanel::FindingsPanel()
{
    setObjectName("findings");
    auto* list = new QWidget;
    m_list = makeColumn(list, {0, 0, 4, 0}, 12);
    makeColumn(this, {0, 8, 0, 0}, 0)->addWidget(makeScrollArea(list));
}

QWidget* FindingsPanel::makeFinding(const Diagnosis& diagnosis, const std::vector<std::string>& files)
{
    const Finding& finding = diagnosis.finding;
    auto* chip = new ChipButton([severity = finding.severity] { return colorOf(severity); },
                                shown(severityName(finding.severity)));
    chip->setFocusPolicy(Qt::NoFocus);
    QLabel* id = makeLabel(shown(finding.id));
    id->setFont(scaledFont(1, QFont::DemiBold));

    auto* widget = new QWidget;
    widget->setObjectName(shown(finding.id));
    QVBoxLayout* column = makeColumn(widget, {}, 3);
    QHBoxLayout* heading = makeRow({chip, id, nullptr});
    if (!diagnosis.fixLabel.empty()) {
        heading->addWidget(
            makeButton(shown(diagnosis.fixLabel), "fix", this, [this, diagnosis] { Q_EMIT fixRequested(diagnosis); }));
    }
    column->addLayout(heading);
    column->addWidget(
        makeParagraph(breakable(shown((finding.file.empty() ? "" : listSome(files, 2) + ": ") + finding.message))));
    column->addWidget(makeParagraph(breakable(shown(finding.remedy)), "muted"));
    return widget;
}

void FindingsPanel::showFindings(std::span<const Diagnosis> diagnoses)
{
    constexpr int mostShown = 100;
    clearLayout(m_list);
    while (!diagnoses.empty() && m_list->count() < mostShown) {
        // The same words about many files, as for 160 missing shards, are said once.
        const Diagnosis& first = diagnoses.front();
        std::vector<std::string> files;
        for (; !diagnoses.empty() && diagnoses.front().finding.message == first.finding.message;
             diagnoses = diagnoses.subspan(1)) {
            files.push_back(diagnoses.front().finding.file);
        }
        m_list->addWidget(makeFinding(first, files));
    }
    if (m_list->count() == 0) {
        m_list->addWidget(
            makeParagraph(tr("The headers and configs show no fault. The values were not read."), "muted"));
    } else if (!diagnoses.empty()) {
        m_list->addWidget(makeParagraph(tr("And %1 more.").arg(diagnoses.size()), "muted"));
    }
    m_list->addStretch();
}

} // namespace shardwright::ui
