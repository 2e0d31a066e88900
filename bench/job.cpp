// Runs a job file through the library, with two processors that it can `call`. usage: bench_job JOB.yaml
#include <batch/batch.h>

#include <iostream>

namespace {

bool compute_total(batch::Item& item) {
    item.set("unit_cents", item["quantity"].as<std::int64_t>() * item["unit_cents"].as<std::int64_t>());
    return true;
}

/// Each round depends on the previous one, so the compiler can neither skip nor vectorise them.
bool compute_hash(batch::Item& item) {
    auto state = static_cast<std::uint64_t>(item["id"].as<std::int64_t>());
    for (int round = 0; round < 10'000; ++round) state = (state ^ (state >> 31U)) * 0x9E3779B97F4A7C15U;
    item.set("churned", static_cast<std::int64_t>(state >> 1U));
    return true;
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const batch::LoadOptions options{.processors = {{"total", {.sets = {"unit_cents"}, .run = compute_total}},
                                                    {"churn", {.sets = {"churned"}, .run = compute_hash}}}};
    const batch::Run run = batch::Runner("runs.db").run(batch::load_job(arguments.at(0), options));
    std::cerr << run.error;
    return run.completed() ? 0 : 1;
}
