#pragma once

#include <cstddef>
#include <string_view>

#include "batch/run.h"

namespace batch {

/// Receives a run's events. Calls come from the run's threads and are serialized, so they should return
/// quickly. An exception from `after_step` or `after_job` propagates to the caller of `Runner::run` once the
/// outcome is stored. An exception from any other method fails the run.
class Listener {
public:
    virtual ~Listener() = default;

    virtual void before_job(const Run& /*run*/) {}
    virtual void after_job(const Run& /*run*/) {}
    virtual void before_step(const StepReport& /*step*/) {}
    virtual void after_step(const StepReport& /*step*/) {}
    /// Called several times per second while steps run.
    virtual void on_progress(const Run& /*run*/) {}

    /// Called before a chunk is written.
    virtual void before_chunk(std::string_view /*step*/, std::size_t /*items*/) {}
    /// Called after a chunk is committed.
    virtual void after_chunk(std::string_view /*step*/, std::size_t /*items*/) {}
    /// Called after attempt number `attempt` has failed. The next attempt starts after `delay`.
    virtual void on_retry(std::string_view /*step*/, std::string_view /*error*/, int /*attempt*/,
                          Duration /*delay*/) {}
    /// Called when the step waits or runs slower than configured. `message` gives the reason.
    virtual void on_notice(std::string_view /*step*/, std::string_view /*message*/) {}
    /// Called after a dead letter is committed.
    virtual void on_skip(const DeadLetter& /*letter*/) {}
};

}  // namespace batch
