#include "cli/signal_handler.h"

#include <pthread.h>

#include <csignal>

#include "cli/arguments.h"

namespace batch::cli {

SignalHandler::SignalHandler(Log& log, const char* stop_message) {
    // A closed pipe or an exceeded file size limit must produce an error instead of terminating the process.
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    // If SIGHUP is ignored, as under nohup, it stays ignored.
    struct sigaction hangup{};
    if (sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    thread_ = std::jthread([this, signals, &log, stop_message](const std::stop_token& finished) {
        for (int signal_number = 0; sigwait(&signals, &signal_number) == 0 && !finished.stop_requested();) {
            if (stop_.request_stop()) {
                log.write(Log::Level::warn, stop_message);
            } else if (signal_number == SIGINT) {
                log.write_exit_reason("Ended at once. Run the same command to resume.");
                std::_Exit(exit_stopped);
            }
        }
    });
}

SignalHandler::~SignalHandler() {
    thread_.request_stop();
    pthread_kill(thread_.native_handle(), SIGINT);
}

}  // namespace batch::cli
