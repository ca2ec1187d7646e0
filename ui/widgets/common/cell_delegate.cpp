#include "ui/widgets/common/cell_delegate.h"

#include "ui/widgets/common/chip.h"

#include <QColor>
#include <QPainter>
#include <QRegularExpression>
#include <QStyleOptionViewItem>

#include <algorithm>

namespace shardwright::ui {
namespace {

constexpr int chipGap = 6;

void paintBar(QPainter& painter, const QRect& cellArea, const Cell& cell, int numberWidth)
{
    constexpr int shortestRoom = 24;
    painter.setPen(Qt::NoPen);
    const QRectF beside = QRectF(cellArea).adjusted(4, 6, -numberWidth - CellDelegate::padding, -6);
    if (cell.barColor.isValid() && beside.width() >= shortestRoom) {
        painter.setBrush(wash(cell.barColor, 0.7));
        const QSizeF size(std::max(1.0, beside.width() * cell.share), beside.height());
        painter.drawRoundedRect(QRectF(beside.topLeft(), size), 1.5, 1.5);
        return;
    }

    const QRectF room = QRectF(cellArea).adjusted(4, 4, -4, -4);
    if (const double width = room.width() * cell.share; width >= 1) {
        QColor color = cell.barColor.isValid() ? cell.barColor : colors().accent;
        color.setAlphaF(0.18F);
        painter.setBrush(color);
        painter.drawRoundedRect(QRectF(room.right() - width, room.top(), width, room.height()), 2, 2);
    }
}

/// Highlights the marked characters, as far as eliding has left them.
void paintMark(QPainter& painter, const QRect& area, const Cell& cell, const QString& visible)
{
    const qsizetype hiddenCount = cell.text.size() - visible.size();
    qsizetype ellipsisAt = visible.size();
    if (hiddenCount > 0) {
        ellipsisAt = visible.indexOf(u'…');
    }

    // Characters after the ellipsis have moved left, and those that it hides count as being at `ifHidden`.
    const auto xOf = [&](qsizetype at, qsizetype ifHidden) {
        if (at > ellipsisAt) {
            at = std::max(at - hiddenCount, ifHidden);
        }
        return area.left() + painter.fontMetrics().horizontalAdvance(visible.left(at));
    };
    const int left = xOf(cell.markBegin, ellipsisAt);
    const int right = xOf(cell.markEnd, ellipsisAt + 1);

    const QColor color = cell.color.isValid() ? cell.color : colors().accent;
    painter.setPen(Qt::NoPen);
    painter.setBrush(wash(color, 0.26));
    painter.drawRoundedRect(QRect(left - 1, area.top() + 4, right - left + 2, area.height() - 8), 3, 3);
}

/// Keys differ from their layer's number on, so what stands before that goes first.
QString elidedText(const Cell& cell, const QFontMetrics& metrics, int width)
{
    static const QRegularExpression firstIndex(R"(\.\{?\d)");
    const qsizetype start = cell.isKey ? cell.text.indexOf(firstIndex) : -1;
    if (start > 0) {
        const QString rest = cell.text.mid(start);
        const int room = width - metrics.horizontalAdvance(rest);
        if (room >= metrics.horizontalAdvance(u'…')) {
            return metrics.elidedText(cell.text.left(start), Qt::ElideRight, room) + rest;
        }
    }
    const bool isSentence = !cell.isKey && cell.text.endsWith(u'.');
    return metrics.elidedText(cell.text, isSentence ? Qt::ElideRight : Qt::ElideMiddle, width);
}

int widthOfChips(const QList<Chip>& chips)
{
    int width = 0;
    for (const Chip& chip : chips) {
        width += chipSize(chip.text).width() + chipGap;
    }
    return width;
}

/// Paints chips from `x` on. The first is always painted, and an ellipsis stands for others that do not fit.
void paintChips(QPainter& painter, const QRect& area, int x, const QList<Chip>& chips)
{
    const int cellRight = area.right() + CellDelegate::padding;
    for (qsizetype i = 0; i < chips.size(); ++i) {
        const QSize size = chipSize(chips[i].text);
        if (i > 0 && x + size.width() > cellRight) {
            painter.setPen(colors().muted);
            painter.drawText(area.adjusted(x - area.left() - 3, 0, CellDelegate::padding, 0), Qt::AlignVCenter, "…");
            return;
        }
        const int top = area.top() + (area.height() - size.height()) / 2;
        paintChip(painter, QRect(QPoint(x, top), size), chips[i]);
        x += size.width() + chipGap;
    }
}

} // namespace

void CellDelegate::paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const
{
    const auto cell = index.data(cellRole).value<Cell>();
    painter->save();
    painter->setClipRect(option.rect);
    painter->setRenderHint(QPainter::Antialiasing);
    paintBar(*painter, option.rect, cell, option.fontMetrics.horizontalAdvance("888.8 MB"));

    // The chips may take up to half of the room from the text.
    const QRect area = option.rect.adjusted(padding + cell.indent * indentation, 0, -padding, 0);
    const int textWidth = std::max(area.width() - widthOfChips(cell.chips), area.width() / 2);
    painter->setFont(cell.isKey ? monoFont() : option.font);
    const QString visible = elidedText(cell, painter->fontMetrics(), textWidth);
    if (cell.markEnd > cell.markBegin) {
        paintMark(*painter, area, cell, visible);
    }
    const Qt::Alignment side = cell.isNumber ? Qt::AlignRight : Qt::AlignLeft;
    painter->setPen(cell.color.isValid() ? cell.color : colors().text);
    painter->drawText(area, static_cast<int>(Qt::AlignVCenter | side), visible);

    int chipsLeft = area.left() - 4;
    if (!visible.isEmpty()) {
        chipsLeft = area.left() + painter->fontMetrics().horizontalAdvance(visible) + chipGap;
    } else if (cell.isNumber) {
        chipsLeft = area.right() + 4 + chipGap - widthOfChips(cell.chips);
    }
    paintChips(*painter, area, chipsLeft, cell.chips);
    painter->restore();
}

QSize CellDelegate::sizeHint(const QStyleOptionViewItem& option, const QModelIndex& /*index*/) const
{
    return {0, option.fontMetrics.height() + 9};
}

} // namespace shardwright::ui
