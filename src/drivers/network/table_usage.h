#pragma once

#include "drivers/network/connection.h"

namespace batch::network {

/// Returns a superset of the tables and columns that `sql` uses. A server does not report them, so every
/// token that matches a table or one of its columns counts. Views are analyzed; functions and triggers are
/// not.
sql::Usage infer_table_usage(Connection& connection, std::string_view sql, const Grammar& grammar);

}  // namespace batch::network
