#pragma once

#include "sql/connection.h"

namespace batch::repository {

/// Returns whether the schema has this release's version. Throws `Refused` for a newer version.
bool is_current(sql::Connection& connection);

/// Migrates the schema to the current version in one transaction.
void migrate(sql::Connection& connection);

}  // namespace batch::repository
