#pragma once

#include "app/launch/checkpoint_databases.h"

/// These checks keep a new run from reloading or overwriting the files of an earlier run.
namespace batch::app {

/// Throws `Refused` if `step` has already loaded one of its files. A run is identified by file content, so an
/// appended or repaired file would start a new run and duplicate the old records. `database` stores the
/// step's receipts.
void check_file_not_reloaded(const Step& step, const CheckpointDatabase& database);

/// Throws `Refused` if an output file of the incremental `step` exists. The step never rereads a row, so that
/// file may be the only copy.
void check_incremental_output_absent(const Step& step);

/// Returns whether `job` has an incremental step with an output file, which a second run would overwrite.
bool writes_incremental_file(const Job& job);

}  // namespace batch::app
