#include "server/run_cache.h"

#include "app/report/json_output.h"

namespace batch::job_server {
namespace {

constexpr auto entry_ttl = std::chrono::milliseconds(250);

}  // namespace

std::shared_ptr<const RunCache::Entry> RunCache::find(std::int64_t id) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(id);
    return found != entries_.end() && Clock::now() < found->second->read_at + entry_ttl ? found->second
                                                                                        : nullptr;
}

std::shared_ptr<const RunCache::Entry> RunCache::update(const Run& run, Clock::time_point read_at) {
    auto entry =
        std::make_shared<const Entry>(Entry{run.id, run.tenant, run.status, app::to_json(run), read_at});
    const std::scoped_lock lock(mutex_);
    if (read_at > last_eviction_ + entry_ttl) {
        std::erase_if(entries_, [&](const auto& cached) { return cached.second->read_at < last_eviction_; });
        last_eviction_ = read_at;
    }
    std::shared_ptr<const Entry>& newest = entries_[run.id];
    if (!newest || newest->read_at <= read_at) newest = std::move(entry);
    return newest;
}

}  // namespace batch::job_server
