#pragma once

#include "batch/lock.h"
#include "cli/arguments.h"
#include "cli/log.h"

namespace batch::cli {

/// Implements `batchctl lock`. Returns the exit code of the command that ran under the lock.
int run_under_lock(const LockStore& store, const Arguments& arguments, Log& log);

}  // namespace batch::cli
