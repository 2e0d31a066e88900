#include "expr/decimal.h"

#include <fmt/format.h>
#include <gmpxx.h>

#include "batch/error.h"

namespace batch::expr {
namespace {

constexpr int quotient_digits = 20;

/// Represents the value `units` * 10^-`scale`.
struct ScaledDecimal {
    mpz_class units;
    int scale = 0;
};

mpz_class compute_power_of_ten(int exponent) {
    mpz_class power;
    mpz_ui_pow_ui(power.get_mpz_t(), 10, static_cast<unsigned long>(exponent));
    return power;
}

ScaledDecimal to_scaled(ValueView number) {
    if (number.kind() != Kind::decimal) return {number.number(), 0};
    std::string digits(number.chars());
    const std::size_t point = digits.find('.');
    if (point == std::string::npos) return {mpz_class(digits, 10), 0};
    digits.erase(point, 1);
    return {mpz_class(digits, 10), static_cast<int>(digits.size() - point)};
}

ValueView to_value(const ScaledDecimal& number, bool rounded, Arena& arena) {
    std::string digits = number.units.get_str();
    const std::size_t sign = number.units < 0 ? 1 : 0;
    const auto scale = static_cast<std::size_t>(number.scale);
    if (digits.size() - sign <= scale) digits.insert(sign, scale + 1 + sign - digits.size(), '0');
    if (scale > 0) digits.insert(digits.size() - scale, 1, '.');
    if (digits.size() > max_decimal_digits) {
        throw BadItem(fmt::format("the result has more than {} digits", max_decimal_digits));
    }
    return {Kind::decimal, arena.copy(digits), rounded};
}

void increase_scale(ScaledDecimal& number, int scale) {
    if (scale <= number.scale) return;
    number.units *= compute_power_of_ten(scale - number.scale);
    number.scale = scale;
}

/// Returns the rounded quotient. Sets `inexact` to whether there is a remainder.
mpz_class divide(const mpz_class& dividend, const mpz_class& divisor, Rounding rounding, bool& inexact) {
    mpz_class quotient = dividend / divisor;
    const mpz_class remainder = dividend % divisor;
    const int sign = sgn(remainder) * sgn(divisor);
    inexact = sign != 0;
    const bool rounds_away_from_zero = rounding == Rounding::half_away_from_zero
                                           ? 2 * abs(remainder) >= abs(divisor)
                                       : rounding == Rounding::down ? sign < 0
                                                                    : rounding == Rounding::up && sign > 0;
    if (rounds_away_from_zero) quotient += sign;
    return quotient;
}

int count_digits(const mpz_class& number) {
    return static_cast<int>(mpz_sizeinbase(number.get_mpz_t(), 10));
}

/// Divides `left` by `right`. Both must have the same scale, which is the minimum scale of the result.
ScaledDecimal compute_quotient(const ScaledDecimal& left, const ScaledDecimal& right, bool& inexact) {
    const int leading_zeros = std::max(0, count_digits(right.units) - count_digits(left.units));
    ScaledDecimal result{0, std::max(left.scale, quotient_digits + leading_zeros)};
    result.units = divide(left.units * compute_power_of_ten(result.scale), right.units,
                          Rounding::half_away_from_zero, inexact);
    while (!inexact && result.scale > left.scale && mpz_divisible_ui_p(result.units.get_mpz_t(), 10) != 0) {
        result.units /= 10;
        --result.scale;
    }
    return result;
}

}  // namespace

ValueView calculate_decimal(char operation, ValueView left, ValueView right, Arena& arena) {
    ScaledDecimal a = to_scaled(left);
    ScaledDecimal b = to_scaled(right);
    const bool rounded = left.rounded() || right.rounded();
    if (operation == '*') return to_value({a.units * b.units, a.scale + b.scale}, rounded, arena);
    increase_scale(a, b.scale);
    increase_scale(b, a.scale);
    if (operation == '+') return to_value({a.units + b.units, a.scale}, rounded, arena);
    if (operation == '-') return to_value({a.units - b.units, a.scale}, rounded, arena);
    if (operation == '%') return to_value({a.units % b.units, a.scale}, rounded, arena);
    bool inexact = false;
    const ScaledDecimal quotient = compute_quotient(a, b, inexact);
    return to_value(quotient, rounded || inexact, arena);
}

ValueView round_decimal(ValueView number, int places, Rounding rounding, Arena& arena) {
    ScaledDecimal scaled = to_scaled(number);
    if (places < scaled.scale) {
        bool inexact = false;
        scaled = {divide(scaled.units, compute_power_of_ten(scaled.scale - places), rounding, inexact),
                  places};
    }
    increase_scale(scaled, std::max(places, 0));
    return to_value(scaled, false, arena);
}

}  // namespace batch::expr
