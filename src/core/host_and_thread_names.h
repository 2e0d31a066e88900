#pragma once

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <string>

namespace batch {

inline std::string get_host_name() {
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

inline std::string get_thread_name() {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    return name.data();
}

}  // namespace batch
