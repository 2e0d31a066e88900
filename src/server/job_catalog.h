#pragma once

#include <mutex>

#include "batch/run.h"
#include "config/job_file.h"
#include "server/tenant.h"

namespace batch::job_server {

/// Loads the job files that clients may run, and reloads each file when it changes. This class is
/// thread-safe.
class JobCatalog {
public:
    explicit JobCatalog(const config::ServerSettings& settings) : settings_(settings) {}

    /// Loads the job `name` for `tenant`. Throws `Problem` with status 404 if the job does not exist, 400 if
    /// `params` are invalid, or 422 if the job file is invalid.
    Job load(const Tenant& tenant, const std::string& name, const std::map<std::string, std::string>& params);
    /// Loads the job of `run` from the current version of its file. Throws `Invalid`.
    Job load_run_job(const Tenant& tenant, const Run& run);
    /// Returns a JSON array of the jobs that `tenant` may run, with their parameters.
    std::string describe_jobs(const Tenant& tenant);

private:
    using FileVersion = std::array<std::int64_t, 3>;

    /// Returns the path of the job `name`, or an empty string if `tenant` has no such job.
    std::string find_job_path(const Tenant& tenant, const std::string& name) const;
    std::shared_ptr<const config::JobFile> load_job_file(const std::string& path);
    /// Throws `Invalid` if the job at `path` is invalid regardless of its parameter values.
    void validate_job(const Tenant& tenant, const std::string& path);
    std::string strip_jobs_directory(std::string message) const;

    const config::ServerSettings& settings_;
    std::mutex mutex_;
    std::map<std::string, std::pair<FileVersion, std::shared_ptr<const config::JobFile>>> files_;
};

}  // namespace batch::job_server
