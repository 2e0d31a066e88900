#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace batch::sql {

/// A pool of objects that each own a connection. Objects are created on demand and leased to one thread at a
/// time. The pool grows only to the number of concurrent callers, which the permits limit. Thread-safe.
template <class T>
class Pool {
public:
    explicit Pool(std::function<std::unique_ptr<T>()> factory, std::size_t max_idle = SIZE_MAX)
        : factory_(std::move(factory)), max_idle_(max_idle) {}

    /// Calls `work` with a pooled object. If `work` throws, the object is destroyed and a later call
    /// reconnects.
    template <class Work>
    auto run_with_resource(const Work& work) {
        std::unique_ptr<T> resource = acquire();
        auto result = work(*resource);
        release(std::move(resource));
        return result;
    }

    void release(std::unique_ptr<T> resource) {
        const std::scoped_lock lock(mutex_);
        if (idle_.size() < max_idle_) idle_.push_back(std::move(resource));
    }

    /// Destroys the idle objects.
    void clear() {
        const std::scoped_lock lock(mutex_);
        idle_.clear();
    }

    std::unique_ptr<T> acquire() {
        std::unique_lock lock(mutex_);
        if (idle_.empty()) {
            lock.unlock();
            return factory_();
        }
        std::unique_ptr<T> last = std::move(idle_.back());
        idle_.pop_back();
        return last;
    }

private:
    std::function<std::unique_ptr<T>()> factory_;
    const std::size_t max_idle_;
    std::mutex mutex_;
    std::vector<std::unique_ptr<T>> idle_;
};

}  // namespace batch::sql
