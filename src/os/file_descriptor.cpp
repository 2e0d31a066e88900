#include "os/file_descriptor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <array>

namespace batch {

std::size_t raise_descriptor_limit(std::size_t requested_count) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur >= requested_count) return limit.rlim_cur;
    limit.rlim_cur = std::min<rlim_t>(requested_count, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

bool wait_readable(int descriptor, Clock::time_point deadline, const std::stop_token& stop) {
    const Descriptor stopped(stop.stop_possible() ? eventfd(0, EFD_CLOEXEC) : -1);
    if (stop.stop_possible() && !stopped) throw Transient("cannot wait: " + get_system_message());
    const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
    std::array watched{pollfd{descriptor, POLLIN, 0}, pollfd{stopped.get(), POLLIN, 0}};
    for (int ready = -1; ready < 0;) {
        const timespec timeout = get_time_until(deadline);
        ready = ppoll(watched.data(), watched.size(), &timeout, nullptr);
        if (ready < 0 && errno != EINTR) throw Transient("cannot wait: " + get_system_message());
    }
    if (stop.stop_requested()) throw Stopped();
    return watched[0].revents != 0;
}

}  // namespace batch
