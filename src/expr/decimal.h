#pragma once

#include "core/number.h"

/// Exact arithmetic on integers and decimals. Each function throws `BadItem` if its result exceeds
/// `max_decimal_digits`.
namespace batch::expr {

enum class Rounding { half_away_from_zero, down, up, toward_zero };

/// Applies `operation`, which is one of + - * / %. `right` must not be zero for / and %. A non-terminating
/// quotient is rounded to at least 20 digits and flagged as rounded. The flag propagates to derived results.
ValueView calculate_decimal(char operation, ValueView left, ValueView right, Arena& arena);

/// Rounds `number` to exactly `places` fractional digits. A negative `places` rounds to tens, hundreds and so
/// on.
ValueView round_decimal(ValueView number, int places, Rounding rounding, Arena& arena);

}  // namespace batch::expr
