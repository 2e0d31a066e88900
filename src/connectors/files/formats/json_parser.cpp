#include <fmt/format.h>

#include "connectors/files/formats/parser.h"
#include "connectors/json/json_rows.h"
#include "core/text.h"

namespace batch::files {
namespace {

constexpr std::string_view whitespace = " \t\r\n";

class JsonParser : public Parser {
public:
    explicit JsonParser(const ParserInput& parser_input)
        : text_(parser_input.text),
          row_builder_(parser_input.columns != nullptr ? *parser_input.columns
                                                       : get_declared_columns(parser_input.options),
                       parser_input.columns == nullptr, "list it under \"columns\"") {}

    const sql::Columns& get_columns() const final { return row_builder_.get_columns(); }

protected:
    void parse(std::size_t size, Arena& arena, ParsedRecord& record) {
        const std::string_view record_text = consume_record(text_, size, record);
        try {
            record.row = reader_.read(record_text, row_builder_, arena);
        } catch (const BadItem& error) {
            record.error = is_utf8(record_text) ? error.what() : not_utf8_message;
        }
    }

    TextBuffer& text_;

private:
    connectors::RowBuilder row_builder_;
    connectors::JsonReader reader_;
};

class LinesParser final : public JsonParser {
public:
    using JsonParser::JsonParser;

    bool resume(std::uint64_t offset) override { return resume_at_line_end(text_, offset); }

    bool read_record(Arena& arena, ParsedRecord& record) override {
        if (!text_.skip_characters(whitespace)) return false;
        parse(text_.peek_line().size(), arena, record);
        return true;
    }
};

/// An ArrayParser reads one JSON array. It finds the end of each element by scanning only strings and
/// brackets.
class ArrayParser final : public JsonParser {
public:
    explicit ArrayParser(const ParserInput& parser_input) : JsonParser(parser_input) {
        if (peek() != '[') fail("the file must be one array; for an object on each line, use \"jsonl\"");
        text_.consume(1);
    }

    bool resume(std::uint64_t offset) override {
        text_.skip_to(offset);
        first_ = false;
        return true;
    }

    bool read_record(Arena& arena, ParsedRecord& record) override {
        if (closed_) return false;
        if (peek() == ']') {
            text_.consume(1);
            closed_ = true;
            if (text_.skip_characters(whitespace)) fail("text follows the end of the array");
            return false;
        }
        if (!std::exchange(first_, false)) {
            if (peek() != ',') fail("a comma or the end of the array must follow each element");
            text_.consume(1);
            peek();
        }
        parse(scan_element_size(), arena, record);
        return true;
    }

private:
    [[noreturn]] void fail(std::string_view reason) const {
        throw Fatal(fmt::format("{}: {}", text_.get_source_location(), reason));
    }

    char peek() {
        if (!text_.skip_characters(whitespace)) fail("unexpected end of file before the end of the array");
        return text_.get_unconsumed_text().front();
    }

    std::size_t scan_element_size() {
        std::size_t depth = 0;
        bool in_string = false;
        for (std::size_t offset = 0;; text_.fill_buffer()) {
            for (const std::string_view text = text_.get_unconsumed_text(); offset < text.size(); ++offset) {
                const char character = text[offset];
                if (in_string) {
                    offset += character == '\\' ? 1 : 0;
                    in_string = character != '"';
                } else if (character == '"') {
                    in_string = true;
                } else if (character == '{' || character == '[') {
                    ++depth;
                } else if (depth == 0 && (character == ',' || character == ']' || character == '}')) {
                    if (offset == 0) fail("an element of the array is missing");
                    return offset;
                } else if ((character == '}' || character == ']') && --depth == 0) {
                    return offset + 1;
                }
            }
            if (text_.is_at_eof()) fail("unexpected end of file in the element that begins here");
        }
    }

    bool first_ = true;
    bool closed_ = false;
};

}  // namespace

std::unique_ptr<Parser> make_jsonl_parser(const ParserInput& parser_input) {
    return std::make_unique<LinesParser>(parser_input);
}

std::unique_ptr<Parser> make_json_parser(const ParserInput& parser_input) {
    return std::make_unique<ArrayParser>(parser_input);
}

}  // namespace batch::files
