#pragma once

#include <atomic>

#include "config/server_file.h"
#include "core/clock.h"

namespace batch::job_server {

/// The runtime state of a tenant. Both pools start their threads on demand. This struct is thread-safe.
struct Tenant {
    explicit Tenant(const config::TenantSettings& tenant_settings)
        : settings(tenant_settings),
          name(settings.tenancy ? settings.name : ""),
          pool(settings.pool),
          request_pool({settings.name + "-api", 2, 8, 256, std::chrono::seconds(2), true}) {}

    const config::TenantSettings& settings;
    /// The tenant name that is stored in runs. It is empty for `batchctl ui`.
    const std::string name;
    /// The pool that runs the tenant's jobs.
    ThreadPool pool;
    /// The pool that does the blocking work of the tenant's API requests, so that it cannot delay other
    /// tenants.
    ThreadPool request_pool;

    std::atomic<std::uint64_t> runs_completed = 0;
    std::atomic<std::uint64_t> runs_failed = 0;
    std::atomic<std::uint64_t> runs_stopped = 0;
    std::atomic<std::int64_t> items_written = 0;
    std::atomic<std::int64_t> items_skipped = 0;
    /// Only the event loop thread may access this rate limit state.
    Clock::time_point rejections_recorded_until;
};

}  // namespace batch::job_server
