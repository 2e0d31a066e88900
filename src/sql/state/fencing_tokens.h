#pragma once

#include "sql/query.h"

namespace batch::sql {

/// Raises the fencing tokens of the locks `names` to at least `token`, which locks their rows until the
/// transaction ends. The target stores the highest token that has written under each lock. Call this first in
/// a transaction. Returns the highest resulting token; if it differs from `token`, the caller must not
/// commit.
std::int64_t advance_fencing_tokens(Connection& target, const Names& names, std::int64_t token);

}  // namespace batch::sql
