#include "ui/dialogs/quantize_dialog.h"

#include "core/edit/typed_fields.h"
#include "core/quant/family.h"
#include "shardwright/base/text.h"
#include "shardwright/base/units.h"
#include "ui/dialogs/size_fit_dialog.h"
#include "ui/theme/text.h"
#include "ui/widgets/common/progress_strip.h"

#include <QButtonGroup>
#include <QComboBox>
#include <QDialog>
#include <QFormLayout>
#include <QFrame>
#include <QHBoxLayout>
#include <QItemSelectionModel>
#include <QLabel>
#include <QLayout>
#include <QLineEdit>
#include <QSignalBlocker>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {
namespace {

enum class WeightColumn : std::uint8_t { Name, Shape, Outcome, BytesBefore, BytesAfter, Error };

/// The columns, in the order of `WeightColumn`.
QList<CellModel::ColumnSpec> weightColumns()
{
    return {{QuantizeDialog::tr("Weight")},
            {QuantizeDialog::tr("Shape"), "888 × 88,888 × 8,888", true},
            {QuantizeDialog::tr("Becomes"), "plain: an embedding, which its loader keeps"},
            {QuantizeDialog::tr("Before"), "8,888.8 MB", true},
            {QuantizeDialog::tr("After"), "8,888.8 MB", true},
            {QuantizeDialog::tr("Error, sampled"), "Error, sampled  ", true}};
}

Cell outcomeCell(const QuantizePreview::Row& row)
{
    if (row.scheme.empty()) {
        return {.text = QuantizeDialog::tr("plain: %1").arg(shown(row.reason))};
    }
    return Cell::chip(shown(row.scheme), colors().series[3]);
}

Cell weightSizeCell(MaybeSize bytes)
{
    if (!bytes) {
        return Cell::number("");
    }
    return Cell::number(formatBytes(*bytes));
}

Cell weightErrorCell(const QuantizePreview& preview, const QuantizePreview::Row& row)
{
    if (!row.error) {
        return {};
    }
    if (std::isinf(*row.error)) {
        return Cell::chip(QuantizeDialog::tr("not finite"), colors().error);
    }

    // The first row has the largest error, and so the full bar.
    const double largest = std::clamp(preview.rows.front().error.value_or(1), 1e-9, 1.0);
    Cell cell = Cell::number(formatPercent(*row.error));
    cell.share = *row.error / largest;
    return cell;
}

Cell quantizedCell(const QuantizePreview& preview, std::size_t index, int column)
{
    const QuantizePreview::Row& row = preview.rows[index];
    Cell cell;
    switch (static_cast<WeightColumn>(column)) {
    case WeightColumn::Name:
        cell = Cell::key(row.name);
        break;
    case WeightColumn::Shape:
        cell = Cell::number(formatShape(row.shape));
        break;
    case WeightColumn::Outcome:
        cell = outcomeCell(row);
        break;
    case WeightColumn::BytesBefore:
        cell = weightSizeCell(row.bytesBefore);
        break;
    case WeightColumn::BytesAfter:
        cell = weightSizeCell(row.bytesAfter);
        break;
    case WeightColumn::Error:
        cell = weightErrorCell(preview, row);
        break;
    }
    cell.toolTip = cell.text;
    if (row.scheme.empty()) {
        cell.color = colors().muted;
    }
    return cell;
}

} // namespace

QuantizeDialog::QuantizeDialog(DocumentPtr document, const std::vector<std::string>& patterns, QWidget* parent,
                               StepPlace edited)
    : QDialog(parent), m_document(std::move(document)), m_edited(std::move(edited)),
      m_model(new RowModel(weightColumns(), this)), m_view(new DataView(m_model, "weights", tr("Weights"))),
      m_exclude(makeButton(tr("Leave plain"), "exclude", this, &QuantizeDialog::leaveSelectedPlain)),
      m_widen(makeButton(tr("Give more bits"), "widen", this, &QuantizeDialog::widenSelected)),
      m_reset(makeButton(tr("Reset"), "reset", this, &QuantizeDialog::takeScheme, "quiet")),
      m_apply(makeButton(tr("Apply"), "apply", this, &QuantizeDialog::accept, "primary"))
{
    setAttribute(Qt::WA_DeleteOnClose);
    setWindowTitle(tr("Quantize %1").arg(m_document->name()));
    resizeWithinScreen(this, {1120, 700});
    m_status->setObjectName("status");
    m_notes->setObjectName("notes");
    m_apply->setDefault(true);
    m_view->setRootIsDecorated(false);
    m_view->setEmptyText(tr("The weights appear here, those that lose most first."));
    QFrame* card = makeCard();
    makeColumn(card, {1, 4, 1, 4}, 0)->addWidget(m_view);

    QPushButton* cancel = makeButton(tr("Cancel"), "cancel", this, &QDialog::reject);
    QHBoxLayout* bottom = makeRow({m_status, cancel, m_apply});
    bottom->setStretch(0, 1);
    QVBoxLayout* column = makeColumn(this, {16, 16, 16, 14}, 10);
    column->addLayout(makeQuestions(patterns));
    column->addWidget(card, 1);
    column->addWidget(new ProgressStrip(m_job, tr("Sampling the weights…")));
    column->addLayout(makeRow({makeLabel(tr("Selected weights"), "muted"), m_exclude, m_widen, m_reset, nullptr}));
    column->addWidget(m_notes);
    column->addWidget(m_warnings);
    column->addLayout(bottom);

    connect(m_view->selectionModel(), &QItemSelectionModel::selectionChanged, this, &QuantizeDialog::enableExceptions);
    connect(&m_job, &Job::failed, this, &QuantizeDialog::showFault);
    connect(m_document.get(), &Document::settled, this, &QuantizeDialog::refresh);
    m_scheme->setFocus();
    if (m_edited.step) {
        fillInEditedStep();
    }
}

void QuantizeDialog::fillInEditedStep()
{
    TypedFields typed = typedFieldsOf(*m_edited.step).second;
    setWindowTitle(tr("Edit the step: %1").arg(shown(m_edited.step->describe())));
    m_apply->setText(tr("Change the step"));

    const QString scheme = shown(typed["scheme"]);
    for (QAbstractButton* destination : findChild<QButtonGroup*>()->buttons()) {
        if (m_scheme->findText(scheme) < 0) {
            destination->click();
        }
    }
    if (m_scheme->findText(scheme) < 0) { // A recipe may name a scheme that is not offered here.
        m_scheme->addItem(scheme);
    }
    m_scheme->setCurrentText(scheme);
    m_group->setCurrentIndex(std::max(0, m_group->findData(shown(typed["group_size"]).toULongLong())));
    m_match->setText(QString::fromStdString(typed["match"]));
    m_skip->setText(QString::fromStdString(typed["skip"]));
}

QLayout* QuantizeDialog::makeDestinations()
{
    QHBoxLayout* row = makeRow({}, 6);
    auto* group = new QButtonGroup(this);
    for (const std::string& name : quantizedDestinationsOf(*input())) {
        QPushButton* button =
            makeButton(shown(name), ("for " + name).c_str(), this, [this, name] { takeDestination(name); });
        button->setCheckable(true);
        button->setAutoDefault(false);
        group->addButton(button);
        row->addWidget(button);
    }
    row->addStretch();
    if (!m_edited.step) {
        QPushButton* fit = makeButton(tr("Fit a size instead…"), "fitInstead", this, &QuantizeDialog::turnToSizeFit);
        fit->setAutoDefault(false);
        row->addWidget(fit);
    }
    if (!group->buttons().isEmpty()) {
        group->buttons().front()->click();
    }
    return row;
}

void QuantizeDialog::turnToSizeFit()
{
    auto* dialog = new SizeFitDialog(m_document, m_destination, parentWidget());
    reject();
    dialog->open();
}

void QuantizeDialog::takeDestination(const std::string& destination)
{
    m_destination = destination;
    const CheckpointPtr& checkpoint = input();
    const auto isOffered = [&](const Scheme& scheme) {
        return quant::suitsCheckpoint(scheme, *checkpoint) && std::ranges::count(scheme.loaders, destination) > 0;
    };
    const QString chosen = m_scheme->currentText();
    std::vector<std::string> names;
    QSignalBlocker untilFilled(m_scheme);
    m_scheme->clear();
    for (const Scheme& scheme : schemes()) {
        if (isOffered(scheme)) {
            m_scheme->addItem(shown(names.emplace_back(scheme.name)), shown(scheme.describe()));
        }
    }
    for (const QuantizePreset& preset : quantizePresets()) {
        if (isOffered(schemeNamed(quant::findPreset(preset.name)->baseScheme))) {
            m_scheme->addItem(shown(names.emplace_back(preset.name)), shown(preset.summary));
        }
    }
    for (const char* usual : {"q4_k_m", "fp8-channel"}) { // What most people take, where it is offered.
        m_scheme->setCurrentText(usual);
    }
    m_scheme->setCurrentText(chosen);
    untilFilled.unblock();
    m_schemeTable->showSchemes(checkpoint, std::move(names));
    takeScheme();
}

QLayout* QuantizeDialog::makeQuestions(const std::vector<std::string>& patterns)
{
    m_scheme->setObjectName("scheme");

    m_group->setObjectName("group");
    m_group->setAccessibleName(tr("Group size"));
    m_group->setSizeAdjustPolicy(QComboBox::AdjustToContents);
    m_summary->setObjectName("schemeSummary");

    m_match->setObjectName("match");
    m_skip->setObjectName("skip");
    for (QLineEdit* field : {m_match, m_skip}) {
        field->setMaxLength(INT_MAX);
        field->setFont(monoFont());
    }
    m_match->setText(QString::fromStdString(joinPatterns(patterns)));
    m_match->setPlaceholderText(tr("the weights that the scheme's own tool picks"));
    m_skip->setPlaceholderText("**.layers.0.**");

    auto* form = new QFormLayout;
    form->addRow(tr("To run in"), makeDestinations());
    QFrame* card = makeCard();
    makeColumn(card, {}, 0)->addWidget(m_schemeTable);
    form->addRow(card);
    connect(m_schemeTable, &SchemeTable::picked, m_scheme, &QComboBox::setCurrentText);
    auto* label = new QLabel(tr("&Scheme"));
    label->setBuddy(m_scheme);
    QHBoxLayout* row = makeRow({m_scheme, m_group, m_summary});
    row->setStretch(2, 1);
    form->addRow(label, row);
    form->addRow(tr("&Only"), m_match);
    form->addRow(tr("&Except"), m_skip);

    connect(m_scheme, &QComboBox::currentIndexChanged, this, &QuantizeDialog::takeScheme);
    connect(m_group, &QComboBox::currentIndexChanged, this, &QuantizeDialog::refresh);
    connect(m_match, &QLineEdit::textChanged, this, &QuantizeDialog::refresh);
    connect(m_skip, &QLineEdit::textChanged, this, &QuantizeDialog::refresh);
    return form;
}

void QuantizeDialog::takeScheme()
{
    const auto scheme = std::ranges::find(schemes(), m_scheme->currentText().toStdString(), &Scheme::name);
    const QSignalBlocker untilFilled(m_group);
    m_group->clear();
    if (scheme != schemes().end()) { // A preset has no choice of groups.
        for (const qulonglong size : scheme->groups) {
            // The first size is the scheme's usual one, which the options give as zero.
            const bool isUsual = m_group->count() == 0;
            m_group->addItem(tr("groups of %1").arg(size), isUsual ? 0 : size);
        }
    }
    m_group->setVisible(m_group->count() > 1);

    m_summary->setText(m_scheme->currentData().toString());
    m_schemeTable->setChosen(m_scheme->currentText().toStdString());
    m_exceptions.clear();
    refresh();
}

void QuantizeDialog::refresh()
{
    m_apply->setEnabled(false);
    m_reset->setVisible(!m_exceptions.empty());
    if (m_document->isBusy()) { // The preview is of the result of the earlier edits.
        return;
    }

    const QuantizeOptions chosen{m_scheme->currentText().toStdString(), {}, {}, m_group->currentData().toULongLong()};
    m_job.start(
        [checkpoint = input(), chosen, match = m_match->text().toStdString(), skip = m_skip->text().toStdString(),
         exceptions = m_exceptions, edited = m_edited](const Monitor& monitor) {
            QuantizeOptions options = chosen;
            options.match = patternsOfFilter(match, *checkpoint).value_or(splitPatterns(match));
            options.skip = patternsOfFilter(skip, *checkpoint).value_or(splitPatterns(skip));
            const auto plan = withExceptions(planQuantizing(*checkpoint, options), exceptions);
            QuantizePreview preview = previewQuantizing(checkpoint, plan, monitor);
            if (edited.step && typedFieldsOf(*edited.step).second.contains("optional")) {
                preview.steps.front() = quantizeStep(plan.front(), /*optional=*/true);
            }
            edited.requireLaterSteps(preview.steps, monitor);
            return preview;
        },
        [this](QuantizePreview preview) { showPreview(std::move(preview)); });
    enableExceptions();
}

void QuantizeDialog::showPreview(QuantizePreview preview)
{
    m_preview = shareLarge(std::move(preview));
    m_model->setRows(m_preview->rows.size(),
                     [shared = m_preview](std::size_t row, int column) { return quantizedCell(*shared, row, column); });
    const auto plain = static_cast<std::size_t>(std::ranges::count(m_preview->rows, "", &QuantizePreview::Row::scheme));
    m_status->setText(tr("Quantizes %1 and leaves %2 alone: %3")
                          .arg(shown(countOf(m_preview->rows.size() - plain, "weight")), shown(groupDigits(plain)),
                               shown(m_preview->describeSizes())));
    setRole(m_status, "");
    m_notes->setText(shown(join(m_preview->notes, "  ")));
    m_notes->setVisible(!m_preview->notes.empty());
    showWarnings(m_warnings, m_preview->warnings);
    m_apply->setEnabled(!m_preview->steps.empty());
    enableExceptions();
}

void QuantizeDialog::showFault(const Problem& problem)
{
    showPreview({});
    m_status->setText(breakable(shown(problem)));
    setRole(m_status, "error");
}

std::vector<const QuantizePreview::Row*> QuantizeDialog::selectedRows() const
{
    std::vector<const QuantizePreview::Row*> rows;
    for (const QModelIndex& index : m_view->selectionModel()->selectedRows()) {
        const QuantizePreview::Row& row = m_preview->rows.at(static_cast<std::size_t>(index.row()));
        if (!row.scheme.empty()) {
            rows.push_back(&row);
        }
    }
    return rows;
}

void QuantizeDialog::leaveSelectedPlain()
{
    for (const QuantizePreview::Row* row : selectedRows()) {
        m_exceptions[row->name].clear();
    }
    refresh();
}

void QuantizeDialog::widenSelected()
{
    for (const QuantizePreview::Row* row : selectedRows()) {
        m_exceptions[row->name] = widerScheme(row->scheme);
    }
    refresh();
}

void QuantizeDialog::enableExceptions()
{
    std::vector<const QuantizePreview::Row*> rows;
    if (!m_job.isRunning()) {
        rows = selectedRows();
    }
    if (rows.empty()) {
        m_exclude->setEnabled(false);
        m_widen->setEnabled(false);
        return;
    }

    const Scheme& scheme = schemeNamed(rows.front()->scheme);
    m_exclude->setEnabled(!quant::familyOf(scheme).traits().takesNoExceptions);
    const auto canBeWidened = [](const QuantizePreview::Row* row) { return !widerScheme(row->scheme).empty(); };
    m_widen->setEnabled(std::ranges::all_of(rows, canBeWidened));
}

void QuantizeDialog::accept()
{
    if (m_apply->isEnabled()) {
        m_document->disconnect(this);
        if (m_edited.step) {
            m_document->replaceStep(m_edited.step, m_preview->steps);
        } else {
            m_document->apply(m_preview->steps);
        }
        QDialog::accept();
    }
}

} // namespace shardwright::ui
