#pragma once

#include <functional>
#include <limits>
#include <span>

#include "core/number.h"
#include "sql/schema.h"

namespace batch::sql {

using Arguments = std::span<const ValueView>;
using Rows = std::vector<const ValueView*>;

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// Receives a result row by row, so that the full result is never buffered. It must not use the connection.
class RowSink {
public:
    virtual ~RowSink() = default;

    /// Returns the arena in which to allocate the next row.
    virtual Arena& get_arena() = 0;
    /// Receives `row`. Returns false to stop reading.
    virtual bool accept_row(const ValueView* row) = 0;
};

/// A prepared statement. It holds no lock between calls, and must not outlive its connection. A server may
/// not parse it until it is described or executed, so any call except `get_parameters` and `get_text` can
/// throw `Invalid`.
class Statement {
public:
    virtual ~Statement() = default;

    /// Returns the name of each parameter without its colon, or an empty string for a `?`.
    virtual const Names& get_parameters() const = 0;
    /// Returns the SQL text without a trailing semicolon. It may end in a line comment.
    virtual std::string get_text() const = 0;
    /// Returns the result columns. They include types and origins if this is called before the first
    /// execution.
    virtual const Columns& get_columns() = 0;
    virtual bool is_read_only() = 0;
    /// Decodes result values with the types of `columns`, for a subquery that loses type information.
    virtual void set_result_types(const Columns& /*columns*/) {}
    /// Makes the planner satisfy ORDER BY from an index instead of sorting, regardless of statistics.
    virtual void force_index_order() {}
    /// Makes reads throw `BadItem` if the database would implicitly cast text to compare it with a number.
    virtual void reject_implicit_casts() {}

    /// Executes the statement, and returns the number of matched rows.
    virtual std::int64_t execute(Arguments arguments) = 0;
    /// Executes the statement once for each set of `arguments`, and stores each matched row count in
    /// `row_counts`.
    virtual void execute_each(Arguments arguments, std::span<std::int64_t> row_counts);
    virtual void read(Arguments arguments, RowSink& sink) = 0;
    /// Executes the statement once for each set of `arguments`, and sends each result to its entry in
    /// `sinks`.
    virtual void read_each(Arguments arguments, std::span<RowSink* const> sinks);

    /// Appends the result to `rows`, allocated in `arena`. Stops at `max_rows`, or once `arena` exceeds
    /// `max_bytes`.
    void fetch(Arguments arguments, Arena& arena, Rows& rows, std::size_t max_rows, std::size_t max_bytes);
    /// Calls `visit` with each row. The row is valid only during the call.
    void scan(Arguments arguments, const std::function<void(const ValueView*)>& visit);
};

}  // namespace batch::sql
