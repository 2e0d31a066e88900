#include "sql/read/spill_buffer.h"

#include "core/binary_encoding.h"

namespace batch::sql {
namespace {

/// Opens a scratch database and runs `definitions`. It stays in one transaction, because it needs no
/// durability.
std::unique_ptr<Connection> open_scratch_database(const OpenScratch& open, const Names& definitions) {
    std::unique_ptr<Connection> scratch = open();
    scratch->begin();
    for (const std::string& definition : definitions) execute(*scratch, definition);
    return scratch;
}

std::optional<std::string> fetch_content(Query& query, std::string_view name) {
    const std::vector<Row> rows = query.fetch_rows(std::array{make_blob(name)});
    return rows.empty() ? std::nullopt : std::optional(get_chars(rows.front()["content"]));
}

}  // namespace

void SpillBuffer::add(Arguments row) {
    if (static_cast<std::size_t>(row_count_ - last_block_.first) == block_rows_ ||
        last_block_.content.size() > block_bytes) {
        if (!scratch_) {
            scratch_ = open_scratch_database(
                open_, {"CREATE TABLE blocks (number INTEGER PRIMARY KEY, first, content)"});
            write_.emplace(*scratch_, "INSERT INTO blocks VALUES (?, ?, ?)");
            read_.emplace(*scratch_, "SELECT first, content FROM blocks WHERE number = ?");
        }
        write_->execute(std::array{ValueView::integer(written_block_count_++),
                                   ValueView::integer(last_block_.first), make_blob(last_block_.content)});
        last_block_.first = row_count_;
        last_block_.content.clear();
    }
    for (const ValueView value : row) encode_value(last_block_.content, value);
    ++row_count_;
}

std::optional<SpillBuffer::Block> SpillBuffer::read_block(std::int64_t number) {
    if (number > written_block_count_ || row_count_ == 0) return std::nullopt;
    if (number == written_block_count_) return last_block_;
    Block found;
    read_->scan(std::array{ValueView::integer(number)},
                [&](const ValueView* row) { found = {row[0].number(), std::string(row[1].chars())}; });
    return found;
}

SpillIndex::SpillIndex(const OpenScratch& open)
    : scratch_(open_scratch_database(
          open, {"CREATE TABLE entries (name, content)", "CREATE INDEX names ON entries (name)"})),
      add_(*scratch_, "INSERT INTO entries VALUES (?, ?)"),
      find_(*scratch_, "SELECT content FROM entries WHERE name = ? LIMIT 1"),
      extract_(
          *scratch_,
          "DELETE FROM entries WHERE rowid = (SELECT rowid FROM entries WHERE name = ?) RETURNING content") {}

void SpillIndex::add(std::string_view name, std::string_view content) {
    add_.execute(std::array{make_blob(name), make_blob(content)});
}

std::optional<std::string> SpillIndex::extract(std::string_view name) {
    return fetch_content(extract_, name);
}

std::optional<std::string> SpillIndex::find(std::string_view name) {
    return fetch_content(find_, name);
}

}  // namespace batch::sql
