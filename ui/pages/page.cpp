#include "ui/pages/page.h"

#include "ui/dialogs/edit_dialog.h"
#include "ui/dialogs/step_dialogs.h"
#include "ui/dialogs/values_dialog.h"

#include <QApplication>
#include <QPointer>

#include <algorithm>

namespace shardwright::ui {

Page::Page(std::vector<DocumentPtr> documents)
{
    setDocuments(std::move(documents));
}

void Page::setDocuments(std::vector<DocumentPtr> documents)
{
    for (const DocumentPtr& document : m_documents) {
        document->disconnect(this);
    }
    m_documents = std::move(documents);
    for (const DocumentPtr& document : m_documents) {
        connect(document.get(), &Document::modifiedChanged, this, &Page::changed);
        connect(document.get(), &Document::staleChanged, this, &Page::changed);
        connect(document.get(), &Document::failed, this, &Page::failed);
    }
    Q_EMIT changed();
}

QStringList Page::paths() const
{
    QStringList all;
    for (const DocumentPtr& document : m_documents) {
        all.append(fromPath(document->opened()->origin));
    }
    return all;
}

QString Page::title() const
{
    QStringList names;
    for (const DocumentPtr& document : m_documents) {
        QString name = document->name();
        if (document->isModified()) {
            name += " •";
        }
        names.append(name);
    }
    return names.join(" ⇄ ");
}

void Page::swapDocuments()
{
    std::ranges::reverse(m_documents);
    Q_EMIT changed();
}

void Page::explore(const QString& name, const DataPtr& values)
{
    auto* dialog = new ValuesDialog(name, values, this);
    dialog->open();
}

void Page::exploreAt(const QString& name, const DataPtr& values, const Shape& index)
{
    auto* dialog = new ValuesDialog(name, values, this);
    dialog->open();
    dialog->closeInOn(index);
}

OnFallback Page::problemsFromWorker()
{
    // The page may close meanwhile, and only the GUI thread can tell.
    return [page = QPointer(this)](const Problem& problem) {
        QMetaObject::invokeMethod(qApp, [page, problem] {
            if (page) {
                Q_EMIT page->failed(problem);
            }
        });
    };
}

void Page::editStep(const StepPtr& step)
{
    openStepEditor(m_documents.front(), step, this);
}

void Page::previewSteps(const QString& title, const Recipe& steps, const QString& remark)
{
    auto* dialog = new EditDialog(m_documents.front(), title, this);
    if (!remark.isEmpty()) {
        dialog->addRemark(remark);
    }
    dialog->previewFixed(steps);
    dialog->open();
}

} // namespace shardwright::ui
