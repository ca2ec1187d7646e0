#pragma once

#include "ui/widgets/common/pending_panel.h"

#include <QWidget>

namespace shardwright::ui {

/// The contents of a tab.
class Page : public QWidget {
    Q_OBJECT

public:
    /// The first is the one that edits and saves apply to.
    const std::vector<DocumentPtr>& documents() const { return m_documents; }
    QStringList paths() const;
    virtual QString title() const;
    /// False if there is more to the page than its paths, so that they can neither stand for it nor restore it.
    virtual bool showsDocumentsAlone() const { return true; }
    virtual void focusFilter() = 0;
    /// The steps that the page suggests for its first document, and that have not been applied.
    virtual Recipe offeredFixes() const { return {}; }

Q_SIGNALS:
    /// The title, or the order of the documents, may be different now.
    void changed();
    void requested(shardwright::ui::Command command);
    void saveRequested(const shardwright::ui::DocumentPtr& document, const std::string& format);
    void openRequested(const QStringList& paths);
    void scanRequested(const shardwright::ui::DocumentPtr& document);
    void comparisonWithConfigRequested();
    void mergeIntoBaseRequested();
    /// The page lets go of a document that has pending changes.
    void keepRequested(const shardwright::ui::DocumentPtr& document);
    void recipeSaveRequested(const shardwright::Recipe& recipe, const QString& path);
    void failed(const shardwright::Problem& problem);

protected:
    explicit Page(std::vector<DocumentPtr> documents);

    void setDocuments(std::vector<DocumentPtr> documents);
    void swapDocuments();
    void explore(const QString& name, const DataPtr& values);
    void exploreAt(const QString& name, const DataPtr& values, const Shape& index);
    /// For a job on a worker, to tell the user of a problem that does not stop it.
    OnFallback problemsFromWorker();
    void editStep(const StepPtr& step);
    /// Shows the steps in the preview dialog, from which the user can apply them.
    void previewSteps(const QString& title, const Recipe& steps, const QString& remark = {});

private:
    std::vector<DocumentPtr> m_documents;
};

} // namespace shardwright::ui
