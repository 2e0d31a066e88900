#include "core/clock.h"

#include <condition_variable>
#include <ctime>
#include <mutex>

#include "batch/error.h"

namespace batch {

Clock::time_point get_coarse_time() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return Clock::time_point(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec));
}

Instant get_wall_time() {
    return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now());
}

timespec get_time_until(Clock::time_point deadline) {
    const std::int64_t remaining_nanos =
        std::chrono::nanoseconds(std::max(deadline - Clock::now(), {})).count();
    return {remaining_nanos / 1'000'000'000, remaining_nanos % 1'000'000'000};
}

void sleep_until(Clock::time_point deadline, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_until(lock, stop, deadline, [] { return false; });
    if (stop.stop_requested()) throw Stopped();
}

}  // namespace batch
