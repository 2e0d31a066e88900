#pragma once

#include "drivers/network/connection.h"

namespace batch::postgres {

/// Returns a statement that loads rows into `table` with COPY. Values must already be coerced to `columns`.
std::unique_ptr<sql::Statement> make_copy(network::Connection& connection, const std::string& table,
                                          const sql::Columns& columns);

}  // namespace batch::postgres
