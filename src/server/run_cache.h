#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "batch/run.h"
#include "core/clock.h"

namespace batch::job_server {

/// Caches the JSON documents of recently changed or requested runs, so that the event loop can respond
/// without querying the repository. Entries expire quickly because other processes may also change a run.
/// This class is thread-safe.
class RunCache {
public:
    struct Entry {
        std::int64_t id;
        std::string tenant;
        Status status;
        std::string document;
        Clock::time_point read_at;
    };

    /// Returns the entry for the run `id`, or null if it is absent or expired.
    std::shared_ptr<const Entry> find(std::int64_t id);
    /// Caches `run`, which was read at `read_at`, unless a newer entry exists. Returns the newest entry.
    std::shared_ptr<const Entry> update(const Run& run, Clock::time_point read_at = Clock::now());

private:
    std::mutex mutex_;
    std::unordered_map<std::int64_t, std::shared_ptr<const Entry>> entries_;
    Clock::time_point last_eviction_;
};

}  // namespace batch::job_server
