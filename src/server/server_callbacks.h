#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "batch/listener.h"

namespace batch::job_server {

/// The callbacks that the embedding program provides to the server. Any thread may call them.
struct ServerCallbacks {
    std::function<void(const std::string& url)> on_ready;
    std::function<void(const std::string& message)> warn;
    /// Creates a listener. The server calls it once for each attempt of a run.
    std::function<std::unique_ptr<Listener>(const std::string& tenant)> make_listener;
    /// A stop request on this token shuts the server down.
    std::stop_token stop;
};

}  // namespace batch::job_server
