#pragma once

#include <map>

#include "core/number.h"
#include "sql/schema.h"

namespace batch::connectors {

/// A RowBuilder builds rows from records whose values are named and arrive in any order.
class RowBuilder {
public:
    static constexpr std::size_t max_columns = 4096;

    /// If `infers_columns` is true, an unknown name adds a column, and column kinds are inferred from the
    /// values. Otherwise an unknown name throws `BadItem`, whose message ends with `hint`.
    RowBuilder(sql::Columns columns, bool infers_columns, std::string hint);

    const sql::Columns& get_columns() const { return columns_; }

    void begin_row();
    /// Returns the index of column `name`. This function and `set_value` throw `BadItem`.
    std::size_t resolve_column(std::string_view name);
    void set_value(std::size_t column, ValueView value);
    /// Records that `column` contains a JSON object or array.
    void set_json_type(std::size_t column);
    /// Returns the row, allocated in `arena`. Columns that the record did not set are NULL.
    const ValueView* finish_row(Arena& arena) const;

private:
    sql::Columns columns_;
    const bool infers_columns_;
    const std::string hint_;
    std::map<std::string, std::size_t, std::less<>> by_lowered_name_;
    std::vector<ValueView> values_;
    std::vector<char> is_set_;
    std::size_t next_column_ = 0;
};

/// Returns whether the text values of `column` are guaranteed to be JSON.
inline bool is_json_column(const sql::Column& column) {
    return column.family != sql::DatabaseFamily::sqlite &&
           (column.declared_type == "json" || column.declared_type == "jsonb");
}

}  // namespace batch::connectors
