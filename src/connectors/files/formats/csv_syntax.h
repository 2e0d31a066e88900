#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace batch::files {

inline constexpr std::string_view common_delimiters = ",;\t|";

/// A CsvRecord holds the field boundaries of one CSV record.
struct CsvRecord {
    enum class State {
        complete,
        unterminated_quote,  ///< The text ended inside a quoted field.
        incomplete,          ///< The text ended, and the record may continue.
        malformed,           ///< Text follows a closing quote.
    };
    struct Field {
        std::uint32_t start;  ///< This offset is after the opening quote, if there is one.
        std::uint32_t size;
        bool quoted;
        bool has_escaped_quote;  ///< The field contains a doubled quote.
    };

    /// Splits the record at the start of `text` into fields. If a quoted field is malformed, the record ends
    /// at the end of the line on which that field starts.
    void split(std::string_view text, char delimiter);
    /// Returns the number of fields that contain more than whitespace.
    std::size_t count_nonblank_fields(std::string_view text) const;

    /// If this is true, a space after a delimiter is part of the delimiter.
    bool skips_initial_space = false;
    State state = State::complete;
    std::size_t size = 0;
    std::vector<Field> fields;
};

struct CsvLayout {
    char delimiter;
    std::size_t title_bytes;  ///< This is the byte offset of the header.
};

/// Detects which of `delimiters` the file that starts with `sample` uses and, if `detect_titles` is true, the
/// offset of its header. Throws `Fatal` if the result is ambiguous.
CsvLayout detect_csv_layout(std::string_view sample, bool is_entire_file, std::string_view delimiters,
                            bool detect_titles);

/// Returns whether a spreadsheet would evaluate `text` as a formula, ignoring leading apostrophes.
bool is_formula(std::string_view text);

}  // namespace batch::files
