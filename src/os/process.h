#pragma once

#include <array>

#include "batch/options.h"
#include "os/file_descriptor.h"

namespace batch::os {

/// Returns a null-terminated array for `execve`. Its pointers borrow from `strings`.
std::vector<char*> make_argv(Names& strings);
/// Returns the exit code in the `waitpid` status `status`, or 128 plus the signal number.
int decode_wait_status(int status);

struct Pipe {
    Pipe();

    Descriptor read;
    Descriptor write;
};

/// A Process runs a program in a new process group. The group is killed if this process dies, so that a
/// resumed run never overlaps the programs of a killed run.
class Process {
public:
    /// This is the delay between SIGTERM and SIGKILL.
    static constexpr auto kill_grace_period = std::chrono::seconds(2);

    /// Starts the program. `environment` modifies the inherited environment: "NAME=value" sets a variable,
    /// and "NAME" removes it. `streams` become stdin, stdout and stderr, where -1 means /dev/null. Throws
    /// `Fatal` if the program cannot be started.
    Process(const Names& arguments, const std::string& directory, const Names& environment,
            std::array<int, 3> streams);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    /// Kills the process group, unless the program has exited.
    ~Process();

    /// Returns the exit code, or 128 plus the signal number, if the program has exited. Does not block.
    std::optional<int> poll_exit_code();
    /// Sends `signal_number` to the entire process group.
    void send_signal(int signal_number) const;

private:
    Pipe liveness_pipe_;
    pid_t leader_;
    pid_t pid_ = 0;
    std::optional<int> exit_code_;
};

/// Waits up to `timeout` for data on `output`, and appends it to `tail`, which keeps only the last bytes.
/// Closes `output` at end of file. Returns whether any data was read.
bool read_output_tail(Descriptor& output, std::string& tail, std::chrono::milliseconds timeout);

}  // namespace batch::os
