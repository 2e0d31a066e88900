#pragma once

#include <memory>
#include <set>

#include "core/clock.h"

namespace batch::drivers {

/// Numbered notification channels, through which processes that share a database wake each other.
/// Thread-safe.
class Notifier {
public:
    static constexpr int channel_count = 256;

    /// Receives the notifications of one channel, starting at construction. Used by one thread at a time.
    class Subscription {
    public:
        virtual ~Subscription() = default;
        /// Blocks until the channel has been notified since the previous call, or until `deadline`. May
        /// return spuriously. Throws `Stopped`.
        virtual void wait(Clock::time_point deadline, const std::stop_token& stop) = 0;
    };

    virtual ~Notifier() = default;

    virtual void notify(const std::set<int>& channels) = 0;
    /// Subscribes to `channel`. The subscription must not outlive the Notifier.
    virtual std::unique_ptr<Subscription> subscribe(int channel) = 0;
};

}  // namespace batch::drivers
