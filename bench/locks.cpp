// usage: bench_locks round-trips PORT        prints the seconds of a PING, and of a lock and unlock
//        bench_locks contend STORE SECONDS   prints the start and end time of each 5 ms critical section
#include <batch/batch.h>
#include <hiredis.h>

#include <algorithm>
#include <iostream>
#include <thread>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

template <class Work>
double measure_seconds_per_call(const Work& work) {
    constexpr int call_count = 2000;
    const auto start = Clock::now();
    for (int count = 0; count < call_count; ++count) work();
    return std::chrono::duration<double>(Clock::now() - start).count() / call_count;
}

void measure_round_trips(const std::string& port) {
    const std::unique_ptr<redisContext, void (*)(redisContext*)> redis(
        redisConnect("127.0.0.1", std::stoi(port)), redisFree);
    const batch::Lock lock(batch::LockStore("redis://127.0.0.1:" + port), "bench");
    std::vector<double> ping_times;
    std::vector<double> lock_times;
    for (int round = 0; round < 21; ++round) {
        ping_times.push_back(
            measure_seconds_per_call([&] { freeReplyObject(redisCommand(redis.get(), "PING")); }));
        lock_times.push_back(measure_seconds_per_call([&] { lock.lock(5s).unlock(); }));
    }
    for (std::vector<double>* times : {&ping_times, &lock_times}) {
        std::sort(times->begin(), times->end());
        std::cout << times->at(times->size() / 2) << "\n";
    }
}

void measure_contention(const std::string& store, std::chrono::seconds duration) {
    const batch::Lock lock(batch::LockStore(store), "contended");
    const auto get_timestamp = [] { return Clock::now().time_since_epoch().count(); };
    for (const auto end = Clock::now() + duration; Clock::now() < end;) {
        const batch::Lock::Hold hold = lock.lock(60s);
        const auto start = get_timestamp();
        std::this_thread::sleep_for(5ms);
        std::cout << start << " " << get_timestamp() << "\n";
    }
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.at(0) == "round-trips") {
        measure_round_trips(arguments.at(1));
    } else {
        measure_contention(arguments.at(1), std::chrono::seconds(std::stoi(arguments.at(2))));
    }
}
