#include "expr/arithmetic.h"

#include <cmath>

#include "core/convert.h"
#include "core/text.h"

namespace batch::expr {
namespace {

std::string describe_operand(const Operand& operand) {
    const std::string value = describe(operand.value);
    return operand.node.column.empty() ? value
                                       : fmt::format("{} (column {})", value, quoted(operand.node.column));
}

[[noreturn]] void throw_arithmetic_error(std::string_view cause, char operation, const Operand& left,
                                         const Operand& right) {
    throw BadItem(
        fmt::format("{} in {} {} {}", cause, describe_operand(left), operation, describe_operand(right)));
}

/// Returns nullopt on overflow or for a non-integer quotient. `right` must not be zero for / and %.
std::optional<std::int64_t> calculate_integer(char operation, std::int64_t left, std::int64_t right) {
    std::int64_t result = 0;
    bool failed = false;
    switch (operation) {
        case '+': failed = __builtin_add_overflow(left, right, &result); break;
        case '-': failed = __builtin_sub_overflow(left, right, &result); break;
        case '*': failed = __builtin_mul_overflow(left, right, &result); break;
        case '%': return right == -1 ? 0 : left % right;
        default:
            if (right == -1) return calculate_integer('-', 0, left);
            failed = left % right != 0;
            result = left / right;
    }
    return failed ? std::nullopt : std::optional(result);
}

double calculate_real(char operation, double left, double right) {
    switch (operation) {
        case '+': return left + right;
        case '-': return left - right;
        case '*': return left * right;
        case '/': return left / right;
        default: return std::fmod(left, right);
    }
}

/// Adds days to a date, subtracts days from a date, or returns the number of days between two dates.
ValueView calculate_date(char operation, const Operand& left, const Operand& right, Arena& arena) {
    constexpr std::int64_t first_day = -719'528;
    constexpr std::int64_t last_day = 2'932'896;
    if (operation == '+' && left.value.kind() != Kind::date)
        return calculate_date(operation, right, left, arena);
    if (operation != '+' && operation != '-')
        throw_arithmetic_error("a date cannot be used", operation, left, right);
    const std::int64_t from = convert(left.value, Kind::date, arena, left.node.column).number();
    const bool is_days = is_number(right.value.kind()) || operation == '+' ||
                         (right.value.kind() == Kind::text && parse_number(right.value.chars(), arena));
    const std::int64_t by =
        convert(right.value, is_days ? Kind::integer : Kind::date, arena, right.node.column).number();
    if (!is_days) return ValueView::integer(from - by);
    const auto day = calculate_integer(operation, from, by);
    if (!day || *day < first_day || *day > last_day)
        throw_arithmetic_error("overflow", operation, left, right);
    return {Kind::date, *day};
}

bool is_zero(ValueView number) {
    return to_exact_integer(number) == 0;
}

ValueView calculate(char operation, const Operand& left, const Operand& right, Arena& arena) {
    if (left.value.kind() == Kind::date || right.value.kind() == Kind::date) {
        return calculate_date(operation, left, right, arena);
    }
    const ValueView a = convert_to_number(left.value, arena, left.node.column);
    const ValueView b = convert_to_number(right.value, arena, right.node.column);
    if ((operation == '/' || operation == '%') && is_zero(b))
        throw_arithmetic_error("division by zero", operation, left, right);
    if (a.kind() == Kind::real || b.kind() == Kind::real) {
        const double result = calculate_real(operation, to_double(a), to_double(b));
        if (!std::isfinite(result)) throw_arithmetic_error("overflow", operation, left, right);
        return ValueView(result);
    }
    if (a.kind() == Kind::integer && b.kind() == Kind::integer) {
        if (const auto result = calculate_integer(operation, a.number(), b.number()))
            return ValueView::integer(*result);
        if (operation != '/' || b.number() == -1) throw_arithmetic_error("overflow", operation, left, right);
    }
    return calculate_decimal(operation, a, b, arena);
}

Kind get_result_kind(char operation, Kind left, Kind right) {
    if (!is_number(left) || !is_number(right)) return Kind::null;
    if (left == Kind::real || right == Kind::real) return Kind::real;
    return left == Kind::integer && right == Kind::integer && operation != '/' ? Kind::integer
                                                                               : Kind::decimal;
}

template <char operation>
Expression make_arithmetic(Expression left, Expression right) {
    const Kind kind = get_result_kind(operation, left->kind, right->kind);
    return make_binary(
        kind, std::move(left), std::move(right), [](const Operand& a, const Operand& b, Arena& arena) {
            if (operation != '/' && operation != '%' && a.value.kind() == Kind::integer &&
                b.value.kind() == Kind::integer) {
                if (const auto result = calculate_integer(operation, a.value.number(), b.value.number())) {
                    return ValueView::integer(*result);
                }
            }
            return calculate(operation, a, b, arena);
        });
}

ValueView negate(const Operand& operand, Arena& arena) {
    const ValueView number = convert_to_number(operand.value, arena, operand.node.column);
    if (number.kind() == Kind::real) return ValueView(-number.real());
    if (number.kind() == Kind::decimal) return calculate_decimal('-', ValueView::integer(0), number, arena);
    if (number.number() == INT64_MIN) throw BadItem("overflow in negating " + describe_operand(operand));
    return ValueView::integer(-number.number());
}

Kind get_numeric_kind(const Expression& operand) {
    return is_number(operand->kind) ? operand->kind : Kind::null;
}

}  // namespace

Expression make_arithmetic(char operation, Expression left, Expression right) {
    switch (operation) {
        case '+': return make_arithmetic<'+'>(std::move(left), std::move(right));
        case '-': return make_arithmetic<'-'>(std::move(left), std::move(right));
        case '*': return make_arithmetic<'*'>(std::move(left), std::move(right));
        case '/': return make_arithmetic<'/'>(std::move(left), std::move(right));
        default: return make_arithmetic<'%'>(std::move(left), std::move(right));
    }
}

Expression make_negation(Expression operand) {
    const Kind kind = get_numeric_kind(operand);
    return make_unary(kind, std::move(operand), negate);
}

Expression make_abs(Expression operand) {
    const Kind kind = get_numeric_kind(operand);
    return make_unary(kind, std::move(operand), [](const Operand& argument, Arena& arena) {
        const ValueView number = convert_to_number(argument.value, arena, argument.node.column);
        return std::signbit(to_double(number)) ? negate(argument, arena) : number;
    });
}

ValueView round_number(const Operand& operand, int places, Rounding rounding, Arena& arena) {
    const auto decimal = to_decimal(convert_to_number(operand.value, arena, operand.node.column), arena);
    if (!decimal) throw_conversion_error(operand.value, operand.node.column, "a finite number");
    const ValueView result = round_decimal(*decimal, places, rounding, arena);
    const auto integer = places <= 0 ? to_exact_integer(result) : std::nullopt;
    return integer ? ValueView::integer(*integer) : result;
}

Expression make_round(Expression number, Expression places, Rounding rounding) {
    const Kind kind = places ? Kind::decimal : Kind::integer;
    if (!places) places = make_constant(0);
    return make_binary(kind, std::move(number), std::move(places),
                       [rounding](const Operand& value, const Operand& digits, Arena& arena) {
                           const std::int64_t count =
                               convert(digits.value, Kind::integer, arena, digits.node.column).number();
                           if (count < -100 || count > 100)
                               throw_conversion_error(digits.value, digits.node.column,
                                                      "a number of places up to 100");
                           return round_number(value, static_cast<int>(count), rounding, arena);
                       });
}

}  // namespace batch::expr
