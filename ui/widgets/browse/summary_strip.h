#pragma once

#include "core/model/model_facts.h"
#include "shardwright/analysis/health.h"
#include "shardwright/analysis/summary.h"

#include <QFrame>
#include <QHBoxLayout>

namespace shardwright::ui {

/// The row of headline facts above the tree.
class SummaryStrip : public QFrame {
    Q_OBJECT

public:
    SummaryStrip();

    /// The verdict follows, since checking a very large checkpoint takes much longer than summing it.
    void showSummary(const Checkpoint& checkpoint, const Summary& summary, const ModelFacts& facts);
    void showVerdict(const Checkpoint& checkpoint, const Examination& examination, bool hasReadValues);

Q_SIGNALS:
    void findingsClicked();

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void addFact(const QString& caption, QWidget* value, int stretch = 0);
    /// Adds nothing if the value is empty.
    void addFact(const QString& caption, const QString& value, const QString& toolTip = {});
    void addAdapter(const Summary& summary);
    void addTotals(const Checkpoint& checkpoint, const Summary& summary, const ModelFacts& facts);
    void addQuantization(const Summary& summary);

    QHBoxLayout* m_row;
};

} // namespace shardwright::ui
