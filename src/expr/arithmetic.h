#pragma once

#include "expr/decimal.h"
#include "expr/nodes.h"

namespace batch::expr {

/// Returns a node that applies `operation`, which is one of + - * / %.
Expression make_arithmetic(char operation, Expression left, Expression right);
Expression make_negation(Expression operand);
Expression make_abs(Expression operand);

/// Returns a node that rounds `number` to `places` decimal places, or to an integer if `places` is null.
Expression make_round(Expression number, Expression places, Rounding rounding);

/// Rounds `operand`. A double is first converted to its shortest round-trip decimal, so 2.675 rounds to 2.68.
ValueView round_number(const Operand& operand, int places, Rounding rounding, Arena& arena);

}  // namespace batch::expr
