#include "core/number.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text.h"

namespace batch {
namespace {

template <class T>
std::optional<T> parse_entire_text(std::string_view text) {
    T number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size()) return {};
    return number;
}

std::string_view consume_digits(std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return digits;
}

bool consume_sign(std::string_view& text) {
    const bool minus = text.starts_with('-');
    if (minus || text.starts_with('+')) text.remove_prefix(1);
    return minus;
}

std::optional<ValueView> parse_decimal(std::string_view text, Arena& arena) {
    const bool negative = consume_sign(text);
    std::string digits(consume_digits(text));
    auto point = std::ssize(digits);
    if (text.starts_with('.')) {
        text.remove_prefix(1);
        digits += consume_digits(text);
    }
    if (digits.empty()) return {};
    if (text.starts_with('e') || text.starts_with('E')) {
        text.remove_prefix(1);
        const bool is_negative_exponent = consume_sign(text);
        const auto exponent = parse_entire_text<std::uint16_t>(text);
        if (!exponent) return {};
        point += is_negative_exponent ? -*exponent : *exponent;
    } else if (!text.empty()) {
        return {};
    }
    if (point < 1) digits.insert(0, static_cast<std::size_t>(1 - std::exchange(point, 1)), '0');
    const auto integer_digit_count = static_cast<std::size_t>(point);
    if (integer_digit_count > digits.size()) digits.resize(integer_digit_count, '0');
    const std::size_t first = digits.find_first_not_of('0');
    if (integer_digit_count < digits.size()) digits.insert(integer_digit_count, 1, '.');
    digits.erase(0, std::min(first, integer_digit_count - 1));
    if (digits.size() > max_decimal_digits) return {};
    if (negative && first != std::string::npos) digits.insert(0, 1, '-');
    return ValueView(Kind::decimal, arena.copy(digits));
}

std::string_view strip_trailing_zeros(std::string_view decimal) {
    if (decimal.find('.') == std::string_view::npos) return decimal;
    decimal = decimal.substr(0, decimal.find_last_not_of('0') + 1);
    if (decimal.ends_with('.')) decimal.remove_suffix(1);
    return decimal;
}

}  // namespace

std::optional<ValueView> parse_number(std::string_view text, Arena& arena) {
    text = trim(text);
    const bool plus = text.starts_with('+') && !text.starts_with("+-");
    if (const auto integer = parse_entire_text<std::int64_t>(text.substr(plus ? 1 : 0))) {
        return ValueView::integer(*integer);
    }
    return parse_decimal(text, arena);
}

std::optional<ValueView> to_decimal(ValueView number, Arena& arena) {
    if (number.kind() == Kind::decimal) return number;
    std::array<char, 32> buffer{};
    char* const end = buffer.data() + buffer.size();
    const auto written = number.kind() == Kind::real ? std::to_chars(buffer.data(), end, number.real())
                                                     : std::to_chars(buffer.data(), end, number.number());
    const std::string_view text(buffer.data(), written.ptr);
    const bool plain = text.find_first_of("en") == std::string_view::npos && text != "-0";
    return plain ? ValueView(Kind::decimal, arena.copy(text)) : parse_decimal(text, arena);
}

double to_double(ValueView number) {
    if (number.kind() == Kind::real) return number.real();
    if (number.kind() != Kind::decimal) return static_cast<double>(number.number());
    if (const auto real = parse_entire_text<double>(number.chars())) return *real;
    const bool negative = number.chars().starts_with('-');
    const bool is_underflow = number.chars().substr(negative ? 1 : 0).starts_with('0');
    return std::copysign(is_underflow ? 0.0 : HUGE_VAL, negative ? -1.0 : 1.0);
}

std::optional<std::int64_t> to_exact_integer(ValueView number) {
    if (number.kind() == Kind::decimal)
        return parse_entire_text<std::int64_t>(strip_trailing_zeros(number.chars()));
    if (number.kind() != Kind::real) return number.number();
    const double real = number.real();
    if (real != std::trunc(real) || real < -0x1p63 || real >= 0x1p63) return {};
    return static_cast<std::int64_t>(real);
}

std::optional<double> to_exact_double(ValueView number, Arena& arena) {
    constexpr std::size_t max_exact_length = 15;
    const double real = to_double(number);
    if (number.kind() == Kind::real) return real;
    if (number.kind() != Kind::decimal) {
        return to_exact_integer(ValueView(real)) == number.number() ? std::optional(real) : std::nullopt;
    }
    if (number.chars().size() <= max_exact_length) return real;
    const auto round_trip = to_decimal(ValueView(real), arena);
    if (!round_trip || (!number.rounded() && compare_decimals(round_trip->chars(), number.chars()) != 0))
        return {};
    return real;
}

int compare_decimals(std::string_view left, std::string_view right) {
    const bool negative = left.starts_with('-');
    if (negative != right.starts_with('-')) return negative ? -1 : 1;
    left = strip_trailing_zeros(left);
    right = strip_trailing_zeros(right);
    const std::size_t left_integer_length = std::min(left.find('.'), left.size());
    const std::size_t right_integer_length = std::min(right.find('.'), right.size());
    int order = std::clamp(left.compare(right), -1, 1);
    if (left_integer_length != right_integer_length)
        order = left_integer_length < right_integer_length ? -1 : 1;
    return negative ? -order : order;
}

}  // namespace batch
