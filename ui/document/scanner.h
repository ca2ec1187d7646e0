#pragma once

#include "core/check/earlier_scan.h"
#include "core/tasks/value_jobs.h"
#include "ui/document/job.h"

namespace shardwright::ui {

/// Reads the values of a document when the user asks, and keeps what that showed.
class Scanner : public QObject {
    Q_OBJECT

public:
    Scanner();

    void start(const Edited& subject, const OnFallback& onFallback);
    /// For when the document has changed. Only the knowledge of its spoiled tensors stays.
    void forgetScan();

    const ScanResults& results() const { return m_results; }
    const std::shared_ptr<const ValueScan>& scan() const { return m_results.scan; }
    Job& job() { return m_job; }

Q_SIGNALS:
    void scanned();
    /// Not for a scan that was cancelled.
    void failed(const shardwright::Problem& problem);

private:
    ScanResults m_results;
    Job m_job;
};

} // namespace shardwright::ui
