#include <fmt/format.h>

#include "connectors/files/formats/parser.h"
#include "core/text.h"

namespace batch::files {
namespace {

class FixedWidthParser final : public Parser {
public:
    explicit FixedWidthParser(const ParserInput& parser_input)
        : text_(parser_input.text),
          options_(parser_input.options),
          columns_(get_declared_columns(options_)) {}

    const sql::Columns& get_columns() const override { return columns_; }
    bool resume(std::uint64_t offset) override { return resume_at_line_end(text_, offset); }

    bool read_record(Arena& arena, ParsedRecord& record) override {
        while (text_.skip_characters("\r\n")) {
            const std::string_view record_text = consume_record(text_, text_.peek_line().size(), record);
            if (trim(record_text).empty()) continue;
            if (is_utf8(record_text)) {
                split_fields(arena.copy(record_text), arena.allocate_values(columns_.size()), record);
            } else {
                record.error = not_utf8_message;
            }
            return true;
        }
        return false;
    }

private:
    /// Splits `line` into `row`. An editor may trim trailing padding, so `line` only has to reach the start
    /// of the last column.
    void split_fields(std::string_view line, ValueView* row, ParsedRecord& record) const {
        for (std::size_t index = 0; index < columns_.size(); ++index) {
            const FileColumn& column = options_.columns[index];
            if (line.empty() && index + 1 < columns_.size()) {
                record.error = fmt::format("the line ends before column {}", quoted(column.name));
                return;
            }
            const std::string_view field = get_utf8_prefix(line, column.width);
            line.remove_prefix(field.size());
            row[index] = trim(field).empty() ? ValueView() : ValueView::text(trim(field));
        }
        if (trim(line).empty()) {
            record.row = row;
        } else {
            record.error = fmt::format("the line continues past its last column, with {}",
                                       quoted(truncate_text(line, 20)));
        }
    }

    TextBuffer& text_;
    const FileOptions& options_;
    const sql::Columns columns_;
};

}  // namespace

std::unique_ptr<Parser> make_fixed_parser(const ParserInput& parser_input) {
    return std::make_unique<FixedWidthParser>(parser_input);
}

}  // namespace batch::files
