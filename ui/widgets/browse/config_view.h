#pragma once

#include "shardwright/checkpoint/config.h"

#include <QComboBox>
#include <QPlainTextEdit>
#include <QShowEvent>
#include <QSyntaxHighlighter>
#include <QWidget>

namespace shardwright::ui {

/// The text of a checkpoint's config files, one at a time.
class ConfigView : public QWidget {
    Q_OBJECT

public:
    ConfigView();

    void showConfigs(std::vector<Config> configs);

Q_SIGNALS:
    /// `value` is JSON. The key is empty if the cursor is on none.
    void editRequested(const std::string& file, const std::string& key, const std::string& value);

protected:
    bool eventFilter(QObject* watched, QEvent* event) override;
    void changeEvent(QEvent* event) override;
    void showEvent(QShowEvent* event) override;

private:
    void showChosen();
    void editValueAtCursor();

    std::vector<Config> m_configs;
    QComboBox* m_files;
    QPlainTextEdit* m_text;
    QWidget* m_edit;
    QSyntaxHighlighter* m_highlighter;
};

} // namespace shardwright::ui
