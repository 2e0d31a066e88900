#pragma once

#include <string>
#include <string_view>

#include "batch/options.h"

namespace batch {

/// Parses a duration such as "250ms", "1.5s", "2h30m", "30d" or "0". Throws `Invalid`.
Duration parse_duration(std::string_view text);

/// Parses a rate such as "500/s" or "10/m", and returns items per second. Throws `Invalid`.
double parse_rate(std::string_view text);

/// Formats `duration` to about three significant digits, as in "50ms", "1.5s" or "2m05s".
std::string format_duration(Duration duration);

}  // namespace batch
