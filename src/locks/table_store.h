#pragma once

#include "batch/spec.h"
#include "locks/store.h"

namespace batch::locks {

/// Returns a store that keeps locks as rows, in a PostgreSQL database or in a file next to a SQLite database.
/// Throws `Invalid` for MySQL.
std::unique_ptr<Store> make_table_store(const spec::Datasource& datasource);

}  // namespace batch::locks
