#include "ui/dialogs/save_questions.h"

#include "core/formats/writer.h"
#include "core/save/format_choice.h"
#include "core/storage/storages.h"
#include "core/tasks/saving.h"
#include "shardwright/base/text.h"
#include "shardwright/formats/format.h"
#include "ui/dialogs/field_editor.h"
#include "ui/dialogs/path_prompts.h"
#include "ui/dialogs/remote_dialog.h"
#include "ui/theme/text.h"
#include "ui/widgets/common/parts.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QRadioButton>

#include <algorithm>
#include <utility>

namespace shardwright::ui {

SaveQuestions::SaveQuestions(const Checkpoint& checkpoint, const std::string& format)
    : m_form(new QFormLayout(this)), m_inPlace(new QRadioButton(tr("In &place"))),
      m_replace(new QCheckBox(tr("&Replace the checkpoint that is there")))
{
    auto* copy = new QRadioButton(tr("As a &copy"));
    copy->setChecked(true);
    m_inPlace->setObjectName("inPlace");
    m_inPlace->setEnabled(isLocal(checkpoint.origin) || isOnServer(checkpoint.origin));
    m_target->setObjectName("target");
    m_target->setAccessibleName(tr("Where to save"));
    m_target->setToolTip(
        tr("A new folder, or one file if the name ends in %1").arg(shown(listChoices(usualTargetExtensions()))));
    m_replace->setObjectName("replace");
    m_replace->hide();
    m_format->setObjectName("format");
    for (const WrittenFormat& written : writtenFormats()) {
        const bool fitsAsItIs =
            checkpoint.format == written.id || containerNamed(written.id).writer->takesOtherContainers();
        if (fitsAsItIs || conversionFor(checkpoint, written.id)) {
            m_format->addItem(shown(formatTitle(written.id)), shown(written.id));
        }
    }
    m_format->setCurrentIndex(m_format->findData(shown(format.empty() ? usualFormat(checkpoint) : format)));
    m_shardSize->setObjectName("shardSize");
    m_shardSize->setAccessibleName(tr("Shards"));
    m_shardSize->addItem(tr("Keep tensors in their shards"));
    for (const qulonglong gigabytes : {1U, 2U, 5U, 10U, 50U}) {
        m_shardSize->addItem(tr("Shards of at most %1 GB").arg(gigabytes), gigabytes * 1'000'000'000);
    }
    m_targetRow->setLayout(makeRow({m_target, makeChooseButton(checkpoint.origin)}));
    m_targetRow->setFocusProxy(m_target);

    auto* formatLabel = new QLabel(tr("&Format"));
    formatLabel->setBuddy(m_format);
    m_form->setContentsMargins({});
    m_form->addRow(tr("Save"), makeRow({copy, m_inPlace, nullptr}, 18));
    m_form->addRow(tr("&To"), m_targetRow);
    m_form->addRow(formatLabel, makeRow({m_format, m_shardSize, nullptr, m_replace}));
    for (const WrittenFormat& written : writtenFormats()) {
        if (const StepType* step = conversionFor(checkpoint, written.id)) {
            addConversionRow(written.id, *step);
        }
    }
    refresh();
    setFocusProxy(m_target);

    connect(m_target, &QLineEdit::textChanged, this, &SaveQuestions::takeTarget);
    connect(m_format, &QComboBox::currentIndexChanged, this, &SaveQuestions::formatChanged);
    for (const QComboBox* choice : {m_format, m_shardSize}) {
        connect(choice, &QComboBox::currentTextChanged, this, &SaveQuestions::refresh);
    }
    connect(m_inPlace, &QRadioButton::toggled, this, &SaveQuestions::refresh);
    connect(m_replace, &QCheckBox::toggled, this, &SaveQuestions::refresh);
}

QPushButton* SaveQuestions::makeChooseButton(const Path& origin)
{
    const auto saveInside = [this](const QString& folder) {
        m_target->setText(fromPath(toPath(folder) / toPath(m_target->text()).filename()));
    };
    const auto chooseHere = [this, saveInside] {
        askForFolder(this, tr("Choose the folder to save inside"), saveInside);
    };
    if (!isOnServer(origin)) {
        return makeButton(tr("Choose…"), "choose", this, chooseHere);
    }

    QPushButton* button = makeButton(tr("Choose ▾"), "choose", this, [] {});
    auto* menu = new QMenu(button);
    QAction* there = menu->addAction(tr("On the &server…"), this, [this, origin, saveInside] {
        (new RemoteDialog(RemoteDialog::Purpose::SaveInside, fromPath(origin.parent_path()), saveInside, this))->open();
    });
    there->setObjectName("chooseOnServer");
    menu->addAction(tr("On this &computer…"), this, chooseHere);
    button->setMenu(menu);
    return button;
}

void SaveQuestions::addConversionRow(std::string_view format, const StepType& conversion)
{
    ConversionRow row{shown(format), new QWidget};
    QVBoxLayout* lines = makeColumn(row.widget, {}, 6);
    QHBoxLayout* choices = makeRow({});
    lines->addLayout(choices);
    for (const Field& field : conversion.fields) {
        auto* editor = new FieldEditor(field);
        QHBoxLayout* line = choices;
        if (field.kind == FieldKind::Path) { // A path needs the whole width.
            line = makeRow({});
            lines->addLayout(line);
        }
        if (row.editors.empty()) {
            row.widget->setFocusProxy(editor); // The row's own label stands before it.
        } else {
            line->addWidget(makeLabel(shown(field.label), "muted"));
        }
        line->addWidget(editor);
        connect(editor, &FieldEditor::edited, this, &SaveQuestions::refresh);
        row.editors[field.key] = editor;
    }
    choices->addStretch();
    m_form->addRow('&' + shown(formatTitle(format)), row.widget);
    m_conversions.push_back(std::move(row));
}

void SaveQuestions::takeTarget()
{
    m_replace->setChecked(false); // Consent is for one target.
    m_replace->hide();
    // A name that says a format is obeyed.
    if (const WrittenFormat* named = formatOfTarget(options().target)) {
        if (const int index = m_format->findData(shown(named->id)); index >= 0) {
            m_format->setCurrentIndex(index);
        }
    }
    refresh();
}

void SaveQuestions::refresh()
{
    m_targetRow->setEnabled(!m_inPlace->isChecked());
    for (const ConversionRow& row : m_conversions) {
        m_form->setRowVisible(row.widget, row.format == m_format->currentData());
    }
    Q_EMIT changed();
}

SaveOptions SaveQuestions::options() const
{
    const QVariant size = m_shardSize->currentData();
    return {.target = m_inPlace->isChecked() ? Path() : toPath(cleanTypedPath(m_target->text())),
            .maxShardBytes = size.isValid() ? MaybeSize(size.toULongLong()) : MaybeSize(),
            .replace = m_replace->isChecked(),
            .format = m_format->currentData().toString().toStdString(),
            .inPlace = m_inPlace->isChecked()};
}

TypedFields SaveQuestions::conversion() const
{
    TypedFields typed;
    const auto row = std::ranges::find(m_conversions, m_format->currentData().toString(), &ConversionRow::format);
    if (row != m_conversions.end()) {
        for (const auto& [key, editor] : row->editors) {
            typed[key] = editor->text();
        }
    }
    return typed;
}

void SaveQuestions::suggestTarget(const QString& path)
{
    if (m_target->text() == std::exchange(m_suggested, path)) {
        m_target->setText(path);
    }
}

bool SaveQuestions::hasSuggestedTarget() const
{
    return m_target->text() == m_suggested;
}

void SaveQuestions::offerReplacing()
{
    m_replace->setVisible(!m_inPlace->isChecked());
}

} // namespace shardwright::ui
