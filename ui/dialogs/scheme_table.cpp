#include "ui/dialogs/scheme_table.h"

#include "shardwright/analysis/summary.h"
#include "shardwright/base/units.h"
#include "ui/models/row_model.h"
#include "ui/theme/theme.h"
#include "ui/widgets/common/data_view.h"
#include "ui/widgets/common/parts.h"

#include <QHeaderView>
#include <QScopedValueRollback>
#include <QVBoxLayout>

#include <algorithm>
#include <cmath>

namespace shardwright::ui {
namespace {

enum class SchemeColumn : std::uint8_t { Name, Size, Error, Remark };

/// The error that fills the bar. Two bits give about this much.
constexpr double fullError = 0.4;

Cell schemeCell(const SchemeOutcome& outcome, SchemeColumn column, MaybeSize bytesNow)
{
    Cell cell;
    if (column == SchemeColumn::Name) {
        cell = Cell::key(outcome.scheme);
    } else if (column == SchemeColumn::Size && outcome.bytes) {
        cell = Cell::number(formatBytes(*outcome.bytes));
        cell.share = std::min(1.0, static_cast<double>(*outcome.bytes) / static_cast<double>(bytesNow.value_or(1)));
    } else if (column == SchemeColumn::Error && outcome.error && std::isfinite(*outcome.error)) {
        cell = Cell::number(formatPercent(*outcome.error));
        cell.share = std::min(1.0, *outcome.error / fullError);
    } else if (column == SchemeColumn::Remark) {
        cell = {.text = shown(outcome.remark), .color = colors().warning, .toolTip = shown(outcome.remark)};
    }
    return cell;
}

} // namespace

SchemeTable::SchemeTable()
    : m_model(new RowModel({{tr("Scheme"), "mlx-mixed_4_6    "},
                            {tr("Size"), QString(18, u'8'), true},
                            {tr("Error, sampled"), QString(18, u'8'), true},
                            {tr("Warning")}},
                           this)),
      m_view(new DataView(m_model, "schemes", tr("Schemes")))
{
    m_view->setRootIsDecorated(false);
    m_view->setSelectionMode(QAbstractItemView::SingleSelection);
    makeColumn(this, {1, 4, 1, 4}, 0)->addWidget(m_view);
    connect(m_view->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& row) {
        if (row.isValid() && !m_isFilling) {
            Q_EMIT picked(shown(m_schemes[static_cast<std::size_t>(row.row())]));
        }
    });
}

void SchemeTable::showSchemes(CheckpointPtr checkpoint, std::vector<std::string> schemes)
{
    if (checkpoint != m_checkpoint) {
        m_outcomes.clear();
    }
    m_checkpoint = std::move(checkpoint);
    m_schemes = std::move(schemes);
    measureNext();
}

void SchemeTable::setChosen(const std::string& scheme)
{
    m_chosen = scheme;
    const auto found = std::ranges::find(m_schemes, scheme);
    if (found != m_schemes.end()) {
        const QScopedValueRollback filling(m_isFilling, true);
        m_view->setCurrentIndex(m_model->index(static_cast<int>(found - m_schemes.begin()), 0, {}));
    }
}

void SchemeTable::measureNext()
{
    showRows();
    const auto next =
        std::ranges::find_if(m_schemes, [&](const std::string& name) { return !m_outcomes.contains(name); });
    if (next == m_schemes.end()) {
        m_job.abandon();
        return;
    }
    m_job.start(
        [checkpoint = m_checkpoint, scheme = *next](const Monitor& monitor) {
            return std::pair(tryScheme(checkpoint, scheme, monitor), summarize(*checkpoint).bytes);
        },
        [this](const std::pair<SchemeOutcome, MaybeSize>& measured) {
            m_outcomes[measured.first.scheme] = measured.first;
            m_bytesNow = measured.second;
            measureNext();
        });
}

void SchemeTable::showRows()
{
    std::vector<SchemeOutcome> rows;
    for (const std::string& scheme : m_schemes) {
        const auto measured = m_outcomes.find(scheme);
        rows.push_back(measured == m_outcomes.end() ? SchemeOutcome{scheme} : measured->second);
    }
    m_model->setRows(rows.size(), [rows, bytesNow = m_bytesNow](std::size_t row, int column) {
        return schemeCell(rows[row], static_cast<SchemeColumn>(column), bytesNow);
    });
    setChosen(m_chosen);

    // One height for all destinations, so that the fields below stay in place, and no row is cut through.
    constexpr int rowsInSight = 7;
    if (!rows.empty()) {
        m_view->setFixedHeight(m_view->header()->sizeHint().height() + rowsInSight * m_view->sizeHintForRow(0) +
                               2 * m_view->frameWidth());
    }
}

} // namespace shardwright::ui
