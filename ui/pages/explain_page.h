#pragma once

#include "shardwright/analysis/explain.h"
#include "ui/document/opener.h"
#include "ui/pages/page.h"
#include "ui/widgets/common/parts.h"
#include "ui/widgets/explain/log_edit.h"

#include <QFrame>
#include <QMenu>
#include <QPushButton>
#include <QVBoxLayout>

namespace shardwright::ui {

/// A loader's error, its cause and its fix.
class ExplainPage : public Page {
    Q_OBJECT

public:
    /// `document` is the checkpoint that failed. It may be null.
    ExplainPage(Opener& opener, const DocumentPtr& document);

    void setLog(const QString& text) { m_log->setLog(text); }
    QString title() const override;
    bool showsDocumentsAlone() const override { return false; }
    void focusFilter() override { m_log->setFocus(); }
    Recipe offeredFixes() const override;

private:
    void fillPendingCard();
    QWidget* makeLogCard();
    void fillCheckpointMenu(QMenu& menu);
    void chooseLog();
    void openLog(const QString& path);
    void openLogOrCheckpoint(const QString& path);
    void clearLog();
    using DocumentUse = std::function<void(const DocumentPtr&)>;
    /// Makes it the checkpoint that failed, and then hands it to `use`, if that is set.
    void openDocument(const QString& path, const DocumentUse& use = {});
    /// A button that hands the checkpoint to `use`, and asks for one first if none is chosen.
    QPushButton* makeFurtherButton(const QString& verb, const char* name, const DocumentUse& use);
    /// The checkpoint that failed, or null if none is chosen.
    DocumentPtr chosenDocument() const;
    bool hasCheckpointToFix() const;
    void setDocument(const DocumentPtr& document);
    void explainLog();
    void showAnswer();
    void followEdit();
    void showOpenQuestions();
    QWidget* makeHeadline();
    /// `isFirstFix` says whether the next open fix gets the page's main button, and is cleared once one has.
    QWidget* makeCause(const Cause& cause, bool& isFirstFix);
    QWidget* makeFix(const Suggestion& fix, bool& isFirstFix);
    /// The steps that are not pending yet.
    Recipe remaining(const Recipe& steps) const;
    void saveRecipe();

    Opener& m_opener;
    LogEdit* m_log = new LogEdit;
    QPushButton* m_checkpoint = new QPushButton;
    QFrame* m_pendingCard = makeCard();
    PendingPanel* m_pending = new PendingPanel;
    QVBoxLayout* m_answers = nullptr;
    std::shared_ptr<const Explanation> m_answer = std::make_shared<Explanation>();
    Job m_job;
    Job m_fileJob;
};

} // namespace shardwright::ui
