#pragma once

#include "batch/job.h"
#include "repository/run_queue.h"

/// These functions manage a run from when a server accepts it until it leaves the queue.
namespace batch::app {

/// Returns the run that `job` would start, with no id. May read the job's files, but uses no database.
repository::StoredRun make_proposed_run(const Job& job);

/// Returns the progress of `run` as a number that never decreases.
std::int64_t get_run_progress(const Run& run);

// The functions below must be called inside `Repository::transact`. They write nothing before they throw
// `Refused` or `Invalid`.

/// Queues the job's unfinished run, if it has one, and assigns it to `run`. Otherwise queues `run`, which
/// comes from `make_proposed_run`.
repository::QueueEntry enqueue(repository::Repository& repository, const Job& job, repository::StoredRun& run,
                               bool again);
repository::QueueEntry requeue(repository::Repository& repository, repository::StoredRun& run,
                               bool trust_receipts);

/// Removes `run` from the queue, or requests a stop if it is running.
void cancel_run(repository::Repository& repository, repository::StoredRun& run);

/// Updates the queue after a thread has finished with `entry`. `error` is the reason that no attempt began.
/// An interrupted run stays queued. Returns the run if its status changed.
std::optional<Run> finalize_queue_entry(repository::Repository& repository, repository::QueueEntry entry,
                                        const std::string& error, bool interrupted);

struct RecoveredRun {
    repository::QueueEntry entry;
    std::string tenant;
};

/// Returns the runs to continue at server startup, in queue order. Fails each run during which the server
/// crashed `max_crashes` consecutive times with no progress.
std::vector<RecoveredRun> recover_queue(repository::Repository& repository, std::int64_t max_crashes,
                                        const std::function<bool(const Run&)>& is_owned);

}  // namespace batch::app
