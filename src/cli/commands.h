#pragma once

#include "cli/arguments.h"
#include "cli/log.h"

namespace batch::cli {

/// Executes the command in `arguments` and returns its exit code. Library exceptions propagate to the caller.
int execute_command(const Arguments& arguments, Log& log);

}  // namespace batch::cli
