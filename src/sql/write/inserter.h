#pragma once

#include "sql/write/table_writer.h"

namespace batch::sql {

/// Returns a writer for inserts and upserts. It uses a bulk load if available, and otherwise multi-row
/// INSERTs.
std::unique_ptr<RowWriter> make_inserter(Connection& connection, const TableLayout& layout);

}  // namespace batch::sql
