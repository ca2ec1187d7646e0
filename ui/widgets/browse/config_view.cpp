#include "ui/widgets/browse/config_view.h"

#include "core/checkpoint/config_text.h"
#include "ui/theme/text.h"
#include "ui/theme/theme.h"
#include "ui/widgets/common/parts.h"

#include <QComboBox>
#include <QFrame>
#include <QKeyEvent>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QRegularExpression>
#include <QShowEvent>
#include <QSyntaxHighlighter>
#include <QTextBlock>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {
namespace {

/// Keys recede, so that the values stand out.
class JsonHighlighter final : public QSyntaxHighlighter {
public:
    using QSyntaxHighlighter::QSyntaxHighlighter;

protected:
    void highlightBlock(const QString& line) override
    {
        static const QRegularExpression token(R"re(("(?:[^"\\]|\\.)*+")(\s*:)?|(-?\d[\d.eE+-]*|true|false|null))re");
        for (const QRegularExpressionMatch& match : token.globalMatch(line)) {
            const auto start = static_cast<int>(match.capturedStart());
            const auto length = static_cast<int>(match.capturedLength());
            if (match.hasCaptured(2)) {
                setFormat(start, length, colors().muted);
            } else if (match.hasCaptured(3)) {
                setFormat(start, length, colors().accent);
            }
        }
    }
};

} // namespace

ConfigView::ConfigView()
    : m_files(new QComboBox), m_text(new QPlainTextEdit),
      m_edit(makeButton(tr("Change…"), "editValue", this, &ConfigView::editValueAtCursor)),
      m_highlighter(new JsonHighlighter(m_text->document()))
{
    m_files->setAccessibleName(tr("Config file"));
    m_files->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    m_text->setObjectName("configText");
    m_text->setAccessibleName(tr("Config"));
    m_text->setReadOnly(true);
    m_text->setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
    m_text->setProperty("role", "input");
    m_text->setFont(monoFont());
    m_text->setPlaceholderText(tr("There is no config beside these weights."));
    QVBoxLayout* column = makeColumn(this, {0, 8, 0, 0}, 6);
    m_edit->setToolTip(tr("Change the value at the cursor. Enter or a double click does the same."));
    m_text->installEventFilter(this);
    m_text->viewport()->installEventFilter(this);
    QHBoxLayout* tools = makeRow({m_files, m_edit});
    tools->setStretch(0, 1);
    column->addLayout(tools);
    column->addWidget(m_text);
    connect(m_files, &QComboBox::activated, this, &ConfigView::showChosen);
}

void ConfigView::changeEvent(QEvent* event)
{
    QWidget::changeEvent(event);
    if (event->type() == QEvent::PaletteChange) {
        m_highlighter->rehighlight();
    }
}

void ConfigView::showConfigs(std::vector<Config> configs)
{
    const int chosen = m_files->currentIndex();
    m_configs = std::move(configs);
    m_files->clear();
    for (const Config& config : m_configs) {
        m_files->addItem(shown(config.file()));
    }
    m_files->setCurrentIndex(std::min(std::max(chosen, 0), m_files->count() - 1));
    m_files->setVisible(!m_configs.empty());
    m_edit->setVisible(!m_configs.empty());
    showChosen();
}

bool ConfigView::eventFilter(QObject* /*watched*/, QEvent* event)
{
    bool asksToEdit = event->type() == QEvent::MouseButtonDblClick;
    if (event->type() == QEvent::KeyPress) {
        const int key = static_cast<QKeyEvent*>(event)->key();
        asksToEdit = key == Qt::Key_Return || key == Qt::Key_Enter;
    }
    if (asksToEdit) {
        editValueAtCursor();
    }
    return asksToEdit;
}

void ConfigView::editValueAtCursor()
{
    if (m_files->currentIndex() < 0) {
        return;
    }
    const Config& config = m_configs[static_cast<std::size_t>(m_files->currentIndex())];
    const QTextCursor cursor = m_text->textCursor();
    // In a line's indentation, the cursor is at that line's key.
    const qsizetype firstQuote = cursor.block().position() + cursor.block().text().indexOf(u'"') + 1;
    const QString text = m_text->toPlainText();
    const QByteArray before = text.left(std::max<qsizetype>(cursor.position(), firstQuote)).toUtf8();
    const std::string key = configKeyAt(text.toStdString(), static_cast<std::size_t>(before.size()));
    Q_EMIT editRequested(config.file(), key, key.empty() ? std::string() : config.json(key));
}

void ConfigView::showEvent(QShowEvent* /*event*/)
{
    showChosen();
}

void ConfigView::showChosen()
{
    // A config with 20,000 labels takes a moment to lay out, so that waits until someone looks.
    const int chosen = m_files->currentIndex();
    QString text;
    if (chosen >= 0 && isVisible()) {
        text = QString::fromStdString(m_configs[static_cast<std::size_t>(chosen)].text());
    }
    if (text != m_text->toPlainText()) {
        m_text->setPlainText(text);
    }
}

} // namespace shardwright::ui
