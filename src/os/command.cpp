#include "os/command.h"

#include <csignal>

#include "core/clock.h"
#include "os/process.h"

namespace batch::os {

CommandResult run_command(const spec::Command& command, const Names& environment,
                          const std::stop_token& stop) {
    using namespace std::chrono_literals;

    Pipe output;
    Process process(command.arguments, command.directory, environment,
                    {-1, output.write.get(), output.write.get()});
    output.write = Descriptor();

    CommandResult result;
    const auto timeout_at =
        command.timeout == Duration() ? Clock::time_point::max() : Clock::now() + command.timeout;
    std::optional<Clock::time_point> kill_at;
    for (; !result.exit_code; result.exit_code = process.poll_exit_code()) {
        read_output_tail(output.read, result.output, output.read ? 20ms : 2ms);
        if (kill_at && Clock::now() >= *kill_at) process.send_signal(SIGKILL);
        if (!kill_at && (stop.stop_requested() || Clock::now() >= timeout_at)) {
            (stop.stop_requested() ? result.stopped : result.timed_out) = true;
            process.send_signal(SIGTERM);
            kill_at = Clock::now() + Process::kill_grace_period;
        }
    }
    if (kill_at) process.send_signal(SIGKILL);
    // A background child of the command may keep the pipe open, so read only the available bytes.
    for (int reads = 0; reads < 16 && read_output_tail(output.read, result.output, 0ms); ++reads) continue;
    return result;
}

}  // namespace batch::os
