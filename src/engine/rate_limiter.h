#pragma once

#include <algorithm>
#include <mutex>

#include "core/clock.h"

namespace batch::engine {

/// Assigns each item a start time, so that all workers together stay within a rate limit. Thread-safe.
class RateLimiter {
public:
    explicit RateLimiter(double items_per_second)
        : is_enabled_(items_per_second > 0),
          interval_(std::chrono::round<Clock::duration>(
              std::chrono::duration<double>(is_enabled_ ? 1 / items_per_second : 0))) {}

    bool is_enabled() const { return is_enabled_; }

    Clock::time_point reserve_start_time() {
        // The step may catch up by this much after a commit or a late wake-up, which is too little for a
        // burst.
        constexpr auto max_catch_up = std::chrono::milliseconds(20);
        const std::scoped_lock lock(mutex_);
        const auto now = Clock::now();
        next_ = next_ == Clock::time_point() ? now : std::max(next_ + interval_, now - max_catch_up);
        return next_;
    }

private:
    const bool is_enabled_;
    const Clock::duration interval_;
    std::mutex mutex_;
    Clock::time_point next_;
};

}  // namespace batch::engine
