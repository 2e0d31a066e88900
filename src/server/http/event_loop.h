#pragma once

#include <map>
#include <memory>

#include "config/server_file.h"
#include "server/http/message.h"

namespace batch::job_server {

struct TrafficStats {
    std::size_t connection_count = 0;
    /// The number of responses, keyed by HTTP status code.
    std::map<unsigned, std::uint64_t> response_counts;
};

/// Serves all sockets on the thread that calls `run`. The EventLoop must outlive all pending response
/// callbacks.
class EventLoop {
public:
    /// Starts listening. Throws `Invalid` if the TLS certificate or key is unusable, and `Fatal` if the
    /// address cannot be bound.
    explicit EventLoop(const config::ServerSettings& settings);
    EventLoop(const EventLoop&) = delete;
    EventLoop& operator=(const EventLoop&) = delete;
    ~EventLoop();

    /// Returns the base URL with the bound port, such as "http://127.0.0.1:8080".
    std::string get_url() const;
    /// Returns the traffic counters. Only the event loop thread may call this function.
    const TrafficStats& get_traffic_stats() const;

    void run(Handler handler);
    /// Makes `run` return after the pending responses are sent, or after one second. Any thread may call it.
    void shut_down();

private:
    class State;

    std::unique_ptr<State> state_;
};

}  // namespace batch::job_server
