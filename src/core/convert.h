#pragma once

#include <string>
#include <string_view>

#include "batch/value.h"
#include "core/number.h"

namespace batch {

/// Converts `value` to `kind` losslessly, or throws `BadItem`. Returns NULL unchanged. `column` names the
/// origin of `value` in the error message.
ValueView convert(ValueView value, Kind kind, Arena& arena, std::string_view column = {});

/// Appends `value`, which must not be NULL, to `out` as text. Bytes are written as `\x` and hexadecimal
/// digits.
void append_text(ValueView value, std::string& out);
/// Converts a value that was read from a file, like `convert`. This is the inverse of `append_text`. Blank
/// text becomes NULL unless `kind` is text or bytes.
ValueView convert_file_value(ValueView value, Kind kind, Arena& arena, std::string_view column = {});

/// Returns a number unchanged, parses text as a number, and converts a boolean to 0 or 1. Throws `BadItem`.
ValueView convert_to_number(ValueView value, Arena& arena, std::string_view column = {});

/// Throws `BadItem` with a message such as: cannot read "12x" in column "quantity" as a number.
[[noreturn]] void throw_conversion_error(ValueView value, std::string_view column, std::string_view expected);

/// Returns the description of `kind` for error messages, such as "a decimal number".
std::string_view describe(Kind kind);

/// Formats `value` for a message. Text is quoted, escaped and truncated.
std::string describe(ValueView value);

/// Formats `key` for a message, as "id=4711" or "playlist=1, track=2".
std::string describe(const Row& key);

}  // namespace batch
