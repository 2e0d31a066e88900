#include "engine/retry.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "core/clock.h"

namespace batch::engine {

Duration Retrier::compute_delay(const Transient& error, int attempt, Duration min_delay) const {
    if (stop_.stop_requested()) throw Stopped();
    if (attempt >= policy_.attempts) {
        throw Fatal(attempt == 1 ? error.what() : fmt::format("{} (tried {} times)", error.what(), attempt));
    }
    const double max_delay =
        std::min(std::ldexp(static_cast<double>(policy_.backoff.count()), attempt - 1),
                 static_cast<double>(std::max(policy_.max_backoff, policy_.backoff).count()));
    std::random_device random;
    const Duration delay = std::max(
        min_delay, Duration(std::llround(max_delay * std::uniform_real_distribution(0.5, 1.0)(random))));
    if (report_) report_(error, attempt, delay);
    return delay;
}

void Retrier::back_off(const Transient& error, int attempt) const {
    const Duration delay = compute_delay(error, attempt);
    sleep_until(Clock::now() + delay, stop_);
}

}  // namespace batch::engine
