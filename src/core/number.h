#pragma once

#include <optional>
#include <string_view>

#include "batch/arena.h"
#include "batch/value.h"

namespace batch {

using detail::Arena;
using detail::BlockPool;

/// The maximum number of digits in a decimal.
inline constexpr std::size_t max_decimal_digits = 1000;

inline bool is_number(Kind kind) {
    return kind == Kind::integer || kind == Kind::real || kind == Kind::decimal;
}

/// Parses text such as "42", " -1.50 " or "1e3" exactly. Returns an integer if `text` has integer syntax and
/// fits in 64 bits, otherwise a decimal. A decimal has the form `-?digits[.digits]`, without redundant
/// leading zeros.
std::optional<ValueView> parse_number(std::string_view text, Arena& arena);

/// Converts `number` to a decimal. A double yields its shortest round-trip representation. Returns nullopt
/// for NaN and infinity.
std::optional<ValueView> to_decimal(ValueView number, Arena& arena);

/// Returns the double that is nearest to `number`.
double to_double(ValueView number);

/// Returns `number` as an integer, or nullopt if it has a fractional part or is out of range.
std::optional<std::int64_t> to_exact_integer(ValueView number);

/// Returns the double that round-trips to `number`, or nullopt if there is none. For a rounded decimal,
/// returns the nearest double.
std::optional<double> to_exact_double(ValueView number, Arena& arena);

/// Compares two decimal strings numerically. Returns a negative number, zero or a positive number.
int compare_decimals(std::string_view left, std::string_view right);

}  // namespace batch
