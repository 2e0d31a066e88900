#pragma once

#include <optional>
#include <stop_token>

#include "batch/spec.h"

namespace batch::os {

struct CommandResult {
    std::optional<int> exit_code;  ///< This is 128 plus the signal number if a signal ended it.
    std::string output;            ///< This is the tail of its stdout and stderr.
    bool timed_out = false;
    bool stopped = false;
};

/// Runs `command` in a new process group, with `environment` ("NAME=value") added to this process's. The
/// group is terminated on a timeout, on `stop`, or if this process dies. Throws `Fatal` if the program cannot
/// be started.
CommandResult run_command(const spec::Command& command, const Names& environment,
                          const std::stop_token& stop);

}  // namespace batch::os
