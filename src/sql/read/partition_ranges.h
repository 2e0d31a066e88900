#pragma once

#include "sql/read/pager.h"

/// Splits rows into identity ranges with approximately equal row counts. All keys in this file are encoded.
namespace batch::sql {

struct PartitionRange {
    std::string last{};  ///< The inclusive upper bound; empty if the range has no rows.
    std::int64_t row_count = 0;
};

/// Returns how many of `total` items belong to the partitions before index `partition`.
inline std::int64_t get_partition_offset(std::int64_t total, std::size_t partition,
                                         std::size_t partition_count) {
    const auto count = static_cast<std::int64_t>(partition_count);
    return total / count * static_cast<std::int64_t>(partition) +
           std::min(total % count, static_cast<std::int64_t>(partition));
}

/// Splits the keys above `after` and up to `last`. Each range starts above the `last` of the previous one, so
/// the ranges cover the interval even if rows are inserted or deleted concurrently.
std::vector<PartitionRange> split_key_range(Connection& connection, const Relation& relation,
                                            const Params& params, const std::string& after,
                                            const std::string& last, std::size_t partition_count);
/// Splits the rows of a spooled query. Reads `spool_pager` to its end.
std::vector<PartitionRange> split_spool(Pager& spool_pager, std::size_t partition_count);

}  // namespace batch::sql
