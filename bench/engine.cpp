// Measures the engine with an in-memory source and target. usage: bench_engine ITEMS WORKERS...
// Prints the seconds per atomic increment, and then the seconds per item for each worker count.
#include <batch/batch.h>

#include <atomic>
#include <iostream>

namespace {

template <class Work>
double measure_seconds_per_item(std::int64_t count, const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(count);
}

void increment_counter(std::int64_t count) {
    static std::atomic<std::int64_t> counter;
    for (std::int64_t index = 0; index < count; ++index) ++counter;
}

void run_pipeline(std::int64_t count, int workers) {
    const auto numbers = batch::reader<std::int64_t>("numbers", [=](const batch::Value& after, auto& page) {
        std::int64_t next = after.is_null() ? 1 : after.as<std::int64_t>() + 1;
        for (; next <= count && !page.full(); ++next) page.add(next, /*position=*/next);
    });
    const auto null_target = batch::at_least_once<std::int64_t>([](batch::Chunk<std::int64_t>) {});
    const batch::Job job(
        "engine", batch::read(numbers).write(null_target, {.workers = workers, .order = batch::Order::any}));
    const batch::Run run = batch::Runner("runs.db").run(job, {.again = true});
    if (run.step("main").written != count) throw std::runtime_error("items are missing: " + run.error);
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const std::int64_t count = std::stoll(arguments.at(0));
    std::cout << measure_seconds_per_item(count, [&] { increment_counter(count); }) << "\n";
    for (const std::string& workers : std::span(arguments).subspan(1))
        std::cout << measure_seconds_per_item(count, [&] { run_pipeline(count, std::stoi(workers)); })
                  << "\n";
}
