#pragma once

#include "app/flow/attempt_context.h"

namespace batch::app {

/// Runs a step of any type. Throws `Stopped`, or the step's error.
void run_step(AttemptContext& attempt, const Step& step, Progress& progress);

}  // namespace batch::app
