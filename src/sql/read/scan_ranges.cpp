#include "sql/read/scan_ranges.h"

#include <fmt/format.h>

#include "core/binary_encoding.h"

namespace batch::sql {

std::string find_key_at_offset(Connection& connection, const Relation& relation, const Params& params,
                               const Terms& range, std::string_view direction, std::int64_t offset) {
    Query query(
        connection,
        fmt::format("{}{} LIMIT 1 OFFSET {}",
                    relation.format_select(relation.get_key_expressions(relation.identity), range.conditions),
                    relation.format_order_by(relation.identity, direction), offset),
        params);
    query.get_statement().force_index_order();
    std::string key;
    query.scan(range.arguments,
               [&](const ValueView* row) { key = encode_values({row, relation.identity.size()}); });
    return key;
}

ScanRanges::ScanRanges(Connection& connection, const Relation& relation)
    : connection_(connection), keys_(make_base_key_relation(relation)) {}

std::string ScanRanges::find_key_at_range_size(const std::string& after, const std::string& last,
                                               std::string_view direction) {
    return find_key_at_offset(connection_, keys_, get_empty_params(), make_range_terms(keys_, after, last),
                              direction, range_size);
}

std::string ScanRanges::find_next_boundary(const std::string& after, const std::string& last, bool is_dense) {
    // Dense integer keys need no query: an interval of `range_size` integers has at most that many rows.
    if (is_dense && keys_.identity.size() == 1 && !after.empty()) {
        const ValueView from = Decoder(after).read_value();
        const ValueView to = Decoder(last).read_value();
        if (keys_.columns.front().kind == Kind::integer && from.kind() == Kind::integer &&
            to.kind() == Kind::integer) {
            if (from.number() > INT64_MAX - range_size || from.number() + range_size >= to.number())
                return last;
            return encode_values(std::array{ValueView::integer(from.number() + range_size)});
        }
    }
    const std::string boundary = find_key_at_range_size(after, last, "");
    return boundary.empty() ? last : boundary;
}

std::string ScanRanges::find_previous_boundary(const std::string& last, const std::string& lower_bound) {
    return find_key_at_range_size(lower_bound, last, " DESC");
}

Terms make_range_terms(const Relation& relation, const std::string& after, const std::string& last) {
    Terms terms;
    if (!after.empty()) relation.add_bound(terms, relation.identity, ">", decode_values(after));
    if (!last.empty()) relation.add_bound(terms, relation.identity, "<=", decode_values(last));
    return terms;
}

std::string find_last_key(Connection& connection, const Relation& relation, const Params& params,
                          const std::string& lower_bound, ScanRanges* scan_ranges) {
    for (std::string last;;) {
        std::string boundary =
            scan_ranges != nullptr ? scan_ranges->find_previous_boundary(last, lower_bound) : "";
        const Terms range = make_range_terms(relation, boundary.empty() ? lower_bound : boundary, last);
        std::string key = find_key_at_offset(connection, relation, params, range, " DESC", 0);
        if (!key.empty() || boundary.empty()) return key;
        last = std::move(boundary);
    }
}

}  // namespace batch::sql
