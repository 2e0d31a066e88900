#pragma once

#include <stop_token>

#include "batch/job.h"
#include "connector/output_set.h"

namespace batch::app {

struct WriteOrder {
    Order order = Order::any;
    /// Why `source` is the default for a step that writes to a database server, as a clause for its summary.
    /// It is empty if the step set `order` itself, or has only one worker and no other obstacle.
    std::string reason{};
};

/// Returns the step's `order`, or else the least strict order that gives the rows that sequential writes
/// would give. May query the target's catalog.
WriteOrder choose_write_order(const Step& step, int worker_count, const connector::OutputSet& outputs,
                              const std::stop_token& stop);

/// Returns whether no two items of `step` can meet in one row, check, statement or program, so that the items
/// may commit in any order. `unique_columns` are output columns that differ between any two items, or none.
bool are_writes_independent(const spec::ChunkStep& step, const connector::OutputSet& outputs,
                            const Names& unique_columns);

}  // namespace batch::app
