#include "connectors/files/formats/column_format.h"

#include <fmt/format.h>

#include <array>
#include <ctime>

#include "core/calendar.h"
#include "core/convert.h"
#include "core/text.h"

namespace batch::files {

ColumnFormat::ColumnFormat(const FileColumn& column) : column_(column) {
    if (column.format.empty()) return;
    if (is_temporal(column.type)) {
        pattern_ = to_strptime_format(column.format);
    } else if (is_number(column.type)) {
        parse_separators();
    } else {
        throw Invalid(fmt::format("column {} has a format, so it needs the type of a number or of a date",
                                  quoted(column.name)));
    }
}

void ColumnFormat::parse_separators() {
    constexpr std::string_view digits = "0123456789#";
    Names separators;
    std::string_view remaining = column_.format;
    while (remaining.find_first_not_of(digits) != std::string_view::npos) {
        remaining.remove_prefix(remaining.find_first_not_of(digits));
        separators.emplace_back(remaining.substr(0, remaining.find_first_of(digits)));
        remaining.remove_prefix(separators.back().size());
    }
    const bool has_two_separators = !separators.empty() && separators.front() != separators.back();
    const bool grouped_only = !has_two_separators && remaining.size() == 3;
    if (separators.empty() || remaining.empty() || (grouped_only && column_.type != Kind::integer) ||
        digits.find(column_.format.front()) == std::string_view::npos) {
        throw Invalid(fmt::format(
            "column {} needs an example for its format, such as \"1,234.56\", \"1.234,56\" or \"1234,56\"",
            quoted(column_.name)));
    }
    if (has_two_separators || grouped_only) group_separator_ = separators.front();
    if (!grouped_only) decimal_separator_ = separators.back();
}

ValueView ColumnFormat::read_number(std::string_view text, Arena& arena) const {
    const std::size_t point =
        decimal_separator_.empty() ? std::string_view::npos : text.find(decimal_separator_);
    std::string_view integer_part = text.substr(0, point);
    std::string normalized;
    bool is_valid = true;
    for (bool first = true;; first = false) {
        const std::size_t separator_index =
            group_separator_.empty() ? std::string_view::npos : integer_part.find(group_separator_);
        const std::string_view digit_group = integer_part.substr(0, separator_index);
        is_valid =
            is_valid && (first ? digit_group.find('.') == std::string_view::npos
                               : digit_group.size() == 3 &&
                                     digit_group.find_first_not_of("0123456789") == std::string_view::npos);
        normalized += digit_group;
        if (separator_index == std::string_view::npos) break;
        integer_part.remove_prefix(separator_index + group_separator_.size());
    }
    if (point != std::string_view::npos)
        normalized += "." + std::string(text.substr(point + decimal_separator_.size()));
    const auto number = is_valid ? parse_number(normalized, arena) : std::nullopt;
    if (!number)
        throw_conversion_error(ValueView::text(text), column_.name,
                               "a number like " + escape_unprintable(column_.format));
    return *number;
}

ValueView ColumnFormat::read(ValueView value, Arena& arena) const {
    const std::string_view text = value.kind() == Kind::text ? trim(value.chars()) : "";
    if (!text.empty() && !pattern_.empty()) {
        const bool is_time_of_day = column_.type == Kind::time;
        const auto point = is_time_of_day ? parse_temporal("2000 " + std::string(text), "%Y " + pattern_)
                                          : parse_temporal(text, pattern_);
        if (!point) throw_conversion_error(value, column_.name, escape_unprintable(column_.format));
        value = is_time_of_day ? ValueView(Kind::time, point->number() % micros_per_day) : *point;
    } else if (!text.empty() && !column_.format.empty()) {
        value = read_number(text, arena);
    }
    return column_.type == Kind::null ? value : convert_file_value(value, column_.type, arena, column_.name);
}

std::string ColumnFormat::format_number(std::string_view digits) const {
    const std::size_t point = std::min(digits.find('.'), digits.size());
    std::string text;
    for (std::size_t index = 0; index < point; ++index) {
        if (index > 0 && digits[index - 1] != '-' && (point - index) % 3 == 0) text += group_separator_;
        text += digits[index];
    }
    return point < digits.size() ? text + decimal_separator_ + std::string(digits.substr(point + 1)) : text;
}

ValueView ColumnFormat::write(ValueView value, Arena& arena) const {
    if (column_.type != Kind::null) value = convert_file_value(value, column_.type, arena, column_.name);
    if (value.is_null() || column_.format.empty()) return value;
    if (pattern_.empty())
        return ValueView::text(
            arena.copy(format_number(convert(value, Kind::decimal, arena, column_.name).chars())));
    const std::int64_t micros = value.number() * (value.kind() == Kind::date ? micros_per_day : 1);
    const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(Duration(micros)).count();
    std::tm calendar_time{};
    gmtime_r(&seconds, &calendar_time);
    std::array<char, 256> text{};
    return ValueView::text(
        arena.copy({text.data(), std::strftime(text.data(), text.size(), pattern_.c_str(), &calendar_time)}));
}

}  // namespace batch::files
