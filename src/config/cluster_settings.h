#pragma once

#include <filesystem>

#include "batch/spec.h"
#include "config/job_fields.h"

/// Declares and parses the job file's settings for each cluster engine.
namespace batch::config {

Field declare_slurm();
Field declare_kubernetes();

/// Returns the cluster settings of the normalized job file `root`. The log path is relative to `directory`.
spec::Cluster parse_cluster(const Node& root, const std::filesystem::path& directory);

}  // namespace batch::config
