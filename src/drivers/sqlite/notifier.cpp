#include "drivers/sqlite/notifier.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <climits>

#include "core/text.h"
#include "os/file_descriptor.h"

namespace batch::sqlite {
namespace {

/// This futex word counts the notifications of one channel.
using NotificationCounter = std::atomic<std::uint32_t>;

void notify_channel(NotificationCounter& counter) {
    ++counter;
    syscall(SYS_futex, &counter, FUTEX_WAKE, INT_MAX);
}

class FutexSubscription final : public drivers::Notifier::Subscription {
public:
    explicit FutexSubscription(NotificationCounter& counter) : counter_(counter), last_count_(counter) {}

    void wait(Clock::time_point deadline, const std::stop_token& stop) override {
        const std::stop_callback wake(stop, [this] { notify_channel(counter_); });
        const timespec timeout = get_time_until(deadline);
        syscall(SYS_futex, &counter_, FUTEX_WAIT, last_count_, &timeout);
        last_count_ = counter_;
        if (stop.stop_requested()) throw Stopped();
    }

private:
    NotificationCounter& counter_;
    std::uint32_t last_count_;
};

class FutexNotifier final : public drivers::Notifier {
public:
    explicit FutexNotifier(const std::string& path) {
        const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
        const int error = file ? posix_fallocate(file.get(), 0, bytes) : errno;
        void* mapped =
            error == 0 ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0) : MAP_FAILED;
        if (mapped == MAP_FAILED)
            throw Fatal(fmt::format("cannot open {}: {}", quoted(path),
                                    get_system_message(error != 0 ? error : errno)));
        counters_ = static_cast<NotificationCounter*>(mapped);
    }
    FutexNotifier(const FutexNotifier&) = delete;
    FutexNotifier& operator=(const FutexNotifier&) = delete;
    ~FutexNotifier() override { munmap(counters_, bytes); }

    void notify(const std::set<int>& channels) override {
        for (const int channel : channels) notify_channel(counters_[channel]);
    }

    std::unique_ptr<Subscription> subscribe(int channel) override {
        return std::make_unique<FutexSubscription>(counters_[channel]);
    }

private:
    static constexpr std::size_t bytes = channel_count * sizeof(NotificationCounter);

    NotificationCounter* counters_;
};

}  // namespace

std::unique_ptr<drivers::Notifier> make_notifier(const std::string& database) {
    return std::make_unique<FutexNotifier>(database + "-bells");
}

}  // namespace batch::sqlite
