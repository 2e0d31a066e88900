#pragma once

#include <atomic>

#include "sql/state/receipt_table.h"

namespace batch::sql {

/// The number of confirmed commits of each writer in an attempt, indexed by slot.
using Sequences = std::vector<std::atomic<std::int64_t>>;

/// The receipt row of one writing connection.
class ReceiptRow {
public:
    ReceiptRow(Connection& target, StepId id, std::size_t slot, Sequences& confirmed);

    /// Begins the transaction in which `advance` will be called.
    void begin(bool with_read_locks = false);
    /// Writes `receipt` in the open transaction. Throws `Superseded` if the row's epoch or sequence changed.
    void advance(const engine::Receipt& receipt);
    /// Returns whether the transaction that threw `CommitUnknown` committed. If it did not, it never will.
    bool resolve_unknown_commit();
    /// Records that the transaction committed.
    void confirm() { ++confirmed_[slot_]; }
    /// Throws `Fatal` if a confirmed commit was lost. Call it after `confirm`: a connection that reconnected
    /// before then did not know of this commit, so it could not detect the loss.
    void check_confirmed_commits();

private:
    bool contains_commits(const std::vector<std::int64_t>& commits);
    void check_no_lost_commits();

    Connection& target_;
    Query update_;
    const StepId id_;
    const std::size_t slot_;
    Sequences& confirmed_;
    /// The commits confirmed before `begin`, which even a transaction with a fixed snapshot must see.
    std::vector<std::int64_t> confirmed_before_begin_;
    std::uint64_t server_generation_before_begin_ = 0;
    std::uint64_t server_generation_;
};

}  // namespace batch::sql
