#pragma once

#include "batch/options.h"
#include "core/number.h"

namespace batch::files {

/// A ColumnFormat parses and formats the values of one column of a file.
class ColumnFormat {
public:
    /// Throws `Invalid` if the format of `column` is not valid for its type.
    explicit ColumnFormat(const FileColumn& column);

    /// Converts `value`, as read from the file, to the column's type. Throws `BadItem`.
    ValueView read(ValueView value, Arena& arena) const;
    /// Converts `value` to the column's type, and then to text if the column has a format. Throws `BadItem`.
    ValueView write(ValueView value, Arena& arena) const;

private:
    void parse_separators();
    ValueView read_number(std::string_view text, Arena& arena) const;
    std::string format_number(std::string_view digits) const;

    const FileColumn column_;
    std::string pattern_;  ///< This is a `strptime` pattern.
    std::string group_separator_;
    std::string decimal_separator_;
};

}  // namespace batch::files
