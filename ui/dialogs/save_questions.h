#pragma once

#include "core/edit/step_type.h"
#include "shardwright/save/save.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QRadioButton>
#include <QWidget>

namespace shardwright::ui {

class FieldEditor;

/// Where and how to save.
class SaveQuestions : public QWidget {
    Q_OBJECT

public:
    /// An empty `format` is the checkpoint's usual one.
    SaveQuestions(const Checkpoint& checkpoint, const std::string& format);

    SaveOptions options() const;
    /// For the step that converts the checkpoint to the chosen format. Empty if it needs none.
    TypedFields conversion() const;

    /// It does not overwrite what the user has typed.
    void suggestTarget(const QString& path);
    bool hasSuggestedTarget() const;
    void offerReplacing();

Q_SIGNALS:
    void changed();
    void formatChanged();

private:
    /// The questions for one format that the checkpoint has to be converted to.
    struct ConversionRow {
        QString format;
        QWidget* widget = nullptr;
        std::map<std::string, FieldEditor*> editors;
    };

    QPushButton* makeChooseButton(const Path& origin);
    void addConversionRow(std::string_view format, const StepType& conversion);
    void takeTarget();
    void refresh();

    QString m_suggested;
    QFormLayout* m_form;
    QRadioButton* m_inPlace;
    QLineEdit* m_target = new QLineEdit;
    QWidget* m_targetRow = new QWidget;
    QComboBox* m_format = new QComboBox;
    QComboBox* m_shardSize = new QComboBox;
    QCheckBox* m_replace;
    std::vector<ConversionRow> m_conversions;
};

} // namespace shardwright::ui
