#include "sql/statement.h"

namespace batch::sql {
namespace {

template <class Callback>
class CallbackSink final : public RowSink {
public:
    CallbackSink(Arena& arena, Callback callback) : arena_(arena), callback_(std::move(callback)) {}

    Arena& get_arena() override { return arena_; }
    bool accept_row(const ValueView* row) override { return callback_(row); }

private:
    Arena& arena_;
    Callback callback_;
};

}  // namespace

void Statement::execute_each(Arguments arguments, std::span<std::int64_t> row_counts) {
    const std::size_t width = get_parameters().size();
    for (std::size_t index = 0; index < row_counts.size(); ++index)
        row_counts[index] = execute(arguments.subspan(index * width, width));
}

void Statement::read_each(Arguments arguments, std::span<RowSink* const> sinks) {
    const std::size_t width = get_parameters().size();
    for (std::size_t index = 0; index < sinks.size(); ++index)
        read(arguments.subspan(index * width, width), *sinks[index]);
}

void Statement::fetch(Arguments arguments, Arena& arena, Rows& rows, std::size_t max_rows,
                      std::size_t max_bytes) {
    std::size_t count = 0;
    CallbackSink sink(arena, [&](const ValueView* row) {
        rows.push_back(row);
        return ++count < max_rows && arena.get_byte_count() <= max_bytes;
    });
    read(arguments, sink);
}

void Statement::scan(Arguments arguments, const std::function<void(const ValueView*)>& visit) {
    Arena arena;
    CallbackSink sink(arena, [&](const ValueView* row) {
        visit(row);
        arena.clear();
        return true;
    });
    read(arguments, sink);
}

}  // namespace batch::sql
