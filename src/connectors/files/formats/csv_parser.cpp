#include <fmt/format.h>

#include <algorithm>

#include "connectors/files/formats/csv_syntax.h"
#include "connectors/files/formats/parser.h"
#include "core/text.h"

namespace batch::files {
namespace {

using State = CsvRecord::State;

class CsvParser final : public Parser {
public:
    explicit CsvParser(const ParserInput& parser_input)
        : text_(parser_input.text), options_(parser_input.options) {
        try {
            const CsvLayout layout =
                detect_csv_layout(text_.get_unconsumed_text(), text_.is_at_eof(),
                                  options_.delimiter.empty() ? common_delimiters : options_.delimiter,
                                  options_.header && !options_.skip_lines);
            delimiter_ = layout.delimiter;
            text_.consume(layout.title_bytes);
        } catch (const Fatal& error) {
            fail(error.what());
        }
        if (options_.header && split_next_record()) {
            read_header();
        } else if (options_.header && parser_input.columns == nullptr) {
            fail("the file is empty, and has no header");
        }
        if (!options_.header) columns_ = get_declared_columns(options_);
        if (parser_input.columns != nullptr) map_columns(*parser_input.columns);
    }

    const sql::Columns& get_columns() const override { return columns_; }
    bool resume(std::uint64_t offset) override { return resume_at_line_end(text_, offset); }

    bool read_record(Arena& arena, ParsedRecord& record) override {
        if (!split_next_record()) return false;
        const std::string_view record_text = consume_record(text_, record_.size, record);
        if (record_.state == State::unterminated_quote) {
            record.error = "unterminated quoted field on this line";
        } else if (record_.state == State::malformed) {
            record.error =
                "a quote opens on this line, and text follows the one that closes it; inside quotes, a quote "
                "is written twice";
        } else if (!is_utf8(record_text)) {
            record.error = not_utf8_message;
        } else if (!has_expected_field_count()) {
            record.error =
                fmt::format("it has {}, and {} {}{}", format_count(std::ssize(record_.fields), "field"),
                            options_.header ? "the header has" : "\"columns\" has", column_indexes_.size(),
                            options_.header ? header_hint_ : "");
        } else {
            char* copy = const_cast<char*>(arena.copy(record_text).data());
            ValueView* row = arena.allocate_values(column_indexes_.size());
            for (std::size_t index = 0; index < column_indexes_.size(); ++index)
                row[column_indexes_[index]] = decode_field(record_.fields[index], copy);
            record.row = row;
        }
        return true;
    }

private:
    [[noreturn]] void fail(std::string_view reason) const {
        throw Fatal(fmt::format("{}: {}", text_.get_source_location(), reason));
    }

    /// Splits the next non-empty record into `record_` without consuming it. Returns false at end of file.
    bool split_next_record() {
        while (text_.skip_characters("\r\n")) {
            record_.split(text_.get_unconsumed_text(), delimiter_);
            const bool may_continue = record_.state == State::incomplete ||
                                      (record_.state == State::unterminated_quote && !text_.is_full()) ||
                                      record_.size == text_.get_unconsumed_text().size();
            if (may_continue && !text_.is_at_eof()) {
                text_.fill_buffer();
                continue;
            }
            const std::string_view record_text = text_.get_unconsumed_text().substr(0, record_.size);
            if (std::any_of(record_text.begin(), record_text.end(), [&](char character) {
                    return character != delimiter_ && character != ' ' && character != '\t';
                }))
                return true;
            text_.consume(record_.size);
        }
        return false;
    }

    /// Allows extra fields if they are empty, because spreadsheets may append them.
    bool has_expected_field_count() const {
        const auto& fields = record_.fields;
        return fields.size() >= column_indexes_.size() &&
               std::all_of(fields.begin() + std::ssize(column_indexes_), fields.end(),
                           [](const CsvRecord::Field& field) { return field.size == 0; });
    }

    /// Returns the value of `field`. Unescapes doubled quotes in place in `record`.
    ValueView decode_field(const CsvRecord::Field& field, char* record) const {
        std::string_view text(record + field.start, field.size);
        if (!field.quoted && (text.empty() || text == options_.null)) return {};
        if (field.has_escaped_quote) {
            char* out = record + field.start;
            for (std::size_t index = 0; index < text.size(); index += out[-1] == '"' ? 2 : 1)
                *out++ = text[index];
            text = {record + field.start, out};
        }
        if (text.starts_with('\'') && options_.escape_formulas && is_formula(text)) text.remove_prefix(1);
        return ValueView::text(text);
    }

    bool has_spaces_after_delimiters() const {
        const auto& fields = record_.fields;
        return fields.size() > 1 &&
               std::all_of(fields.begin() + 1, fields.end(), [&](const CsvRecord::Field& field) {
                   return !field.quoted && field.size > 0 && text_.get_unconsumed_text()[field.start] == ' ';
               });
    }

    void read_header() {
        constexpr std::size_t max_columns = 4096;
        if (has_spaces_after_delimiters()) {
            record_.skips_initial_space = true;
            split_next_record();
        }
        std::string record_text(text_.get_unconsumed_text().substr(0, record_.size));
        if (!is_utf8(record_text) || record_text.find('\0') != std::string::npos) fail(not_utf8_message);
        if (record_.state == State::unterminated_quote || record_.state == State::malformed)
            fail("a quote in the header does not close at the end of its field");
        if (record_.fields.size() > max_columns)
            fail(fmt::format("the header has more than the limit of {} columns", max_columns));
        Names names;
        for (CsvRecord::Field field : record_.fields) {
            field.quoted = true;
            names.emplace_back(trim(decode_field(field, record_text.data()).chars()));
        }
        while (!names.empty() && names.back().empty()) names.pop_back();
        Names seen;
        for (std::string& name : names) {
            if (name.empty()) name = fmt::format("column{}", seen.size() + 1);
            if (find_name(name, seen))
                fail(fmt::format("the header has {} twice; set \"skip_lines\" if it is not the header",
                                 quoted(name)));
            seen.push_back(name);
            columns_.push_back({.name = name});
        }
        header_hint_ = fmt::format(
            " (taken from line {}, with {} between fields; \"skip_lines\" and \"delimiter\" say otherwise)",
            text_.get_line_number(), quoted({&delimiter_, 1}));
        text_.consume(record_.size);
    }

    /// Maps each field to its index in `expected`, because the files of one glob may order their columns
    /// differently.
    void map_columns(const sql::Columns& expected) {
        if (columns_.empty()) return;
        const Names names = sql::get_names(expected);
        for (const sql::Column& column : columns_) {
            if (const auto column_index = find_name(column.name, names))
                column_indexes_.push_back(*column_index);
        }
        if (column_indexes_.size() != columns_.size() || column_indexes_.size() != expected.size()) {
            fail(fmt::format("its columns are {}, and the step's are {}",
                             escape_unprintable(join(sql::get_names(columns_))),
                             escape_unprintable(join(names))));
        }
    }

    TextBuffer& text_;
    const FileOptions& options_;
    char delimiter_ = ',';
    CsvRecord record_;
    sql::Columns columns_;
    /// This holds the row index of each field.
    std::vector<std::size_t> column_indexes_;
    std::string header_hint_;
};

}  // namespace

std::unique_ptr<Parser> make_csv_parser(const ParserInput& parser_input) {
    return std::make_unique<CsvParser>(parser_input);
}

}  // namespace batch::files
