#pragma once

#include "connector/fields/field.h"

namespace batch::fields {

/// Returns the column type names in the order of `Kind`, starting at its second enumerator.
const Names& get_type_names();
/// Parses a normalized map from column names to types or to maps of `type`, `format` and `width`. `entries`
/// may be null.
std::vector<FileColumn> parse_columns(const Node* entries);

}  // namespace batch::fields
