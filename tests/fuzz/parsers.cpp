// A libFuzzer target for the format that BATCH_FORMAT names. A parser must not crash, must advance its
// offset with each record, and must return the same records after a resume as without one.
#include <cstdlib>

#include "connectors/files/formats/parser.h"
#include "core/binary_encoding.h"
#include "core/text.h"

namespace {

using namespace batch;
using namespace batch::files;

/// The buffer is small so that records often span its boundaries.
constexpr std::size_t buffer_bytes = 64;

class MemoryStream final : public Stream {
public:
    explicit MemoryStream(std::string_view bytes) : remaining_(bytes) {}

    std::size_t read(std::span<char> output) override {
        const std::size_t size = remaining_.copy(output.data(), output.size());
        remaining_.remove_prefix(size);
        return size;
    }

private:
    std::string_view remaining_;
};

struct RecordSnapshot {
    std::string content;
    std::int64_t line;
    std::uint64_t end;

    bool operator==(const RecordSnapshot&) const = default;
};

std::vector<RecordSnapshot> parse_records(std::string_view input, const FileOptions& options,
                                          const sql::Columns& columns, std::uint64_t offset) {
    std::vector<RecordSnapshot> records;
    try {
        TextBuffer text(std::make_unique<MemoryStream>(input), "input", buffer_bytes);
        const auto parser = make_parser({text, options, &columns});
        if (offset > 0 && !parser->resume(offset)) std::abort();
        Arena arena;
        for (ParsedRecord record; parser->read_record(arena, record); offset = text.get_offset()) {
            if (text.get_offset() <= offset || (record.row == nullptr) == record.error.empty()) std::abort();
            records.push_back(
                {record.row != nullptr ? encode_values({record.row, columns.size()}) : record.error,
                 record.line, text.get_offset()});
        }
    } catch (const Fatal&) {
        return records;
    }
    return records;
}

FileOptions read_options_from_environment() {
    const char* name = std::getenv("BATCH_FORMAT");
    FileOptions options{.format =
                            static_cast<Format>(get_name_index("format", name != nullptr ? name : "",
                                                               {"csv", "jsonl", "json", "fixed", "xml"}))};
    if (options.format == Format::fixed)
        options.columns = {{.name = "a", .width = 2}, {.name = "b", .width = 3}};
    return options;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    static const FileOptions options = read_options_from_environment();
    const std::string_view input(reinterpret_cast<const char*>(data), size);
    sql::Columns columns;
    try {
        TextBuffer text(std::make_unique<MemoryStream>(input), "input", buffer_bytes);
        columns = infer_columns(text, options);
    } catch (const Invalid&) {
        return 0;
    }
    const std::vector<RecordSnapshot> records = parse_records(input, options, columns, 0);
    if (records.empty()) return 0;
    const auto middle = records.begin() + std::ssize(records) / 2;
    if (parse_records(input, options, columns, middle->end) != std::vector(middle + 1, records.end()))
        std::abort();
    return 0;
}
