#pragma once

#include <deque>

#include "engine/step_state.h"
#include "engine/worker.h"
#include "engine/write_scheduler.h"

namespace batch::engine {

/// Runs one attempt at a chunk step, with a reader thread, the worker threads, and the calling thread as
/// supervisor.
class ChunkStep {
public:
    explicit ChunkStep(const Plan& plan);

    /// Returns once every item is committed. After a stop or a failure, commits the processed items where
    /// possible, then throws `Stopped` or the step's first error.
    void run();

    /// Sets the counters, times and workers of `report`. Any thread may call it at any time.
    void fill_report(StepReport& report);

private:
    StepState step_;
    const std::unique_ptr<WriteScheduler> scheduler_;
    std::deque<Worker> workers_;
};

}  // namespace batch::engine
