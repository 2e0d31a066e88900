#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "batch/options.h"

namespace batch {

struct PoolOptions {
    std::string name = "pool";  ///< threads are named "NAME-1", "NAME-2" and so on
    std::size_t core = 1;
    std::size_t max = 1;
    std::size_t queue = 100;
    Duration keep_alive = std::chrono::seconds(60);  ///< the idle timeout of threads above `core`
    bool core_ends = false;                          ///< applies `keep_alive` to core threads too
};

struct PoolStatus {
    std::size_t threads = 0;
    std::size_t active = 0;
    std::size_t queued = 0;
    std::uint64_t completed = 0;
    std::uint64_t rejected = 0;
};

/// Starts threads up to `core`, then queues tasks up to `queue`, then starts threads up to `max`, then
/// rejects tasks. Tasks start in FIFO order: a thread above `core` takes the oldest queued task. Thread-safe.
class ThreadPool {
    class State;
    struct ReservationDeleter {
        void operator()(State* state) const;
    };

public:
    using Task = std::function<void()>;
    /// A reservation for one task, which is released on destruction unless it was submitted. It must not
    /// outlive the pool.
    using Place = std::unique_ptr<State, ReservationDeleter>;

    struct Ticket {
        std::uint64_t number;
        /// Holds any exception that the task threw. If the task is dropped, the promise is broken.
        std::future<void> done;
    };

    /// Validates `options`, or throws `Invalid`. Threads start on demand.
    explicit ThreadPool(PoolOptions options);
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;
    ~ThreadPool();

    /// Submits `task`. Returns nullopt if the pool rejects it.
    std::optional<Ticket> try_submit(Task task);

    /// Reserves capacity for a task that must be recorded before it starts. Returns null, and counts a
    /// rejection, if the pool is full.
    Place reserve();
    /// Reserves capacity even if the pool is full. Use it for work that was accepted earlier.
    Place reserve_anyway();
    /// Submits `task`. `reservation` must belong to this pool.
    Ticket submit(Place reservation, Task task);
    /// Removes task `number` from the queue. Returns false if the task is not queued.
    bool cancel(std::uint64_t number);

    /// Drops queued and subsequently submitted tasks, and waits for running tasks. A task must not call it.
    void shutdown();

    const PoolOptions& options() const;
    PoolStatus status() const;

private:
    std::unique_ptr<State> state_;
};

}  // namespace batch
