#pragma once

#include "config/server_file.h"

namespace batch::config {

/// Detects configuration errors that would silently make tenants share data. Throws `Invalid` for undeclared
/// sharing, and for a job, datasource or parameter name that looks like a misspelling of one in the job
/// files. Adds a warning to `settings` for any other unknown name. `root` is the normalized node from which
/// `settings` was parsed.
void validate_tenants(const Node& root, ServerSettings& settings);

}  // namespace batch::config
