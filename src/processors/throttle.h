#pragma once

#include <atomic>
#include <mutex>

#include "connector/processor_program.h"
#include "core/clock.h"

namespace batch::processors {

/// A Throttle pauses a step's workers while a query returns true. It is thread-safe.
class Throttle {
public:
    /// Throws `Invalid` if the query or the interval of `throttle` is invalid.
    Throttle(const spec::Throttle& throttle, const connector::Context& context);

    /// Returns whether the query returned false within the last poll interval.
    bool is_unthrottled() const { return get_coarse_time() < clear_until_.load(std::memory_order_relaxed); }
    /// Blocks until the query returns false. One worker runs the query, and the others wait for its result.
    void wait();

private:
    bool evaluate_condition();

    const Duration poll_interval_;
    const std::stop_token stop_;
    const std::function<void(const std::string&)> report_status_;
    const std::unique_ptr<sql::Connection> connection_;
    sql::Query query_;
    std::mutex mutex_;
    std::atomic<Clock::time_point> clear_until_{};
};

}  // namespace batch::processors
