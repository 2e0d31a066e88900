#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "batch/error.h"
#include "core/clock.h"

namespace batch {

/// Owns a file descriptor.
class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor() {
        if (number_ >= 0) ::close(number_);
    }

    int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

private:
    int number_;
};

inline std::string get_system_message(int error = errno) {
    return std::generic_category().message(error);
}

/// Raises the process's soft limit on file descriptors to `requested_count`, capped at the hard limit.
/// Returns the resulting limit.
std::size_t raise_descriptor_limit(std::size_t requested_count);

/// Returns whether `descriptor` becomes readable before `deadline`. Throws `Stopped` as soon as `stop` is
/// requested.
bool wait_readable(int descriptor, Clock::time_point deadline, const std::stop_token& stop);

}  // namespace batch
