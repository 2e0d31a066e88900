#pragma once

#include <memory>

#include "batch/options.h"
#include "core/number.h"
#include "sql/schema.h"

namespace batch::files {

/// An Encoder serializes rows in one file format.
class Encoder {
public:
    virtual ~Encoder() = default;

    virtual std::string get_header() const { return {}; }
    /// Appends `row` to `out`. Throws `BadItem`, possibly after appending part of the row.
    virtual void append_row(const ValueView* row, bool first, std::string& out) const = 0;
    virtual std::string get_footer() const { return {}; }
};

#define BATCH_ENCODER(name, extensions, help) \
    std::unique_ptr<Encoder> make_##name##_encoder(const FileOptions& options, const sql::Columns& columns);
BATCH_FORMATS(BATCH_ENCODER)
#undef BATCH_ENCODER

/// Returns the encoder for `options.format`. `options` must outlive the encoder. Throws `Invalid`.
std::unique_ptr<Encoder> make_encoder(const FileOptions& options, const sql::Columns& columns);

}  // namespace batch::files
