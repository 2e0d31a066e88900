#pragma once

#include "batch/runner.h"
#include "batch/spec.h"

namespace batch::app {

/// Implements `Runner::run`, or `Runner::resume` if `resume_run_id` is set, on the repository at `source`.
Run launch(const spec::Datasource& source, const Job& job, const RunOptions& options,
           std::optional<std::int64_t> resume_run_id);

/// Returns `job` with the parameters of `run`. Throws `Invalid` if `run` belongs to another job.
Job restore_run_params(const Run& run, const Job& job);

}  // namespace batch::app
