#pragma once

#include "shardwright/keys/key_tree.h"
#include "shardwright/keys/rename_rule.h"
#include "ui/dialogs/edit_dialog.h"

#include <QCheckBox>
#include <QLabel>
#include <QLineEdit>
#include <QRadioButton>

namespace shardwright::ui {

/// Asks for one rename rule, as patterns, as plain text or as a regular expression.
class RenameDialog : public EditDialog {
    Q_OBJECT

public:
    /// `selected` is the part of the new name that the user is most likely to type over.
    RenameDialog(DocumentPtr document, const RenameRule& rule, ChangedPart selected, QWidget* parent);

protected:
    QString whatIsMissing() const override;

private:
    QLineEdit* addField(const QString& caption, const char* name, const std::string& text);
    Recipe typedSteps() const;
    void refresh();
    void takeHint(const QString& typed, const QString& meant);

    QLineEdit* m_from = nullptr;
    QLineEdit* m_to = nullptr;
    QRadioButton* m_patterns = new QRadioButton(tr("&Patterns"));
    QRadioButton* m_text = new QRadioButton(tr("Plain te&xt"));
    QRadioButton* m_regex = new QRadioButton(tr("&Regular expression"));
    QCheckBox* m_everyMatch = new QCheckBox(tr("Replace &every match"));
    QLabel* m_help;
};

/// The part of the new name in a node's identity rule that its own row shows, up to the first fold, which the user
/// will want to keep.
ChangedPart ownPartOfRule(const KeyTree& keys, KeyTree::NodeId node);

} // namespace shardwright::ui
