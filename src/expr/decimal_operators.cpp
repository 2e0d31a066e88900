#include "batch/error.h"
#include "expr/decimal.h"

/// Implements the operators of the public `Decimal` type with the same arithmetic as expressions.
namespace batch {
namespace {

ValueView to_view(const Decimal& decimal) {
    return detail::Mapping<Decimal>::view(decimal);
}

Decimal calculate(char operation, const Decimal& left, const Decimal& right) {
    Arena arena;
    return {std::string(expr::calculate_decimal(operation, to_view(left), to_view(right), arena).chars())};
}

}  // namespace

Decimal operator+(const Decimal& left, const Decimal& right) {
    return calculate('+', left, right);
}
Decimal operator-(const Decimal& left, const Decimal& right) {
    return calculate('-', left, right);
}
Decimal operator*(const Decimal& left, const Decimal& right) {
    return calculate('*', left, right);
}

Decimal operator/(const Decimal& left, const Decimal& right) {
    if (right == Decimal()) throw BadItem("division by zero");
    return calculate('/', left, right);
}

bool operator==(const Decimal& left, const Decimal& right) {
    return std::is_eq(left <=> right);
}

std::weak_ordering operator<=>(const Decimal& left, const Decimal& right) {
    return compare_decimals(to_view(left).chars(), to_view(right).chars()) <=> 0;
}

Decimal round(const Decimal& number, std::int8_t places) {
    Arena arena;
    return {std::string(
        expr::round_decimal(to_view(number), places, expr::Rounding::half_away_from_zero, arena).chars())};
}

}  // namespace batch
