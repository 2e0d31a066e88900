#pragma once

#include <atomic>

#include "sql/read/row_page.h"
#include "sql/read/scan_ranges.h"

namespace batch::sql {

/// Reads a relation one page at a time.
class Pager {
public:
    virtual ~Pager() = default;

    /// Returns the next page, or null at the end. A call that throws loses no rows.
    virtual std::unique_ptr<RowPage> read_next_page() = 0;

    /// Returns the estimated total row count, or a negative number if it is unknown. Thread-safe.
    std::int64_t get_row_estimate() const { return row_estimate_.load(std::memory_order_relaxed); }

protected:
    void set_row_estimate(std::int64_t rows) { row_estimate_.store(rows, std::memory_order_relaxed); }

    /// Provides the memory for pages, which must not outlive the pager.
    BlockPool pool_;

private:
    std::atomic<std::int64_t> row_estimate_ = -1;
};

/// Returns a pager over the identities above `after` (if not empty) and up to `last`. Both keys are encoded.
/// If `scan_ranges` is not null, each statement scans at most one range.
std::unique_ptr<Pager> make_range_pager(Connection& connection, const Relation& relation,
                                        const Params& params, std::size_t page_size, std::string after,
                                        std::string last, ScanRanges* scan_ranges);

}  // namespace batch::sql
