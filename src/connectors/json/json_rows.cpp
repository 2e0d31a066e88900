#include "connectors/json/json_rows.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>

#include "core/convert.h"
#include "core/text.h"

namespace batch::connectors {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr std::size_t max_depth = 200;

/// Appends `text` to `out` as a JSON string. Returns whether `text` is all ASCII.
bool append_string(std::string_view text, std::string& out) {
    out += '"';
    unsigned bits = 0;
    const auto* unescaped_start = text.begin();
    for (const auto* cursor = unescaped_start; cursor != text.end(); ++cursor) {
        const auto byte = static_cast<unsigned char>(*cursor);
        bits |= byte;
        if (byte >= ' ' && byte != '"' && byte != '\\') continue;
        out.append(std::exchange(unescaped_start, cursor + 1), cursor);
        const std::size_t escape_index = std::string_view("\"\\\n\r\t").find(*cursor);
        out += escape_index != std::string_view::npos ? std::string{'\\', "\"\\nrt"[escape_index]}
                                                      : fmt::format("\\u{:04x}", byte);
    }
    out.append(unescaped_start, text.end()) += '"';
    return bits < 0x80;
}

}  // namespace

class JsonReader::Parser {
public:
    /// Parses `text` and calls `callback` with the document.
    template <class Callback>
    auto parse(std::string_view text, const Callback& callback) {
        padded_.reserve(text.size() + simdjson::SIMDJSON_PADDING);
        padded_.assign(text);
        try {
            ondemand::document document = parser_.iterate(padded_.data(), padded_.size(), padded_.capacity());
            auto result = callback(document);
            if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
                throw BadItem("it is not JSON: text follows its end");
            return result;
        } catch (const simdjson::simdjson_error& error) {
            throw BadItem(fmt::format("it is not JSON: {}", error.what()));
        }
    }

    void store_value(ondemand::value value, std::size_t column, RowBuilder& row_builder, Arena& arena) {
        const ondemand::json_type type = value.type();
        if (type == ondemand::json_type::object || type == ondemand::json_type::array) {
            const std::string_view text = trim(simdjson::to_json_string(value).value());
            validate_nested(text);
            row_builder.set_json_type(column);
            return row_builder.set_value(column, ValueView::text(arena.copy(text)));
        }
        const std::string_view token = value.raw_json_token();
        const ValueView scalar = type == ondemand::json_type::string
                                     ? ValueView::text(arena.copy(value.get_string().value()))
                                     : parse_scalar(trim(token), arena);
        const bool keeps_json = !scalar.is_null() && is_json_column(row_builder.get_columns()[column]);
        row_builder.set_value(column, keeps_json ? ValueView::text(arena.copy(trim(token))) : scalar);
    }

private:
    static ValueView parse_scalar(std::string_view token, Arena& arena) {
        if (token == "null") return {};
        if (token == "true" || token == "false") return ValueView::boolean(token == "true");
        if (const auto number = parse_number(token, arena)) return *number;
        throw BadItem(fmt::format("it is not JSON: {} is no value", quoted(truncate_text(token, 40))));
    }

    /// Validates `text` fully, because the on-demand parser checks only the brackets of a skipped value.
    void validate_nested(std::string_view text) {
        if (validator_.capacity() < text.size() &&
            validator_.allocate(text.size(), max_depth) != simdjson::SUCCESS)
            throw std::bad_alloc();
        const simdjson::error_code code = validator_.parse(text.data(), text.size(), false).error();
        if (code == simdjson::DEPTH_ERROR)
            throw BadItem(fmt::format("it is nested deeper than the limit of {}", max_depth));
        // JSON sets no limit on a number's size.
        if (code != simdjson::SUCCESS && code != simdjson::NUMBER_ERROR) throw simdjson::simdjson_error(code);
    }

    std::string padded_;
    ondemand::parser parser_;
    simdjson::dom::parser validator_;
};

JsonReader::JsonReader() : parser_(std::make_unique<Parser>()) {}
JsonReader::~JsonReader() = default;

const ValueView* JsonReader::read(std::string_view object, RowBuilder& row_builder, Arena& arena) {
    if (!trim(object).starts_with('{'))
        throw BadItem(fmt::format("it is not a JSON object: {}", quoted(truncate_text(object, 40))));
    return parser_->parse(object, [&](ondemand::document& document) {
        row_builder.begin_row();
        for (auto member : document.get_object()) {
            ondemand::field field = std::move(member);
            const std::size_t column = row_builder.resolve_column(field.unescaped_key().value());
            parser_->store_value(field.value(), column, row_builder, arena);
        }
        return row_builder.finish_row(arena);
    });
}

std::string JsonReader::read_string(std::string_view string) {
    return parser_->parse(
        string, [](ondemand::document& document) { return std::string(document.get_string().value()); });
}

JsonWriter::JsonWriter(const sql::Columns& columns) : columns_(columns) {
    for (const sql::Column& column : columns) {
        std::string prefix = value_prefixes_.empty() ? "" : ",";
        append_string(column.name, prefix);
        value_prefixes_.push_back(prefix + ':');
    }
}

void JsonWriter::write(const ValueView* row, std::string& out) const {
    out += '{';
    for (std::size_t index = 0; index < value_prefixes_.size(); ++index) {
        const ValueView value = row[index];
        out += value_prefixes_[index];
        const Kind kind = value.kind();
        if (kind == Kind::null) {
            out += "null";
        } else if (kind == Kind::text && is_json_column(columns_[index])) {
            // In valid JSON a line break occurs only between tokens, so a space can replace it.
            for (const char character : value.chars())
                out += character == '\n' || character == '\r' ? ' ' : character;
        } else if (kind == Kind::text) {
            if (!append_string(value.chars(), out) && !is_utf8(value.chars()))
                throw BadItem(
                    fmt::format("column {} is not UTF-8, which JSON must be", quoted(columns_[index].name)));
        } else if (kind <= Kind::decimal && (kind != Kind::real || std::isfinite(value.real()))) {
            append_text(value, out);
        } else {
            out += kind == Kind::bytes ? "\"\\" : "\"";
            append_text(value, out);
            out += '"';
        }
    }
    out += '}';
}

}  // namespace batch::connectors
