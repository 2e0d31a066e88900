#include "core/units.h"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "core/text.h"

namespace batch {
namespace {

constexpr double second = 1e6;
constexpr double day = 86'400 * second;

struct Unit {
    std::string_view names;
    double micros;
};

constexpr std::array<Unit, 7> units{{
    {" us ", 1},
    {" ms ", 1e3},
    {" s sec secs second seconds ", second},
    {" m min mins minute minutes ", 60 * second},
    {" h hour hours ", 3600 * second},
    {" d day days ", day},
    {" w week weeks ", 7 * day},
}};

std::optional<double> consume_amount(std::string_view& text) {
    double amount = 0;
    if (text.empty() || text.front() < '0' || text.front() > '9') return {};
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), amount, std::chars_format::fixed);
    if (error != std::errc()) return {};
    text = trim(text.substr(static_cast<std::size_t>(end - text.data())));
    return amount;
}

std::optional<double> consume_unit(std::string_view& text) {
    const std::string_view token = text.substr(0, text.find_first_of("0123456789 "));
    text = trim(text.substr(token.size()));
    // "1M" is ambiguous: it could mean a minute or a month.
    if (token == "M") return {};
    for (const Unit& unit : units) {
        if (unit.names.find(" " + to_lower_ascii(token) + " ") != std::string_view::npos) return unit.micros;
    }
    return {};
}

}  // namespace

Duration parse_duration(std::string_view text) {
    constexpr double max_micros = 36'500 * day;
    std::string_view rest = trim(text);
    if (rest == "0") return {};
    double micros = 0;
    do {
        const auto amount = consume_amount(rest);
        const auto unit = consume_unit(rest);
        if (!amount || !unit || (micros += *amount * *unit) > max_micros) {
            throw Invalid(
                fmt::format("cannot read {} as a duration; write a number and a unit, such as 250ms, "
                            "10s, 5m, 2h or 30d",
                            quoted(truncate_text(text, 80))));
        }
    } while (!rest.empty());
    return std::chrono::round<Duration>(std::chrono::duration<double, std::micro>(micros));
}

double parse_rate(std::string_view text) {
    std::string_view rest = trim(text);
    const auto amount = consume_amount(rest);
    if (amount && *amount >= 1 && rest.starts_with('/')) {
        rest = trim(rest.substr(1));
        if (const auto unit = consume_unit(rest); unit && rest.empty()) return *amount * second / *unit;
    }
    throw Invalid(
        fmt::format("cannot read {} as a rate; write 1 or more items for a unit of time, such as "
                    "500/s, 100/m or 20/h",
                    quoted(truncate_text(text, 80))));
}

std::string format_duration(Duration duration) {
    const auto micros = static_cast<double>(duration.count());
    const auto seconds = std::chrono::round<std::chrono::seconds>(duration).count();
    if (micros < 999'500) return fmt::format("{:.3g}ms", micros / 1e3);
    if (seconds < 60) return fmt::format("{:.3g}s", micros / second);
    if (seconds < 3600) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
    return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

}  // namespace batch
