#pragma once

#include "shardwright/edit/to_mlc.h"
#include "shardwright/save/save.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFormLayout>
#include <QLineEdit>
#include <QRadioButton>
#include <QSpinBox>
#include <QWidget>

namespace shardwright::ui {

/// Where and how to save.
class SaveQuestions : public QWidget {
    Q_OBJECT

public:
    /// An empty `format` is the checkpoint's usual one.
    SaveQuestions(const Checkpoint& checkpoint, const std::string& format);

    SaveOptions options() const;
    /// Set if the checkpoint has to be converted for MLC first.
    std::optional<MlcOptions> conversion() const;

    /// It does not overwrite what the user has typed.
    void suggestTarget(const QString& path);
    void offerReplacing();

Q_SIGNALS:
    void changed();
    void formatChanged();

private:
    QWidget* makeMlcRow();
    void takeTarget();
    void refresh();

    bool m_isMlc;
    QString m_suggested;
    QFormLayout* m_form;
    QRadioButton* m_inPlace;
    QLineEdit* m_target = new QLineEdit;
    QWidget* m_targetRow = new QWidget;
    QComboBox* m_format = new QComboBox;
    QComboBox* m_shardSize = new QComboBox;
    QCheckBox* m_replace;
    QComboBox* m_scheme = new QComboBox;
    QComboBox* m_template = new QComboBox;
    QSpinBox* m_context = new QSpinBox;
    QWidget* m_mlcRow;
};

} // namespace shardwright::ui
