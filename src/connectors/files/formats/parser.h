#pragma once

#include "batch/spec.h"
#include "connectors/files/formats/text_buffer.h"
#include "sql/schema.h"

namespace batch::files {

using detail::Arena;

/// A ParsedRecord has a `row`, or an `error` if the record is malformed.
struct ParsedRecord {
    const ValueView* row = nullptr;
    std::string error;
    std::int64_t line = 0;
    /// This is the checksum of the record's text.
    std::uint64_t checksum = 0;
};

/// A Parser reads records from a TextBuffer, and consumes exactly up to the last character of each. It throws
/// `Fatal` on an error that makes the following records unreliable.
class Parser {
public:
    virtual ~Parser() = default;

    /// Returns the columns. If `ParserInput::columns` was null, they come from the header or from the records
    /// read so far.
    virtual const sql::Columns& get_columns() const = 0;
    /// Parses the next record into `record`. Returns false at end of file.
    virtual bool read_record(Arena& arena, ParsedRecord& record) = 0;
    /// Continues after the record that ends at `offset`. Returns false if no record ends there.
    virtual bool resume(std::uint64_t offset) = 0;
};

struct ParserInput {
    TextBuffer& text;
    const FileOptions& options;
    /// These are the columns of the output rows. The pointer is null while they are being inferred.
    const sql::Columns* columns;
};

#define BATCH_PARSER(name, extensions, help) \
    std::unique_ptr<Parser> make_##name##_parser(const ParserInput& input);
BATCH_FORMATS(BATCH_PARSER)
#undef BATCH_PARSER

std::unique_ptr<Parser> make_parser(const ParserInput& parser_input);
/// Returns the columns of the file's header, or of its first records. Throws `Invalid`.
sql::Columns infer_columns(TextBuffer& text, const FileOptions& options);

// The declarations below are for implementations of Parser.

inline constexpr std::string_view not_utf8_message =
    "it is not UTF-8; set \"encoding\" to the file's, such as windows-1252 or UTF-16";

/// Implements `Parser::resume` for formats whose records end at a line terminator.
bool resume_at_line_end(TextBuffer& text, std::uint64_t offset);
/// Initializes `record` from the first `size` bytes of `text`, consumes them and returns them. The view is
/// valid until the next `TextBuffer::fill_buffer`.
std::string_view consume_record(TextBuffer& text, std::size_t size, ParsedRecord& record);
/// Returns the columns that `options` declares, without their types.
sql::Columns get_declared_columns(const FileOptions& options);

}  // namespace batch::files
