#pragma once

#include "sql/connection.h"

namespace batch::postgres {

/// Implements `sql::Catalog::analyze_triggers` by reading the source code of the functions that a write can
/// run. PostgreSQL has no read locks, so any such code that reads what the step writes depends on the order.
sql::TriggerEffects analyze_triggers(sql::Connection& connection, const Names& tables);

}  // namespace batch::postgres
