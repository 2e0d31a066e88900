#pragma once

#include <atomic>
#include <mutex>

#include "core/clock.h"

namespace batch::engine {

/// Chooses how many items a buffered transaction writes, from the measured time of earlier transactions. A
/// transaction should be short, since it holds locks and a failure repeats it, but much longer than its
/// commit. Thread-safe.
class TransactionSizer {
public:
    static constexpr std::size_t max_size = 16'000;

    /// With `is_concurrent`, several connections share the items. The size then starts at one item, so that
    /// even a few slow items spread over all connections.
    explicit TransactionSizer(bool is_concurrent);

    std::size_t get_size() const { return size_.load(std::memory_order_relaxed); }
    /// Adjusts the size after a transaction wrote `item_count` items in `write_time`, and committed in
    /// `commit_time`.
    void record_transaction(std::size_t item_count, Clock::duration write_time, Clock::duration commit_time);

private:
    const Clock::duration target_time_;
    std::atomic<std::size_t> size_;

    std::mutex mutex_;
    /// An estimate of the fixed cost of a transaction: round trips and a sync.
    Clock::duration min_commit_time_ = Clock::duration::max();
};

}  // namespace batch::engine
