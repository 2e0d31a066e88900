#include "batch/value.h"

#include <fmt/format.h>

#include <bit>

#include "batch/error.h"
#include "batch/fields.h"
#include "core/calendar.h"
#include "core/convert.h"
#include "core/text.h"

namespace batch {

Value Value::convert_to(Kind kind) const {
    if (is_null()) throw_conversion_error(view(), {}, describe(kind));
    Arena arena;
    return convert(view(), kind, arena);
}

bool Value::operator==(const Value& other) const {
    if (kind() != other.kind()) return false;
    if (head_.has_chars()) return chars_ == other.chars_;
    return kind() == Kind::real ? head_.real() == other.head_.real() : head_.number() == other.head_.number();
}

std::string to_string(ValueView value) {
    switch (value.kind()) {
        case Kind::null: return "NULL";
        case Kind::boolean: return value.number() != 0 ? "true" : "false";
        case Kind::integer: return std::to_string(value.number());
        case Kind::real: return fmt::format("{}", value.real());
        case Kind::decimal:
        case Kind::text: return std::string(value.chars());
        case Kind::bytes: return "x'" + encode_hex(value.chars()) + "'";
        default: return format_temporal(value);
    }
}

const Value& Row::operator[](std::string_view name) const {
    Names names;
    for (const auto& column : columns) names.push_back(column.first);
    return columns[get_name_index("column", name, names)].second;
}

namespace detail {

void throw_out_of_range(const std::string& number) {
    throw BadItem(number + " is out of range for its integer type");
}

void throw_in_column(const BadItem& error, const char* column) {
    throw BadItem(fmt::format("column {}: {}", quoted(column), error.what()));
}

ValueView Mapping<Decimal>::view(const Decimal& decimal) {
    Arena arena;
    const ValueView text = ValueView::text(decimal.digits);
    if (convert(text, Kind::decimal, arena).chars() != decimal.digits) {
        throw_conversion_error(text, {}, "a decimal number in its plain form, such as -0.50");
    }
    return {Kind::decimal, decimal.digits};
}

ValueView Mapping<Bytes>::view(const Bytes& bytes) {
    return {Kind::bytes, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())};
}

Bytes Mapping<Bytes>::from(ValueView value) {
    const auto bytes = std::as_bytes(std::span(value.chars().data(), value.chars().size()));
    return {bytes.begin(), bytes.end()};
}

ValueView Mapping<Date>::view(Date date) {
    if (!date.ok()) throw BadItem("the date is not in the calendar");
    return {Kind::date, std::chrono::sys_days(date).time_since_epoch().count()};
}

ValueView Mapping<Time>::view(Time time) {
    if (time.count() < 0 || time.count() >= micros_per_day) throw BadItem("the time is not within a day");
    return {Kind::time, time.count()};
}

}  // namespace detail
}  // namespace batch
