#pragma once

#include <functional>

#include "cli/arguments.h"
#include "cli/log.h"

namespace batch::cli {

/// Implements `batchctl serve` and `batchctl ui`. Calls `get_default_repository` only if `--repository` is
/// set or the server file names no repository.
int serve(const Arguments& arguments, Log& log, const std::function<std::string()>& get_default_repository);

}  // namespace batch::cli
