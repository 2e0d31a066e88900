#pragma once

#include <memory>

#include "connectors/json/row_builder.h"

namespace batch::connectors {

/// A JsonReader parses JSON objects into rows. Numbers keep every digit, and nested values remain JSON text.
class JsonReader {
public:
    JsonReader();
    ~JsonReader();

    /// Parses `object` into a row allocated in `arena`. Throws `BadItem`.
    const ValueView* read(std::string_view object, RowBuilder& row_builder, Arena& arena);
    /// Returns the unescaped text of the JSON string `string`. Throws `BadItem`.
    std::string read_string(std::string_view string);

private:
    class Parser;
    const std::unique_ptr<Parser> parser_;
};

/// A JsonWriter serializes each row as a JSON object on one line.
class JsonWriter {
public:
    explicit JsonWriter(const sql::Columns& columns);

    /// Appends `row` to `out`. Throws `BadItem` for text that is not UTF-8.
    void write(const ValueView* row, std::string& out) const;

private:
    sql::Columns columns_;
    /// This holds the comma and the quoted key that precede each value.
    Names value_prefixes_;
};

}  // namespace batch::connectors
