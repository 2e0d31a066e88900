#include "connector/source.h"

#include "core/binary_encoding.h"

namespace batch::connector {

std::string Source::compute_receipt_fingerprint(const spec::Datasource& /*receipt_database*/,
                                                const std::string& output_paths) const {
    return output_paths.empty() ? compute_fingerprint()
                                : batch::compute_fingerprint(compute_fingerprint() + output_paths);
}

}  // namespace batch::connector
