#pragma once

#include "engine/step_state.h"
#include "engine/write_scheduler.h"

namespace batch::engine {

/// Reads pages into the window, ahead of the workers, until the input ends or the step is cancelled. Returns
/// the total item count, or nullopt if it did not reach the end. Does not throw.
std::optional<std::uint64_t> read_pages(StepState& step, WriteScheduler& scheduler);

}  // namespace batch::engine
