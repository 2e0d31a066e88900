#pragma once

#include <stop_token>
#include <thread>

#include "cli/log.h"

namespace batch::cli {

/// Converts SIGINT, SIGTERM and SIGHUP into a stop request. A second SIGINT exits immediately, which is
/// recoverable like any crash. Construct it before any other thread, so that all threads inherit its signal
/// mask.
class SignalHandler {
public:
    /// Starts the signal thread, which logs `stop_message` when the first signal arrives.
    explicit SignalHandler(Log& log, const char* stop_message =
                                         "stopping at a chunk boundary; press Ctrl-C to exit immediately");
    SignalHandler(const SignalHandler&) = delete;
    SignalHandler& operator=(const SignalHandler&) = delete;
    ~SignalHandler();

    std::stop_token get_stop_token() const { return stop_.get_token(); }

private:
    std::stop_source stop_;
    std::jthread thread_;
};

}  // namespace batch::cli
