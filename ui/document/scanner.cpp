#include "ui/document/scanner.h"

namespace shardwright::ui {

Scanner::Scanner()
{
    connect(&m_job, &Job::failed, this, [this](const Problem& problem) {
        if (problem.code != ErrorCode::Cancelled) {
            Q_EMIT failed(problem);
        }
    });
}

void Scanner::start(const Edited& subject, const OnFallback& onFallback)
{
    const auto readAll = [subject, onFallback](const Monitor& monitor) {
        ScannedValues values = scanNearby(subject, {}, /*willBeChecked=*/true, onFallback, monitor);
        return resultsOf(shareLarge(std::move(values.scan)), std::move(values.hashes));
    };
    m_job.start(readAll, [this](ScanResults results) {
        m_results = std::move(results);
        Q_EMIT scanned();
    });
}

void Scanner::forgetScan()
{
    m_job.abandon();
    m_results.scan.reset();
}

} // namespace shardwright::ui
