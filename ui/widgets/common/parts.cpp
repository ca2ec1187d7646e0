#include "ui/widgets/common/parts.h"

#include "ui/document/settings.h"
#include "ui/theme/text.h"

#include <QFont>
#include <QFrame>
#include <QHBoxLayout>
#include <QLabel>
#include <QLayout>
#include <QMargins>
#include <QPaintEvent>
#include <QPainter>
#include <QPushButton>
#include <QRegularExpression>
#include <QScreen>
#include <QScrollArea>
#include <QSplitter>
#include <QStyle>
#include <QVBoxLayout>

#include <algorithm>

namespace shardwright::ui {

QFrame* makeCard(const char* role)
{
    auto* card = new QFrame;
    card->setProperty("role", role);
    return card;
}

QLabel* makeLabel(const QString& text, const char* role)
{
    auto* label = new QLabel;
    label->setTextFormat(Qt::PlainText);
    label->setText(text);
    label->setProperty("role", role);
    return label;
}

QLabel* makeParagraph(const QString& text, const char* role)
{
    QLabel* label = makeLabel(text, role);
    label->setWordWrap(true);
    label->setTextInteractionFlags(Qt::TextSelectableByMouse);
    label->setMinimumWidth(1); // A long word must not widen the window.
    return label;
}

QString breakable(const QString& text)
{
    // A zero-width space goes after the first separator past 20 characters, if 8 more follow.
    static const QRegularExpression longWord(R"((\S{20,}?[._/-])(?=\S{8}))");
    return QString(text).replace(longWord, "\\1\u200B");
}

QLabel* makeWarnings()
{
    QLabel* label = makeParagraph({}, "warning");
    label->setObjectName("warnings");
    label->hide();
    return label;
}

void showWarnings(QLabel* label, std::span<const std::string> warnings)
{
    label->setText(breakable(shownWarnings(warnings)));
    label->setVisible(!warnings.empty());
}

void setRole(QWidget* widget, const char* role)
{
    widget->setProperty("role", role);
    // A style sheet does not notice a changed property by itself.
    widget->style()->unpolish(widget);
    widget->style()->polish(widget);
}

QPushButton* makeButton(const QString& text, const char* name, QObject* receiver, std::function<void()> action,
                        const char* role)
{
    auto* button = new QPushButton(text);
    button->setObjectName(name);
    button->setProperty("role", role);
    button->setAutoDefault(false);
    button->setFocusPolicy(Qt::TabFocus);
    QObject::connect(button, &QPushButton::clicked, receiver, std::move(action));
    return button;
}

QHBoxLayout* makeRow(std::initializer_list<QWidget*> widgets, int spacing)
{
    auto* row = new QHBoxLayout;
    row->setSpacing(spacing);
    row->setContentsMargins({});
    for (QWidget* widget : widgets) {
        if (widget) {
            row->addWidget(widget);
        } else {
            row->addStretch();
        }
    }
    return row;
}

QVBoxLayout* makeColumn(QWidget* parent, const QMargins& margins, int spacing)
{
    auto* column = new QVBoxLayout(parent);
    column->setContentsMargins(margins);
    column->setSpacing(spacing);
    return column;
}

void resizeWithinScreen(QWidget* window, const QSize& size)
{
    const QScreen* screen = window->screen();
    // The frame is not known before the window is shown.
    const QSize frame(0, window->style()->pixelMetric(QStyle::PM_TitleBarHeight));
    window->resize(size.boundedTo(screen->availableSize() - frame));
}

void popUpUnder(QMenu* menu, const QWidget* button)
{
    // Their right edges meet, since such buttons end a row.
    const QPoint corner = button->mapToGlobal(button->rect().bottomRight());
    menu->popup(corner + QPoint(1 - menu->sizeHint().width(), 1));
}

void clearLayout(QLayout* layout)
{
    while (const std::unique_ptr<QLayoutItem> item{layout->takeAt(0)}) {
        if (QWidget* widget = item->widget()) {
            widget->hide();
            widget->deleteLater(); // One of its buttons may be what led here.
        }
    }
}

QScrollArea* makeScrollArea(QWidget* content)
{
    auto* area = new QScrollArea;
    area->setFrameShape(QFrame::NoFrame);
    area->setFocusPolicy(Qt::NoFocus);
    area->setWidgetResizable(true);
    area->setWidget(content);
    return area;
}

QSplitter* makeSplitter(const char* name, Qt::Orientation orientation, QWidget* first, QWidget* second,
                        const QList<int>& sizes)
{
    auto* splitter = new QSplitter(orientation);
    splitter->setHandleWidth(cardGap);
    splitter->setChildrenCollapsible(false);
    splitter->addWidget(first);
    splitter->addWidget(second);
    if (!splitter->restoreState(settings::layout(name))) {
        splitter->setSizes(sizes);
    }
    QObject::connect(splitter, &QSplitter::splitterMoved, splitter,
                     [splitter, name] { settings::setLayout(name, splitter->saveState()); });
    return splitter;
}

ElidedLabel::ElidedLabel(const QFont& font, const QString& text, Qt::TextElideMode mode) : m_mode(mode)
{
    setTextFormat(Qt::PlainText);
    setFont(font);
    setFullText(text);
}

void ElidedLabel::setFullText(const QString& text)
{
    setText(text);
    setToolTip(plainToolTip(text));
}

QSize ElidedLabel::minimumSizeHint() const
{
    constexpr int narrowest = 60;
    return {std::min(sizeHint().width(), narrowest), fontMetrics().height()};
}

void ElidedLabel::paintEvent(QPaintEvent* /*event*/)
{
    QPainter painter(this);
    const QString visible = fontMetrics().elidedText(text(), m_mode, width() + 1);
    painter.drawText(rect(), static_cast<int>(alignment()), visible);
}

} // namespace shardwright::ui
