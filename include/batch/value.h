#pragma once

#include <chrono>
#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace batch {

enum class Kind : std::uint8_t {
    null,
    boolean,
    integer,
    real,
    decimal,
    text,
    bytes,
    date,
    time,
    timestamp,  ///< without a zone
    instant,    ///< with a zone, stored as UTC
};

using Bytes = std::vector<std::byte>;
using Date = std::chrono::year_month_day;
using Time = std::chrono::microseconds;  ///< since midnight
using Timestamp = std::chrono::local_time<std::chrono::microseconds>;
using Instant = std::chrono::sys_time<std::chrono::microseconds>;

/// An exact decimal number of any length, such as "19.90".
struct Decimal {
    std::string digits = "0";
};

// Arithmetic is exact, except for a non-terminating quotient. The operators throw `BadItem`, as expressions
// do.
Decimal operator+(const Decimal& left, const Decimal& right);
Decimal operator-(const Decimal& left, const Decimal& right);
Decimal operator*(const Decimal& left, const Decimal& right);
Decimal operator/(const Decimal& left, const Decimal& right);
bool operator==(const Decimal& left, const Decimal& right);
std::weak_ordering operator<=>(const Decimal& left, const Decimal& right);
/// Rounds `number` to `places` decimal places. Ties round away from zero.
Decimal round(const Decimal& number, std::int8_t places);

/// A value that borrows its characters, as `std::string_view` does.
class ValueView {
public:
    ValueView() = default;

    /// Constructs a boolean, an integer, a date (days since 1970) or a time (microseconds).
    ValueView(Kind kind, std::int64_t number) : kind_(kind), number_(number) {}
    /// Constructs a decimal, text or bytes. `rounded` flags a decimal that derives from a non-terminating
    /// quotient.
    ValueView(Kind kind, std::string_view chars, bool rounded = false)
        : kind_(kind),
          rounded_(rounded),
          size_(static_cast<std::uint32_t>(chars.size())),
          chars_(chars.data()) {}
    explicit ValueView(double real) : kind_(Kind::real), real_(real) {}

    static ValueView boolean(bool flag) { return {Kind::boolean, flag ? 1 : 0}; }
    static ValueView integer(std::int64_t number) { return {Kind::integer, number}; }
    static ValueView text(std::string_view chars) { return {Kind::text, chars}; }

    Kind kind() const { return kind_; }
    bool is_null() const { return kind_ == Kind::null; }
    bool has_chars() const { return kind_ == Kind::decimal || kind_ == Kind::text || kind_ == Kind::bytes; }
    bool rounded() const { return rounded_; }

    std::int64_t number() const { return number_; }
    double real() const { return real_; }
    std::string_view chars() const { return {chars_, size_}; }

private:
    Kind kind_ = Kind::null;
    bool rounded_ = false;
    std::uint32_t size_ = 0;
    union {
        std::int64_t number_ = 0;
        double real_;
        const char* chars_;
    };
};

namespace detail {

/// Maps the C++ type `T` to a value. Each specialization defines `kind`, `view(T)`, and `from(view)` for a
/// view of that kind.
template <class T>
struct Mapping;

template <class T>
concept Mapped = requires { Mapping<T>::kind; };

[[noreturn]] void throw_out_of_range(const std::string& number);

template <>
struct Mapping<bool> {
    static constexpr Kind kind = Kind::boolean;
    static ValueView view(bool flag) { return ValueView::boolean(flag); }
    static bool from(ValueView value) { return value.number() != 0; }
};

template <std::integral T>
struct Mapping<T> {
    static constexpr Kind kind = Kind::integer;
    static ValueView view(T number) { return ValueView::integer(narrow_integer<std::int64_t>(number)); }
    static T from(ValueView value) { return narrow_integer<T>(value.number()); }

    template <class To, class From>
    static To narrow_integer(From number) {
        if (!std::in_range<To>(number)) throw_out_of_range(std::to_string(number));
        return static_cast<To>(number);
    }
};

template <>
struct Mapping<double> {
    static constexpr Kind kind = Kind::real;
    static ValueView view(double real) { return ValueView(real); }
    static double from(ValueView value) { return value.real(); }
};

template <>
struct Mapping<std::string> {
    static constexpr Kind kind = Kind::text;
    static ValueView view(const std::string& text) { return ValueView::text(text); }
    static std::string from(ValueView value) { return std::string(value.chars()); }
};

template <>
struct Mapping<Decimal> {
    static constexpr Kind kind = Kind::decimal;
    static ValueView view(const Decimal& decimal);
    static Decimal from(ValueView value) { return {std::string(value.chars())}; }
};

template <>
struct Mapping<Bytes> {
    static constexpr Kind kind = Kind::bytes;
    static ValueView view(const Bytes& bytes);
    static Bytes from(ValueView value);
};

template <>
struct Mapping<Date> {
    static constexpr Kind kind = Kind::date;
    static ValueView view(Date date);
    static Date from(ValueView value) { return std::chrono::sys_days(std::chrono::days(value.number())); }
};

template <>
struct Mapping<Time> {
    static constexpr Kind kind = Kind::time;
    static ValueView view(Time time);
    static Time from(ValueView value) { return Time(value.number()); }
};

template <class T>
    requires std::same_as<T, Timestamp> || std::same_as<T, Instant>
struct Mapping<T> {
    static constexpr Kind kind = std::same_as<T, Instant> ? Kind::instant : Kind::timestamp;
    static ValueView view(T point) { return {kind, point.time_since_epoch().count()}; }
    static T from(ValueView value) { return T(std::chrono::microseconds(value.number())); }
};

template <Mapped T>
struct Mapping<std::optional<T>> {
    static constexpr Kind kind = Mapping<T>::kind;
    static ValueView view(const std::optional<T>& optional_value) {
        return optional_value ? Mapping<T>::view(*optional_value) : ValueView();
    }
    static std::optional<T> from(ValueView value) { return Mapping<T>::from(value); }
};

}  // namespace detail

/// A value that owns its characters.
class Value {
public:
    Value() = default;
    Value(ValueView view) : head_(view), chars_(view.has_chars() ? view.chars() : std::string_view()) {}
    Value(std::nullopt_t /*null*/) {}
    Value(std::string_view text) : Value(ValueView::text(text)) {}
    Value(const char* text) : Value(ValueView::text(text)) {}
    template <detail::Mapped T>
    Value(const T& value) : Value(detail::Mapping<T>::view(value)) {}

    Kind kind() const { return head_.kind(); }
    bool is_null() const { return head_.is_null(); }
    /// Returns a view that is valid until this value is modified, moved or destroyed.
    ValueView view() const { return head_.has_chars() ? ValueView(kind(), chars_, head_.rounded()) : head_; }

    /// Converts the value to `T` losslessly, or throws `BadItem`. Only a `std::optional` accepts NULL.
    template <detail::Mapped T>
    T as() const {
        if constexpr (requires(T optional_value) { optional_value.has_value(); }) {
            if (is_null()) return std::nullopt;
        }
        return detail::Mapping<T>::from(convert_to(detail::Mapping<T>::kind).view());
    }

    /// Returns whether both values have the same kind and the same content.
    bool operator==(const Value& other) const;

private:
    Value convert_to(Kind kind) const;

    ValueView head_;
    std::string chars_;
};

/// Formats `value` for display, as in `42`, `2026-01-31` or `NULL`.
std::string to_string(ValueView value);
inline std::string to_string(const Value& value) {
    return to_string(value.view());
}

/// Named values, in column order.
struct Row {
    std::vector<std::pair<std::string, Value>> columns;

    /// Returns the value of the column `name`. Throws `Invalid` if there is no such column.
    const Value& operator[](std::string_view name) const;
};

using Params = std::map<std::string, Value, std::less<>>;

}  // namespace batch
