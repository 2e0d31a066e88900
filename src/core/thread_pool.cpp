#include "batch/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "batch/error.h"
#include "core/clock.h"

namespace batch {

class ThreadPool::State {
public:
    explicit State(PoolOptions pool_options) : options(std::move(pool_options)) {}

    bool reserve(bool ignore_limit) {
        const std::scoped_lock lock(mutex_);
        const bool has_capacity =
            ignore_limit || (!closed_ && active_ + tasks_.size() + reserved_ < options.max + options.queue);
        has_capacity ? ++reserved_ : ++rejected_;
        return has_capacity;
    }

    void release_reservation() {
        const std::scoped_lock lock(mutex_);
        --reserved_;
    }

    Ticket submit(Task work) {
        std::packaged_task<void()> task(std::move(work));
        const std::scoped_lock lock(mutex_);
        --reserved_;
        Ticket ticket{++submitted_, task.get_future()};
        if (closed_) return ticket;
        const std::size_t pending = active_ + tasks_.size() + 1;
        const bool overflows = pending > threads_.size() + options.queue;
        if (threads_.size() < std::max<std::size_t>(options.core, 1) ||
            (overflows && threads_.size() < options.max))
            start_thread();
        tasks_.emplace(ticket.number, std::move(task));
        work_.notify_one();
        return ticket;
    }

    bool cancel(std::uint64_t number) {
        decltype(tasks_)::node_type dropped;
        const std::scoped_lock lock(mutex_);
        return !(dropped = tasks_.extract(number)).empty();
    }

    void shutdown() {
        decltype(tasks_) dropped;
        std::unique_lock lock(mutex_);
        closed_ = true;
        dropped.swap(tasks_);
        work_.notify_all();
        ended_.wait(lock, [&] { return threads_.empty(); });
        const std::jthread last = std::move(last_ended_);
        lock.unlock();
    }

    PoolStatus get_status() {
        const std::scoped_lock lock(mutex_);
        // A task that an idle thread is about to take counts as active.
        const std::size_t active = std::min(threads_.size(), active_ + tasks_.size());
        return {threads_.size(), active, active_ + tasks_.size() - active, completed_, rejected_};
    }

    const PoolOptions options;

private:
    void start_thread() {
        std::size_t number = 1;
        while (threads_.contains(number)) ++number;
        try {
            threads_.emplace(number, std::jthread([this, number] { run_thread(number); }));
        } catch (const std::system_error&) {
            // Thread creation failed, so the task waits for an existing thread.
            if (threads_.empty()) throw;
        }
    }

    void run_thread(std::size_t number) {
        constexpr std::size_t max_name_length = 15;
        const std::string suffix = "-" + std::to_string(number);
        pthread_setname_np(pthread_self(),
                           (options.name.substr(0, max_name_length - suffix.size()) + suffix).c_str());
        std::unique_lock lock(mutex_);
        while (wait_for_task(lock)) {
            auto task = tasks_.extract(tasks_.begin());
            ++active_;
            lock.unlock();
            task.mapped()();
            task = {};
            lock.lock();
            --active_;
            ++completed_;
        }
        // A thread cannot join itself, so each exiting thread joins the one that exited before it.
        const std::jthread earlier = std::exchange(last_ended_, std::move(threads_.extract(number).mapped()));
        ended_.notify_all();
        lock.unlock();
    }

    /// Blocks until a task is queued. Returns false if the thread must exit.
    bool wait_for_task(std::unique_lock<std::mutex>& lock) {
        const auto should_wake = [&] { return closed_ || !tasks_.empty(); };
        const auto can_exit = [&] { return options.core_ends || threads_.size() > options.core; };
        while (!should_wake()) {
            if (!can_exit()) {
                work_.wait(lock);
            } else if (!work_.wait_for(lock, options.keep_alive, should_wake) && can_exit()) {
                return false;
            }
        }
        return !closed_;
    }

    std::mutex mutex_;
    std::condition_variable work_;
    std::condition_variable ended_;
    std::map<std::uint64_t, std::packaged_task<void()>> tasks_;
    std::map<std::size_t, std::jthread> threads_;
    std::jthread last_ended_;
    std::size_t active_ = 0;
    std::size_t reserved_ = 0;
    std::uint64_t submitted_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t rejected_ = 0;
    bool closed_ = false;
};

void ThreadPool::ReservationDeleter::operator()(State* state) const {
    state->release_reservation();
}

ThreadPool::ThreadPool(PoolOptions options) : state_(std::make_unique<State>(std::move(options))) {
    const PoolOptions& provided = state_->options;
    if (provided.max == 0 || provided.max < provided.core)
        throw Invalid("a pool's max must be at least 1, and at least its core");
    if (provided.queue > SIZE_MAX - provided.max) throw Invalid("a pool's queue is too long");
    if (provided.keep_alive < Duration() || provided.keep_alive > std::chrono::days(365))
        throw Invalid("a pool's keep_alive must be from 0 to 365d");
}

ThreadPool::~ThreadPool() {
    shutdown();
}

std::optional<ThreadPool::Ticket> ThreadPool::try_submit(Task task) {
    Place reservation = reserve();
    if (!reservation) return std::nullopt;
    return submit(std::move(reservation), std::move(task));
}

ThreadPool::Place ThreadPool::reserve() {
    return Place(state_->reserve(false) ? state_.get() : nullptr);
}

ThreadPool::Place ThreadPool::reserve_anyway() {
    state_->reserve(true);
    return Place(state_.get());
}

ThreadPool::Ticket ThreadPool::submit(Place reservation, Task task) {
    if (reservation.get() != state_.get()) throw Invalid("the reservation does not belong to this pool");
    return reservation.release()->submit(std::move(task));
}

bool ThreadPool::cancel(std::uint64_t number) {
    return state_->cancel(number);
}

void ThreadPool::shutdown() {
    state_->shutdown();
}

const PoolOptions& ThreadPool::options() const {
    return state_->options;
}

PoolStatus ThreadPool::status() const {
    return state_->get_status();
}

}  // namespace batch
