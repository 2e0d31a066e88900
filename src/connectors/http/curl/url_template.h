#pragma once

#include "batch/options.h"
#include "batch/value.h"

namespace batch::connectors {

/// A UrlTemplate is a URL with `{column}` placeholders in its path or query. Values are percent-encoded, so
/// they cannot change the host or any other component.
class UrlTemplate {
public:
    /// Throws `Invalid` if `url` is malformed or has a placeholder that is not in `columns`.
    UrlTemplate(std::string_view url, const Names& columns);

    /// Returns the column index of each placeholder.
    const std::vector<std::size_t>& get_column_indexes() const { return column_indexes_; }
    /// Returns the URL for `row`. Throws `BadItem` if a value cannot be used in a URL.
    std::string expand(const ValueView* row) const;

private:
    /// This holds the text around the placeholders, so it has one more element than `column_indexes_`.
    Names literals_;
    std::vector<std::size_t> column_indexes_;
    Names names_;
};

}  // namespace batch::connectors
