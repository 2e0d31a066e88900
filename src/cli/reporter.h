#pragma once

#include "batch/listener.h"
#include "cli/log.h"

namespace batch::cli {

/// Converts run events into log lines and a progress bar. If `summary_terminal` is not null, also prints a
/// summary there when a run ends.
class Reporter final : public Listener {
public:
    /// A non-empty `tenant` selects server mode, in which each log line identifies the tenant's thread and
    /// the run.
    Reporter(Log& log, const Terminal* summary_terminal, std::string tenant = {})
        : log_(log), summary_terminal_(summary_terminal), tenant_(std::move(tenant)) {}

    void before_job(const Run& run) override;
    void after_job(const Run& run) override;
    void before_step(const StepReport& step) override;
    void after_step(const StepReport& step) override;
    void on_progress(const Run& run) override;
    void after_chunk(std::string_view step, std::size_t items) override;
    void on_retry(std::string_view step, std::string_view error, int attempt, Duration delay) override;
    void on_notice(std::string_view step, std::string_view message) override;
    void on_skip(const DeadLetter& dead_letter) override;

private:
    Row make_log_fields(std::string_view step = {}) const;
    void write(Log::Level level, const std::string& message, Row row);

    Log& log_;
    const Terminal* summary_terminal_;
    const std::string tenant_;
    std::string thread_name_;
    std::int64_t run_id_ = 0;
    std::int64_t skip_count_ = 0;
    /// The last logged status of each partition, keyed by step name and partition index.
    std::map<std::pair<std::string, std::size_t>, Status> partition_statuses_;
};

}  // namespace batch::cli
