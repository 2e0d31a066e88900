#pragma once

#include "expr/nodes.h"

namespace batch::expr {

/// Returns a node for CAST(value AS type(sizes…)). Throws `Invalid` for an unknown type.
Expression make_cast(Expression value, std::string_view type, const std::vector<int>& sizes);

/// Returns a node that parses `text` with `format`, as a date if `date_only` and otherwise as a timestamp.
Expression make_temporal_parser(Expression text, Expression format, bool date_only);

}  // namespace batch::expr
