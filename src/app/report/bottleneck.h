#pragma once

#include "app/step/write_order.h"
#include "batch/job.h"
#include "batch/run.h"

namespace batch::app {

/// Sets `report.limited_by` to the bottleneck of a chunk step and `report.advice` to the setting that would
/// help, if the measured times identify one.
void diagnose_bottleneck(const Step& step, const WriteOrder& write_order, StepReport& report);

}  // namespace batch::app
