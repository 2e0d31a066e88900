#pragma once

#include "repository/repository.h"

namespace batch::repository {

/// A run that a server has accepted and that has not finished.
struct QueueEntry {
    std::int64_t position = 0;  ///< Increasing, and never reused.
    std::int64_t run = 0;
    bool again = false;
    bool trust_receipts = false;
    /// A thread has started the run since the server started.
    bool started = false;
    /// The number of consecutive server crashes during which the run did not advance beyond `progress`.
    std::int64_t crash_count = 0;
    std::int64_t progress = 0;
};

/// The server's persistent run queue. Call every method inside `Repository::run_in_transaction`.
class Queue {
public:
    explicit Queue(Repository& repository) : repository_(repository) {}

    /// Stores `run` as queued, at the end of the queue. Assigns an id to a new run.
    QueueEntry add(StoredRun& run, bool again, bool trust_receipts = false);
    /// `update` and `remove` return whether the entry still existed.
    bool update(const QueueEntry& entry);
    bool remove(const QueueEntry& entry);
    void remove_run(std::int64_t id);
    /// Returns the entries in queue order.
    std::vector<QueueEntry> list_entries();

    /// Stores `run` as rejected, and deletes all but the newest `max_retained` rejected runs of its tenant.
    void record_rejection(StoredRun& run, std::size_t max_retained);

private:
    Repository& repository_;
};

}  // namespace batch::repository
