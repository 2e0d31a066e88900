#include "sql/state/fencing_tokens.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/binary_encoding.h"

namespace batch::sql {

std::int64_t advance_fencing_tokens(Connection& target, const Names& names, std::int64_t token) {
    constexpr std::size_t names_per_statement = 5000;
    // Names are hashed to integers, so that no collation merges two of them. A hash collision only makes the
    // two transactions wait for each other here.
    std::vector<std::int64_t> keys(names.size());
    std::transform(names.begin(), names.end(), keys.begin(), compute_short_fingerprint);
    std::sort(keys.begin(), keys.end());
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    const auto for_each_slice = [&](const auto& visit) {
        for (std::size_t offset = 0; offset < keys.size(); offset += names_per_statement)
            visit(std::span(keys).subspan(offset, std::min(names_per_statement, keys.size() - offset)));
    };
    const char* const on_conflict = target.get_traits().family == DatabaseFamily::mysql
                                        ? "ON DUPLICATE KEY UPDATE"
                                        : "ON CONFLICT (name) DO UPDATE SET";
    const std::string row_separator = fmt::format(", {}), (", token);
    for_each_slice([&](std::span<std::int64_t> slice) {
        execute(
            target,
            fmt::format("INSERT INTO batchctl_fences (name, token) VALUES ({0}, {1}) {2} token = CASE WHEN "
                        "batchctl_fences.token < {1} THEN {1} ELSE batchctl_fences.token END",
                        fmt::join(slice, row_separator), token, on_conflict));
    });
    // Read only after all rows are locked, because the first read determines a repeatable-read snapshot.
    std::int64_t max_token = token;
    for_each_slice([&](std::span<std::int64_t> slice) {
        const std::string query = fmt::format(
            "SELECT max(token) AS highest FROM batchctl_fences WHERE name IN ({})", fmt::join(slice, ", "));
        max_token = std::max(max_token, select(target, query).at(0)["highest"].as<std::int64_t>());
    });
    return max_token;
}

}  // namespace batch::sql
