#pragma once

#include <fmt/format.h>

#include <utility>

#include "core/text.h"

namespace batch {

/// Throws `Invalid` unless the setting `name` has a `value` from `min` to `max`.
template <class Number>
void check_range(std::string_view name, Number value, std::int64_t min, std::int64_t max) {
    if (std::cmp_less(value, min) || std::cmp_greater(value, max)) {
        throw Invalid(
            fmt::format("{} must be from {} to {}, not {}", name, min, format_with_commas(max), value));
    }
}

}  // namespace batch
