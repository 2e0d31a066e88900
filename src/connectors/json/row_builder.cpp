#include "connectors/json/row_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"

namespace batch::connectors {

RowBuilder::RowBuilder(sql::Columns columns, bool infers_columns, std::string hint)
    : columns_(std::move(columns)), infers_columns_(infers_columns), hint_(std::move(hint)) {
    for (std::size_t index = 0; index < columns_.size(); ++index)
        by_lowered_name_.emplace(to_lower_ascii(columns_[index].name), index);
}

void RowBuilder::begin_row() {
    values_.assign(columns_.size(), {});
    is_set_.assign(columns_.size(), 0);
    next_column_ = 0;
}

std::size_t RowBuilder::resolve_column(std::string_view name) {
    if (next_column_ < columns_.size() && columns_[next_column_].name == name) return next_column_++;
    const std::string lowered = to_lower_ascii(name);
    if (!by_lowered_name_.contains(lowered)) {
        if (!infers_columns_)
            throw BadItem(fmt::format("it has {}, which the first records do not; {}",
                                      quoted(truncate_text(name, 80)), hint_));
        if (columns_.size() == max_columns)
            throw BadItem(fmt::format("it has more than the limit of {} columns", max_columns));
        by_lowered_name_.emplace(lowered, columns_.size());
        columns_.push_back({.name = std::string(name)});
        values_.emplace_back();
        is_set_.push_back(0);
    }
    next_column_ = by_lowered_name_.find(lowered)->second;
    return next_column_++;
}

void RowBuilder::set_value(std::size_t column, ValueView value) {
    if (std::exchange(is_set_[column], 1) != 0)
        throw BadItem(
            fmt::format("it has {} twice, and a column holds one value", quoted(columns_[column].name)));
    values_[column] = value;
    Kind& kind = columns_[column].kind;
    if (!infers_columns_ || value.is_null() || kind == value.kind()) return;
    kind = kind == Kind::null ? value.kind()
                              : (is_number(kind) && is_number(value.kind()) ? Kind::decimal : Kind::text);
}

void RowBuilder::set_json_type(std::size_t column) {
    if (infers_columns_) columns_[column].declared_type = "json";
}

const ValueView* RowBuilder::finish_row(Arena& arena) const {
    ValueView* row = arena.allocate_values(std::max<std::size_t>(values_.size(), 1));
    std::copy(values_.begin(), values_.end(), row);
    return row;
}

}  // namespace batch::connectors
