#pragma once

#include "expr/nodes.h"

namespace batch::expr {

/// Returns a node that calls the built-in function `name`, or otherwise SQLite's function. Throws `Invalid`.
Expression make_call(std::string_view name, Operands arguments);

}  // namespace batch::expr
