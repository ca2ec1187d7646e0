#pragma once

#include "ui/dialogs/edit_dialog.h"

#include <QPlainTextEdit>

namespace shardwright::ui {

/// Asks for patterns, and drops either the tensors that match them or all the others.
class DropDialog : public EditDialog {
    Q_OBJECT

public:
    enum class Matches : std::uint8_t { AreDropped, AreKept };

    DropDialog(DocumentPtr document, Matches matches, const std::vector<std::string>& patterns, QWidget* parent);

protected:
    QString whatIsMissing() const override { return tr("Type a pattern."); }

private:
    Recipe typedSteps() const;
    void refresh();
    void takeHint(const QString& typed, const QString& meant);

    Matches m_matches;
    QPlainTextEdit* m_patterns;
};

} // namespace shardwright::ui
