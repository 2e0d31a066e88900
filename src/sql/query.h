#pragma once

#include "sql/connection.h"

namespace batch::sql {

/// Returns the placeholder for argument `number` of a `Query`. A statement may use it more than once.
std::string format_argument(std::size_t number);

/// A statement whose `:name` parameters are bound to job parameters. Each call provides the remaining values:
/// the `?` parameters in order, or the numbered arguments.
class Query {
public:
    /// Prepares `sql`. `params` must outlive the Query. Throws `Invalid` for a name that is not in `params`.
    Query(Connection& connection, std::string_view sql, const Params& params = get_empty_params());

    Statement& get_statement() { return *statement_; }

    std::int64_t execute(Arguments arguments = {}) { return statement_->execute(bind(arguments)); }
    void fetch(Arguments arguments, Arena& arena, Rows& rows, std::size_t max_bytes = unlimited) {
        statement_->fetch(bind(arguments), arena, rows, unlimited, max_bytes);
    }
    void read(Arguments arguments, RowSink& sink) { statement_->read(bind(arguments), sink); }
    void scan(Arguments arguments, const std::function<void(const ValueView*)>& visit) {
        statement_->scan(bind(arguments), visit);
    }
    std::vector<Row> fetch_rows(Arguments arguments = {});

private:
    Arguments bind(Arguments arguments);

    std::unique_ptr<Statement> statement_;
    std::vector<ValueView> values_;
    /// Each pair is a parameter slot and the index of the argument that is bound to it.
    std::vector<std::pair<std::size_t, std::size_t>> argument_slots_;
    std::size_t argument_count_ = 0;
};

/// Returns the value of the parameter `name`. Throws `Invalid` if `params` does not contain it.
const Value& get_parameter(const Params& params, std::string_view name);

/// Binds each `:name` parameter of a statement to an item column or to a job parameter.
class ItemBinding {
public:
    /// Throws `Invalid` for a name that is in neither or both of `columns` and `params`.
    ItemBinding(const Statement& statement, const Names& columns, const Params& params);

    /// Returns the arguments for one item. `column(i)` must return the item's value for `columns[i]`.
    template <class ColumnValue>
    Arguments bind(const ColumnValue& column) {
        for (const auto& [slot, index] : item_slots_) values_[slot] = column(index);
        return values_;
    }

    /// Returns pairs of a parameter slot and the index of the column that is bound to it.
    const std::vector<std::pair<std::size_t, std::size_t>>& get_item_slots() const { return item_slots_; }

private:
    std::vector<ValueView> values_;
    std::vector<std::pair<std::size_t, std::size_t>> item_slots_;
};

std::vector<ValueView> make_views(const std::vector<Value>& values);
Row make_row(const Columns& columns, const ValueView* values);

// These functions prepare `sql` on every call, so they suit infrequent statements.
std::int64_t execute(Connection& connection, std::string_view sql, const std::vector<Value>& arguments = {});
std::vector<Row> select(Connection& connection, std::string_view sql,
                        const std::vector<Value>& arguments = {});

inline ValueView make_blob(std::string_view bytes) {
    return {Kind::bytes, bytes};
}

/// Returns the content of a text or bytes value, or an empty string for NULL.
std::string get_chars(const Value& value);

/// Returns `count` comma-separated placeholders, such as "?, ?, ?".
std::string format_placeholders(std::size_t count);

/// Implements `Catalog::replace_rows` for a connection on which foreign keys are disabled.
void delete_and_insert(Connection& connection, const Table& table, const std::string& staging_table,
                       const Names& columns);

/// Returns the table `name`. Throws `Invalid`, suggesting the closest name, if it does not exist.
Table require_table(Connection& connection, std::string_view name);
Invalid make_unknown_table_error(Connection& connection, std::string_view name);

}  // namespace batch::sql
