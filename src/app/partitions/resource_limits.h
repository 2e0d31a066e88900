#pragma once

#include "batch/job.h"

/// These functions divide a step's resource limits among its partitions.
namespace batch::app {

inline bool is_partitioned(const Step& step) {
    const auto* chunk = std::get_if<spec::ChunkStep>(&step.work);
    return chunk != nullptr && chunk->options.partitions > 1;
}

/// Returns how many of `partition_count` partitions may run concurrently: in this process if `in_process` is
/// set, and otherwise in separate processes.
std::size_t get_parallelism(const Step& step, std::size_t partition_count, bool in_process);

/// Returns a copy of `step` with its rate limit divided by `parallelism`. `partition_index` is set for a
/// partition in a separate process, and then each datasource's `connections` is also divided. Partitions in
/// one process share those connections.
Step make_partition_step(const Step& step, std::size_t parallelism,
                         std::optional<std::size_t> partition_index = {});

}  // namespace batch::app
