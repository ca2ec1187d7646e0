#pragma once

#include <QKeyEvent>
#include <QMimeData>
#include <QPlainTextEdit>

namespace shardwright::ui {

/// A box to paste a log into. Of a long one it shows the start, since laying out megabytes would freeze the window.
class LogEdit : public QPlainTextEdit {
    Q_OBJECT

public:
    LogEdit();

    QString log() const;
    void setLog(const QString& text);
    /// Highlights the first line that has this text, in place of any other. Empty text only removes the highlight.
    void markLine(const QString& line);

Q_SIGNALS:
    void logChanged();
    /// A file or a folder was dropped, or its path pasted.
    void pathGiven(const QString& path);

protected:
    void insertFromMimeData(const QMimeData* source) override;
    QMimeData* createMimeDataFromSelection() const override;
    void keyPressEvent(QKeyEvent* event) override;

private:
    /// Otherwise, what is pasted is another error, and takes the place of this one.
    bool isBeingEdited() const;

    /// The whole log, if the box shows only its start. Otherwise it is empty.
    QString m_whole;
};

} // namespace shardwright::ui
