#include "ui/dialogs/step_form.h"

#include "core/edit/typed_fields.h"
#include "shardwright/base/text.h"
#include "ui/dialogs/field_editor.h"
#include "ui/theme/text.h"
#include "ui/widgets/common/parts.h"

#include <QFormLayout>
#include <QPushButton>

#include <algorithm>

namespace shardwright::ui {

StepForm::StepForm(const DocumentPtr& document, StepType type, const std::vector<std::string>& selection,
                   QWidget* parent)
    : EditDialog(document, shown(type.title).remove('&'), parent), m_type(std::move(type))
{
    resizeWithinScreen(this, {1080, 620});
    if (m_type.group == StepGroup::Settings) {
        hideTensors();
    }
    if (!m_type.remark.empty()) {
        addRemark(shown(m_type.remark));
    }
    for (const Field& field : m_type.fields) {
        if (field.label.empty()) {
            continue;
        }
        addField(field);
        if (field.takesSelection) {
            editorOf(field.key)->setText(joinPatterns(selection));
        }
    }
    if (m_type.presetsFor) {
        addPresets(m_type.presetsFor(*document->current()), selection.empty());
    }
    for (const auto& [key, editor] : m_editors) {
        connect(editor, &FieldEditor::edited, this, &StepForm::refresh);
    }
    if (std::ranges::any_of(m_type.fields, &Field::takesFilter)) {
        connect(this, &EditDialog::hintTaken, this, &StepForm::takeHint);
    }
}

void StepForm::addField(const Field& field)
{
    auto* editor = new FieldEditor(field);
    // A check box has its label beside it.
    const QString label = field.kind == FieldKind::Flag ? QString() : shown(field.label);
    form().addRow(label, editor);
    if (m_editors.empty()) {
        editor->setFocus();
    }
    m_editors[field.key] = editor;
}

void StepForm::addPresets(const std::vector<StepPreset>& presets, bool startsWithOne)
{
    const auto fitting = std::ranges::find_if(presets, &StepPreset::fits);
    if (startsWithOne && fitting != presets.end()) {
        fillIn(fitting->values);
    }
    if (std::ranges::all_of(presets, &std::string::empty, &StepPreset::title)) {
        return;
    }
    QHBoxLayout* row = makeRow({});
    for (const StepPreset& preset : presets) {
        row->addWidget(makeButton(shown(preset.title), preset.title.c_str(), this,
                                  [this, values = preset.values] { fillIn(values); }));
    }
    row->addStretch();
    form().insertRow(0, tr("Presets"), row);
}

void StepForm::fillIn(const TypedFields& values)
{
    for (const auto& [key, text] : values) {
        if (m_editors.contains(key)) {
            editorOf(key)->setText(text);
        } else {
            m_unasked[key] = text;
        }
    }
}

void StepForm::showEvent(QShowEvent* event)
{
    EditDialog::showEvent(event);
    // Enter adds a line to a list of paths, so one that is filled in already passes the focus on.
    const bool startsWithList = m_type.fields.size() > 1 && m_type.fields.front().kind == FieldKind::Paths;
    if (startsWithList && !trimmed(editorOf(m_type.fields[0].key)->text()).empty()) {
        editorOf(m_type.fields[1].key)->setFocus();
    }
    refresh();
}

StepPtr StepForm::stepFrom(const TypedFields& typed) const
{
    return stepFromTyped(m_type, typed);
}

QString StepForm::whatIsMissing() const
{
    for (const Field& field : m_type.fields) {
        const auto editor = m_editors.find(field.key);
        const bool isNeeded = field.isRequired && field.usual.empty() && editor != m_editors.end();
        if (isNeeded && trimmed(editor->second->text()).empty()) {
            return tr("Fill in “%1”.").arg(shown(field.label).remove('&'));
        }
    }
    return {};
}

void StepForm::takeHint(const QString& typed, const QString& meant)
{
    for (const Field& field : m_type.fields) {
        if (!field.takesFilter() || !m_editors.contains(field.key)) {
            continue;
        }
        QStringList patterns = QString::fromStdString(editorOf(field.key)->text()).split(' ');
        if (patterns.contains(typed)) {
            std::ranges::replace(patterns, typed, meant);
            editorOf(field.key)->setText(patterns.join(' ').toStdString());
            editorOf(field.key)->setFocus();
        }
    }
}

void StepForm::refresh()
{
    TypedFields typed = m_unasked;
    for (const auto& [key, editor] : m_editors) {
        typed[key] = editor->text();
    }
    preview([&] {
        for (const Field& field : m_type.fields) {
            if (field.takesFilter() && typed.contains(field.key)) {
                if (const auto patterns = patternsOfTypedFilter(typed[field.key])) {
                    typed[field.key] = joinPatterns(*patterns);
                }
            }
        }
        const StepPtr step = stepFrom(typed);
        return step ? Recipe{step} : Recipe();
    });
}

} // namespace shardwright::ui
