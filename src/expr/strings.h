#pragma once

#include "expr/nodes.h"

namespace batch::expr {

Expression make_concatenation(Expression left, Expression right);

/// Returns a node that applies Unicode's full, locale-independent case mapping. `make_lower` does the same.
Expression make_upper(Expression text);
Expression make_lower(Expression text);

/// Returns a LIKE node. In `pattern`, a backslash escapes `%` and `_`.
Expression make_like(Expression text, Expression pattern, bool ignore_case);

// Patterns use RE2 syntax, and match in time linear in the length of the text.
Expression make_regexp_like(Expression text, Expression pattern);
/// Returns a node that yields the first capture group of the first match, the entire match if `pattern` has
/// no group, or NULL if nothing matches.
Expression make_regexp_extract(Expression text, Expression pattern);
/// Returns a node that replaces every match. `\1` in `replacement` refers to the first capture group.
Expression make_regexp_replace(Expression text, Expression pattern, Expression replacement);

}  // namespace batch::expr
