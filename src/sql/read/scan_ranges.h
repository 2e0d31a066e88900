#pragma once

#include "sql/read/relation.h"

namespace batch::sql {

/// Divides a table's keys into ranges with a bounded row count. A statement that is limited to one range
/// finishes quickly, even if few rows match the reader's condition. All keys in this file are encoded.
class ScanRanges {
public:
    static constexpr std::int64_t range_size = 50'000;

    /// Creates ranges over the table that provides the identity of `relation`.
    ScanRanges(Connection& connection, const Relation& relation);

    /// Returns the end of the range that starts above `after`, or at the start of the table if `after` is
    /// empty. The result is at most `last`. `is_dense` indicates that the previous range had many rows.
    std::string find_next_boundary(const std::string& after, const std::string& last, bool is_dense);
    /// Returns the key `range_size` rows below `last`, or below the end of the table if `last` is empty.
    /// Returns an empty string unless that key is above `lower_bound`.
    std::string find_previous_boundary(const std::string& last, const std::string& lower_bound);

private:
    std::string find_key_at_range_size(const std::string& after, const std::string& last,
                                       std::string_view direction);

    Connection& connection_;
    const Relation keys_;
};

/// Returns the conditions `identity > after` and `identity <= last`, omitting one whose bound is empty. The
/// arguments in the result point into `after` and `last`.
Terms make_range_terms(const Relation& relation, const std::string& after, const std::string& last);

/// Returns the key at `offset` within `range`, sorted in `direction`, or an empty string if there is none.
std::string find_key_at_offset(Connection& connection, const Relation& relation, const Params& params,
                               const Terms& range, std::string_view direction, std::int64_t offset);

/// Returns the highest identity of `relation` above `lower_bound`, or an empty string. If `scan_ranges` is
/// not null, each query scans one range.
std::string find_last_key(Connection& connection, const Relation& relation, const Params& params,
                          const std::string& lower_bound, ScanRanges* scan_ranges);

}  // namespace batch::sql
