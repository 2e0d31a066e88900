#pragma once

#include "batch/options.h"
#include "os/file_descriptor.h"

namespace batch::cli {

/// A child process that runs one command, and terminates the command and its descendants when the deadline
/// passes or the parent process dies. The command therefore cannot outlive its lease, even while the parent
/// is suspended. The command stays in the parent's process group and shares its terminal.
class Watchdog {
public:
    /// Forks the watchdog process. No other thread may exist when this constructor is called.
    explicit Watchdog(const Names& command);
    Watchdog(const Watchdog&) = delete;
    Watchdog& operator=(const Watchdog&) = delete;
    ~Watchdog();

    /// Lets the command run until `deadline`. The first call starts the command, with `token` in
    /// BATCHCTL_LOCK_TOKEN.
    void set_deadline(std::int64_t token, Clock::time_point deadline) const;
    /// Sends `signal_number` to the command and all of its descendants.
    void send_signal(int signal_number) const;
    /// Returns nullopt while the command runs. Afterwards returns its exit code, 128 plus the number of the
    /// signal that terminated it, or 127 if it could not start.
    std::optional<int> poll_exit_code();

private:
    Descriptor control_pipe_;
    pid_t pid_;
    std::optional<int> exit_code_;
};

}  // namespace batch::cli
