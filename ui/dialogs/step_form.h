#pragma once

#include "core/edit/step_type.h"
#include "ui/dialogs/edit_dialog.h"

namespace shardwright::ui {

class FieldEditor;

/// The dialog of a step, made from the fields that its type declares. Any change to one previews the step again.
class StepForm : public EditDialog {
    Q_OBJECT

public:
    /// `selection` are patterns of the tensors that it is opened on. There may be none.
    StepForm(const DocumentPtr& document, StepType type, const std::vector<std::string>& selection, QWidget* parent);

    void fillIn(const TypedFields& values);

protected:
    /// Null while there is nothing to show yet.
    virtual StepPtr stepFrom(const TypedFields& typed) const;
    QString whatIsMissing() const override;
    FieldEditor* editorOf(const std::string& key) const { return m_editors.at(key); }
    void showEvent(QShowEvent* event) override;

private:
    void addField(const Field& field);
    void addPresets(const std::vector<StepPreset>& presets, bool startsWithOne);

    void refresh();
    void takeHint(const QString& typed, const QString& meant);

    StepType m_type;
    std::map<std::string, FieldEditor*> m_editors;
    /// Values that were filled in and have no editor, such as "optional".
    TypedFields m_unasked;
};

} // namespace shardwright::ui
