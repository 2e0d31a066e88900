#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "core/clock.h"

namespace batch::engine {

/// Lets transactions write concurrently, and makes them commit in source order. Thread-safe.
///
/// The oldest uncommitted transaction is the *head*. A later one may write *speculatively*, and then waits
/// until it is the head before it commits. If two transactions touch the same row, the database's own locks
/// detect it: either the later one waits for the earlier one, which is the right order, or it blocks the
/// earlier one. It cannot see that it does, so it rolls back after a timeout, and writes again as the head.
class CommitOrder {
public:
    using Sequence = std::uint64_t;
    using KeyHashes = std::vector<std::size_t>;

    /// Registers the transaction that has the next items in source order.
    Sequence add_transaction();

    /// Blocks until no earlier transaction has one of `key_hashes`. That only avoids conflicts that are easy
    /// to predict: correctness does not depend on the hashes. Returns whether the transaction may write
    /// speculatively, in which case the caller must call `end_speculation` once it has rolled back or become
    /// the head.
    bool begin_speculation(Sequence sequence, KeyHashes key_hashes);
    /// Returns whether the speculative transaction has become the head. Returns false after a conflict or an
    /// abort, which includes that no transaction has committed for `timeout`.
    bool wait_for_earlier_commits(Sequence sequence, Clock::duration timeout);
    void end_speculation();

    /// Returns false after an abort.
    bool wait_until_head(Sequence sequence);
    /// Removes the head, which has committed.
    void remove_head();

    /// Reports a lock conflict of the speculative transaction `sequence`. Makes all speculative transactions
    /// roll back, and suspends speculation. The suspension doubles while conflicts recur, so a step whose
    /// transactions always conflict runs at the speed of one connection.
    void report_conflict(Sequence sequence);
    /// Blocks until no speculative transaction is open, and allows none until the head has committed. The
    /// head calls it after a transient error. Returns whether any were open, in which case they may have
    /// caused the error.
    bool isolate_head();
    /// Prevents all remaining transactions from committing. Called after a failed write.
    void abort();

private:
    using Lock = std::unique_lock<std::mutex>;

    struct Entry {
        /// Sorted. Empty until the transaction has called `begin_speculation`.
        std::optional<KeyHashes> key_hashes;
        bool may_speculate = true;
    };

    Entry& get_entry(Sequence sequence) { return entries_[sequence - head_]; }
    void wait_for_equal_keys(Lock& lock, Sequence sequence);
    void suspend_speculation();

    std::mutex mutex_;
    std::condition_variable changed_;
    /// The uncommitted transactions, starting with the head.
    std::deque<Entry> entries_;
    Sequence head_ = 0;
    Clock::time_point last_commit_time_;
    std::size_t speculating_count_ = 0;
    bool is_head_isolated_ = false;
    bool is_aborted_ = false;

    Clock::time_point suspended_until_;
    Clock::duration suspension_{};
    /// The number of speculative transactions that have become the head since the last conflict.
    std::size_t success_count_ = 0;
};

}  // namespace batch::engine
