#include "ui/dialogs/rename_dialog.h"

#include "shardwright/edit/rename.h"
#include "ui/widgets/common/parts.h"

#include <QCheckBox>
#include <QHBoxLayout>
#include <QLabel>
#include <QLineEdit>
#include <QRegularExpression>

namespace shardwright::ui {

namespace {

/// The two dots of {0..31} are no separators.
std::string withoutRanges(const std::string& pattern)
{
    static const QRegularExpression range(R"(\d\.\.\d)");
    return QString::fromStdString(pattern).replace(range, "0").toStdString();
}

} // namespace

RenameDialog::RenameDialog(DocumentPtr document, const RenameRule& rule, ChangedPart selected, QWidget* parent)
    : EditDialog(std::move(document), tr("Rename"), parent), m_help(makeLabel({}, "muted"))
{
    m_from = addField(tr("&From"), "from", rule.from);
    m_to = addField(tr("&To"), "to", rule.to);
    m_patterns->setObjectName("asPatterns");
    m_text->setObjectName("asText");
    m_regex->setObjectName("regex");
    m_patterns->setChecked(!rule.text && !rule.regex);
    m_text->setChecked(rule.text);
    m_regex->setChecked(rule.regex);
    m_everyMatch->setChecked(rule.all);
    form().addRow(tr("Read as"), makeRow({m_patterns, m_text, m_regex, m_everyMatch, nullptr}, 16));
    form().addRow(QString(), m_help);

    connect(m_from, &QLineEdit::textChanged, this, &RenameDialog::refresh);
    connect(m_to, &QLineEdit::textChanged, this, &RenameDialog::refresh);
    connect(this, &EditDialog::hintTaken, this, &RenameDialog::takeHint);
    for (const QAbstractButton* choice : QList<QAbstractButton*>{m_text, m_regex, m_everyMatch}) {
        connect(choice, &QAbstractButton::toggled, this, &RenameDialog::refresh);
    }
    refresh();

    setTabOrder(m_from, m_to);
    setTabOrder(m_to, m_patterns);
    setTabOrder(m_patterns, m_text);
    setTabOrder(m_text, m_regex);
    setTabOrder(m_regex, m_everyMatch);
    if (rule.from.empty()) {
        m_from->setFocus();
    } else {
        m_to->setFocus();
    }

    // `selected` counts bytes of UTF-8, and the field counts characters.
    const auto positionOf = [&](std::size_t bytes) {
        return static_cast<int>(QString::fromStdString(rule.to.substr(0, bytes)).size());
    };
    const int begin = positionOf(selected.begin);
    m_to->setSelection(begin, positionOf(selected.end) - begin);
}

QLineEdit* RenameDialog::addField(const QString& caption, const char* name, const std::string& text)
{
    auto* field = new QLineEdit(QString::fromStdString(text));
    field->setObjectName(name);
    field->setFont(monoFont());

    form().addRow(caption, field);
    return field;
}

Recipe RenameDialog::typedSteps() const
{
    RenameRule rule{m_from->text().toStdString(), m_to->text().toStdString()};
    rule.regex = m_regex->isChecked();
    rule.all = rule.regex && m_everyMatch->isChecked();
    rule.text = m_text->isChecked();

    // Whoever deletes a segment from the new name means its dot too.
    const bool arePatterns = !rule.regex && !rule.text;
    if (arePatterns && !hasEmptySegment(withoutRanges(rule.from))) {
        rule.to = withoutEmptySegments(rule.to);
    }
    if (rule.from.empty() || (arePatterns && rule.to.empty())) {
        return {};
    }
    return {renameStep({rule})};
}

QString RenameDialog::whatIsMissing() const
{
    if (m_from->text().isEmpty()) {
        return m_text->isChecked() ? tr("Type the text to find.") : tr("Type which keys to rename.");
    }
    return tr("Type the new name. ** alone strips a prefix, and Plain text removes any part of a key.");
}

void RenameDialog::takeHint(const QString& typed, const QString& meant)
{
    // The new name needs the same wildcards around it, or it would lose the rest of each key.
    if (const qsizetype start = meant.indexOf(typed); start >= 0) {
        m_to->setText(QString(meant).replace(start, typed.size(), m_to->text()));
    }
    m_from->setText(meant);
    m_to->setFocus();
}

void RenameDialog::refresh()
{
    m_everyMatch->setVisible(m_regex->isChecked());
    if (m_regex->isChecked()) {
        m_help->setText(tr("RE2 syntax; \\1 is the first group"));
        m_from->setPlaceholderText("^module\\.(.*)");
        m_to->setPlaceholderText(tr("nothing"));
    } else if (m_text->isChecked()) {
        m_help->setText(tr("The text is replaced wherever it stands in a key."));
        m_from->setPlaceholderText("self_attn");
        m_to->setPlaceholderText(tr("nothing"));
    } else {
        m_help->setText(
            tr("*  inside a segment     **  any segments     {i}  named, as for {i+1}     {q,k,v}  a choice"));
        m_from->setPlaceholderText(tr("such as module.**"));
        m_to->setPlaceholderText(tr("such as **"));
    }
    preview([this] { return typedSteps(); });
}

ChangedPart ownPartOfRule(const KeyTree& keys, KeyTree::NodeId node)
{
    // The rule of a group ends in a wildcard, and the row's part starts where that of its parent's rule does.
    constexpr std::string_view wildcard = "**";
    const std::size_t begin = keys.identityRule(keys.parent(node)).to.size() - wildcard.size();
    const std::size_t fold = keys.label(node).find(".{");
    std::size_t end = keys.identityRule(node).to.size();
    if (fold != std::string::npos) {
        end = begin + fold;
    } else if (!keys.isLeaf(node)) {
        end -= wildcard.size() + 1; // A separator comes before the wildcard.
    }
    return {std::min(begin, end), end};
}

} // namespace shardwright::ui
