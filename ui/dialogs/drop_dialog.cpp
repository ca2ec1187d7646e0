#include "ui/dialogs/drop_dialog.h"

#include "shardwright/base/text.h"
#include "shardwright/edit/drop.h"

#include <QPlainTextEdit>
#include <QShortcut>
#include <QTextCursor>

#include <algorithm>

namespace shardwright::ui {

DropDialog::DropDialog(DocumentPtr document, Matches matches, const std::vector<std::string>& patterns, QWidget* parent)
    : EditDialog(std::move(document), matches == Matches::AreKept ? tr("Keep only") : tr("Drop"), parent),
      m_matches(matches), m_patterns(new QPlainTextEdit(QString::fromStdString(join(patterns, "\n"))))
{
    m_patterns->setObjectName("patterns");
    m_patterns->setProperty("role", "input");
    m_patterns->setFont(monoFont());
    m_patterns->setTabChangesFocus(true);
    m_patterns->setPlaceholderText(
        tr("One pattern or filter a line, such as **.rotary_emb.inv_freq or vision size>1MB"));
    m_patterns->setFixedHeight(m_patterns->fontMetrics().height() * 4 + 22);
    m_patterns->moveCursor(QTextCursor::End);
    form().addRow(matches == Matches::AreKept ? tr("&Keep") : tr("&Drop"), m_patterns);

    connect(m_patterns, &QPlainTextEdit::textChanged, this, &DropDialog::refresh);
    connect(this, &EditDialog::hintTaken, this, &DropDialog::takeHint);
    // A plain Return starts a new line in the field.
    new QShortcut(Qt::CTRL | Qt::Key_Return, this, this, &EditDialog::accept);
    refresh();
    m_patterns->setFocus();
}

Recipe DropDialog::typedSteps() const
{
    std::vector<std::string> typed;
    for (const QString& line : m_patterns->toPlainText().split('\n', Qt::SkipEmptyParts)) {
        const std::string text = line.toStdString();
        std::ranges::copy(patternsOfTypedFilter(text).value_or(std::vector{text}), std::back_inserter(typed));
    }
    if (typed.empty()) {
        return {};
    }
    if (m_matches == Matches::AreKept) {
        return {keepStep(typed)};
    }
    return {dropStep(typed)};
}

void DropDialog::takeHint(const QString& typed, const QString& meant)
{
    QStringList lines = m_patterns->toPlainText().split('\n');
    std::ranges::replace(lines, typed, meant);
    m_patterns->setPlainText(lines.join('\n'));
    m_patterns->moveCursor(QTextCursor::End);
    m_patterns->setFocus();
}

void DropDialog::refresh()
{
    preview([this] { return typedSteps(); });
}

} // namespace shardwright::ui
