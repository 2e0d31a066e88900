#pragma once

#include "sql/read/pager.h"
#include "sql/read/row_finder.h"
#include "sql/read/spill_buffer.h"

/// Spools a query that the database cannot page by index. Each function evaluates the query once and copies
/// the rows that match `terms` to temporary storage. It throws `Fatal`, with an example, for a duplicate or
/// NULL key.
namespace batch::sql {

struct Spool {
    std::unique_ptr<Pager> pager;
    std::string last;  ///< The highest key, encoded; empty if there are no rows.
};

/// Spools `query` for sequential reading in key order.
Spool spool_query(Connection& connection, const Relation& query, const Params& params, const Terms& terms,
                  std::size_t page_size, const OpenScratch& open_scratch);

/// Spools `query` for lookup by key.
std::unique_ptr<RowFinder> spool_by_key(Connection& connection, const Relation& query, const Params& params,
                                        const Terms& terms, const OpenScratch& open_scratch);

}  // namespace batch::sql
