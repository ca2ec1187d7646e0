#pragma once

#include "shardwright/ui/widgets/pending_panel.h"

namespace shardwright::ui {

/// The contents of a tab.
class Page : public QWidget {
    Q_OBJECT

public:
    /// The first is the one that edits and saves apply to.
    const std::vector<DocumentPtr>& documents() const { return m_documents; }
    QStringList paths() const;
    virtual QString title() const;
    virtual void focusFilter() = 0;

Q_SIGNALS:
    /// The title, or the order of the documents, may be different now.
    void changed();
    void requested(shardwright::ui::Command command);
    void openRequested(const QStringList& paths);
    void failed(const shardwright::Problem& problem);

protected:
    explicit Page(std::vector<DocumentPtr> documents);

    void swapDocuments();
    /// Shows the steps in the preview dialog, from which the user can apply them.
    void previewSteps(const QString& title, const Recipe& steps);

private:
    std::vector<DocumentPtr> m_documents;
};

} // namespace shardwright::ui
