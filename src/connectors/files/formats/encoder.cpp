#include "connectors/files/formats/encoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "connectors/files/formats/csv_syntax.h"
#include "connectors/json/json_rows.h"
#include "core/convert.h"
#include "core/text.h"

namespace batch::files {
namespace {

[[noreturn]] void reject_value(const sql::Column& column, ValueView value, std::string_view reason) {
    throw BadItem(
        fmt::format("column {} cannot hold {}, since {}", quoted(column.name), describe(value), reason));
}

void check_utf8(const sql::Column& column, ValueView text) {
    if (!is_utf8(text.chars())) reject_value(column, text, "that is not UTF-8");
}

class CsvEncoder final : public Encoder {
public:
    CsvEncoder(const FileOptions& options, sql::Columns columns)
        : options_(options), columns_(std::move(columns)), delimiter_(options.delimiter.front()) {
        // Quote every common delimiter, so that a reader that detects the wrong one cannot split a field.
        for (const char character : std::string(common_delimiters) + "\"\r\n" + delimiter_)
            character_flags_.at(static_cast<unsigned char>(character)) = needs_quotes;
        std::fill(character_flags_.begin() + 0x80, character_flags_.end(), not_ascii);
    }

    std::string get_header() const override {
        if (!options_.header) return {};
        std::vector<ValueView> names;
        for (const sql::Column& column : columns_) names.push_back(ValueView::text(column.name));
        std::string line;
        append_row(names.data(), true, line);
        return line;
    }

    void append_row(const ValueView* row, bool /*first*/, std::string& out) const override {
        const std::size_t start = out.size();
        for (std::size_t index = 0; index < columns_.size(); ++index) {
            if (row[index].kind() == Kind::text) {
                append_escaped_text(columns_[index], row[index], out);
            } else if (row[index].is_null()) {
                out += options_.null;
            } else {
                append_non_text(row[index], out);
            }
            out += delimiter_;
        }
        if (out.size() - start == columns_.size())
            throw BadItem(
                "a row of only NULLs would be an empty row, which readers skip; set the writer's "
                "\"null_text\"");
        out.back() = '\n';
    }

private:
    static constexpr unsigned char needs_quotes = 1;
    static constexpr unsigned char not_ascii = 2;

    void append_non_text(ValueView value, std::string& out) const {
        const std::size_t start = out.size();
        append_text(value, out);
        if (delimiter_ == ',' && options_.null.empty()) return;
        if (out.find(delimiter_, start) != std::string::npos ||
            std::string_view(out).substr(start) == options_.null)
            out.insert(start, 1, '"') += '"';
    }

    /// Returns whether `text` is a signed number with optional separators, which is harmless as a formula.
    static bool is_signed_number(std::string_view text) {
        return text.size() > 1 && (text.front() == '-' || text.front() == '+') && text[1] != '+' &&
               text[1] != '-' && text.find_first_not_of("0123456789.,eE+-") == std::string_view::npos && [&] {
                   std::string digits(text);
                   std::erase_if(digits, [](char character) { return character == ',' || character == '.'; });
                   Arena arena;
                   return parse_number(digits, arena).has_value();
               }();
    }

    void append_escaped_text(const sql::Column& column, ValueView value, std::string& out) const {
        const std::string_view text = value.chars();
        unsigned flags = 0;
        for (const char character : text) flags |= character_flags_[static_cast<unsigned char>(character)];
        if ((flags & not_ascii) != 0) check_utf8(column, value);
        const bool may_need_escaping = text.empty() || text.front() <= '@';
        const bool escapes_formula =
            may_need_escaping && options_.escape_formulas && is_formula(text) && !is_signed_number(text);
        const bool is_quoted = (flags & needs_quotes) != 0 || escapes_formula || text == options_.null ||
                               (may_need_escaping && trim(text).empty()) || text.starts_with("\xef\xbb\xbf");
        if (!is_quoted) {
            out += text;
            return;
        }
        out += escapes_formula ? "\"'" : "\"";
        for (const char character : text) out.append(character == '"' ? 2 : 1, character);
        out += '"';
    }

    const FileOptions& options_;
    const sql::Columns columns_;
    const char delimiter_;
    std::array<unsigned char, 256> character_flags_{};
};

class JsonEncoder final : public Encoder {
public:
    JsonEncoder(const sql::Columns& columns, bool array) : writer_(columns), array_(array) {}

    std::string get_header() const override { return array_ ? "[" : ""; }
    void append_row(const ValueView* row, bool first, std::string& out) const override {
        if (array_) out += first ? "\n" : ",\n";
        writer_.write(row, out);
        if (!array_) out += '\n';
    }
    std::string get_footer() const override { return array_ ? "\n]\n" : ""; }

private:
    const connectors::JsonWriter writer_;
    const bool array_;
};

class FixedWidthEncoder final : public Encoder {
public:
    FixedWidthEncoder(const FileOptions& options, sql::Columns columns)
        : options_(options), columns_(std::move(columns)) {}

    void append_row(const ValueView* row, bool /*first*/, std::string& out) const override {
        const std::size_t start = out.size();
        std::string text;
        for (std::size_t index = 0; index < columns_.size(); ++index) {
            const FileColumn& layout = options_.columns[index];
            text.clear();
            if (!row[index].is_null()) append_text(row[index], text);
            check_utf8(columns_[index], ValueView::text(text));
            if (text.find_first_of("\r\n") != std::string::npos)
                reject_value(columns_[index], row[index], "a record is one line");
            const std::size_t length = count_characters(text);
            if (length > layout.width)
                reject_value(columns_[index], row[index], fmt::format("its width is {}", layout.width));
            const bool is_right_aligned = is_number(row[index].kind()) || is_number(layout.type);
            out.append(is_right_aligned ? layout.width - length : 0, ' ')
                .append(text)
                .append(is_right_aligned ? 0 : layout.width - length, ' ');
        }
        if (trim(std::string_view(out).substr(start)).empty())
            throw BadItem("a row with no values would be a blank line, which readers skip");
        out += '\n';
    }

private:
    const FileOptions& options_;
    const sql::Columns columns_;
};

class XmlEncoder final : public Encoder {
public:
    XmlEncoder(const FileOptions& options, sql::Columns columns)
        : root_(validate_element_name(options.root)),
          record_(validate_element_name(options.record.empty() ? "record" : options.record)),
          encoding_(options.encoding.empty() ? "UTF-8" : options.encoding),
          columns_(std::move(columns)) {
        for (const sql::Column& column : columns_) validate_element_name(column.name);
    }

    std::string get_header() const override {
        return fmt::format(
            "<?xml version=\"1.0\" encoding=\"{}\"?>\n<{} "
            "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\">\n",
            encoding_, root_);
    }

    void append_row(const ValueView* row, bool /*first*/, std::string& out) const override {
        out.append("  <").append(record_) += '>';
        for (std::size_t index = 0; index < columns_.size(); ++index) {
            const std::string& name = columns_[index].name;
            out.append("<").append(name) += row[index].is_null() ? " xsi:nil=\"true\"/>" : ">";
            if (row[index].is_null()) continue;
            row[index].kind() == Kind::text ? append_escaped_text(columns_[index], row[index], out)
                                            : append_text(row[index], out);
            out.append("</").append(name) += '>';
        }
        out.append("</").append(record_) += ">\n";
    }

    std::string get_footer() const override { return "</" + root_ + ">\n"; }

private:
    static std::string validate_element_name(const std::string& name) {
        // The UTF-8 lead bytes C2, E2 and F0 start symbols and punctuation, which XML names cannot contain,
        // so they are rejected below.
        const auto is_name_start = [](char character) {
            return std::isalpha(static_cast<unsigned char>(character)) != 0 || character == '_' ||
                   static_cast<unsigned char>(character) >= 0x80;
        };
        const auto is_name_character = [&](char character) {
            return is_name_start(character) || (character >= '0' && character <= '9') || character == '-' ||
                   character == '.';
        };
        if (name.empty() || !is_name_start(name.front()) ||
            !std::all_of(name.begin(), name.end(), is_name_character) || !is_utf8(name) ||
            name.find_first_of("\xc2\xe2\xf0") != std::string::npos)
            throw Invalid(quoted(name) +
                          " cannot be the name of an XML element; \"rename\" gives a column another");
        return name;
    }

    static void append_escaped_text(const sql::Column& column, ValueView value, std::string& out) {
        const std::string_view text = value.chars();
        check_utf8(column, value);
        bool allowed = text.find("\xef\xbf\xbe") == std::string_view::npos &&
                       text.find("\xef\xbf\xbf") == std::string_view::npos;
        for (const char character : text) {
            switch (character) {
                case '&': out += "&amp;"; break;
                case '<': out += "&lt;"; break;
                case '>': out += "&gt;"; break;
                case '\r': out += "&#13;"; break;
                default:
                    allowed = allowed && (static_cast<unsigned char>(character) >= ' ' || character == '\n' ||
                                          character == '\t');
                    out += character;
            }
        }
        if (!allowed) reject_value(column, value, "XML has no way to write a control character");
    }

    const std::string root_;
    const std::string record_;
    const std::string encoding_;
    const sql::Columns columns_;
};

}  // namespace

std::unique_ptr<Encoder> make_csv_encoder(const FileOptions& options, const sql::Columns& columns) {
    return std::make_unique<CsvEncoder>(options, columns);
}

std::unique_ptr<Encoder> make_jsonl_encoder(const FileOptions& /*options*/, const sql::Columns& columns) {
    return std::make_unique<JsonEncoder>(columns, false);
}

std::unique_ptr<Encoder> make_json_encoder(const FileOptions& /*options*/, const sql::Columns& columns) {
    return std::make_unique<JsonEncoder>(columns, true);
}

std::unique_ptr<Encoder> make_fixed_encoder(const FileOptions& options, const sql::Columns& columns) {
    return std::make_unique<FixedWidthEncoder>(options, columns);
}

std::unique_ptr<Encoder> make_xml_encoder(const FileOptions& options, const sql::Columns& columns) {
    return std::make_unique<XmlEncoder>(options, columns);
}

std::unique_ptr<Encoder> make_encoder(const FileOptions& options, const sql::Columns& columns) {
#define BATCH_ENCODER(name, extensions, help) make_##name##_encoder,
    constexpr std::array factories{BATCH_FORMATS(BATCH_ENCODER)};
#undef BATCH_ENCODER
    return factories.at(static_cast<std::size_t>(options.format.value()))(options, columns);
}

}  // namespace batch::files
