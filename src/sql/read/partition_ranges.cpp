#include "sql/read/partition_ranges.h"

#include <fmt/format.h>

#include <random>

#include "core/binary_encoding.h"

namespace batch::sql {
namespace {

std::int64_t count_rows(Connection& connection, const Relation& relation, const Params& params,
                        const Terms& terms) {
    return Query(connection, relation.format_select({"count(*) AS n"}, terms.conditions), params)
        .fetch_rows(terms.arguments)
        .at(0)["n"]
        .as<std::int64_t>();
}

/// Splits a dense integer key into equal intervals without counting rows, or returns nullopt if it is not
/// dense. A partition can exceed the mean size by at most the number of missing keys. If a sixth of the keys
/// are missing, the probability that the sample finds 96% is one in a billion.
std::optional<std::vector<PartitionRange>> split_evenly(Connection& connection, const Relation& relation,
                                                        const Params& params, const std::string& first,
                                                        const std::string& last,
                                                        std::size_t partition_count) {
    constexpr std::int64_t samples = 256;
    if (relation.identity.size() != 1 || first.empty()) return std::nullopt;
    const ValueView low = Decoder(first).read_value();
    const ValueView high = Decoder(last).read_value();
    std::int64_t span = 0;
    if (low.kind() != Kind::integer || high.kind() != Kind::integer ||
        __builtin_sub_overflow(high.number(), low.number(), &span) || span == INT64_MAX)
        return std::nullopt;
    ++span;
    if (span < std::max<std::int64_t>(samples, static_cast<std::int64_t>(partition_count)) * 100)
        return std::nullopt;
    std::minstd_rand random(static_cast<std::uint32_t>(span));
    std::vector<std::int64_t> keys;
    for (std::int64_t sample_interval = span / samples; std::ssize(keys) < samples;)
        keys.push_back(low.number() + std::ssize(keys) * sample_interval +
                       std::uniform_int_distribution<std::int64_t>(0, sample_interval - 1)(random));
    const std::int64_t found =
        count_rows(connection, relation, params,
                   {{fmt::format("{} IN ({})", relation.get_key_expressions(relation.identity).front(),
                                 fmt::join(keys, ", "))}});
    if (found * 100 < samples * 96) return std::nullopt;
    std::vector<PartitionRange> ranges;
    for (std::size_t partition = 0; partition < partition_count; ++partition) {
        const std::int64_t end_offset = get_partition_offset(span, partition + 1, partition_count);
        ranges.push_back({encode_values(std::array{ValueView::integer(low.number() + end_offset - 1)}),
                          end_offset - get_partition_offset(span, partition, partition_count)});
    }
    return ranges;
}

}  // namespace

std::vector<PartitionRange> split_key_range(Connection& connection, const Relation& relation,
                                            const Params& params, const std::string& after,
                                            const std::string& last, std::size_t partition_count) {
    std::vector<PartitionRange> ranges(partition_count);
    if (last.empty()) return ranges;
    const Terms full_range = make_range_terms(relation, after, last);
    if (auto even = split_evenly(connection, relation, params,
                                 find_key_at_offset(connection, relation, params, full_range, "", 0), last,
                                 partition_count))
        return std::move(*even);
    const std::int64_t rows = count_rows(connection, relation, params, full_range);
    std::string previous_last = after;
    for (std::size_t partition = 0; partition < partition_count && previous_last != last; ++partition) {
        PartitionRange& range = ranges[partition];
        const std::int64_t end_offset = get_partition_offset(rows, partition + 1, partition_count);
        range.row_count = end_offset - get_partition_offset(rows, partition, partition_count);
        if (end_offset < rows)
            range.last =
                find_key_at_offset(connection, relation, params,
                                   make_range_terms(relation, previous_last, last), "", range.row_count - 1);
        if (range.last.empty()) range.last = last;
        previous_last = range.last;
    }
    return ranges;
}

std::vector<PartitionRange> split_spool(Pager& spool_pager, std::size_t partition_count) {
    const std::int64_t rows = spool_pager.get_row_estimate();
    std::vector<PartitionRange> ranges(partition_count);
    std::size_t partition = 0;
    std::int64_t rows_read = 0;
    while (const std::unique_ptr<RowPage> page = spool_pager.read_next_page()) {
        for (std::size_t index = 0; index < page->size(); ++index) {
            ++ranges[partition].row_count;
            if (++rows_read == get_partition_offset(rows, partition + 1, partition_count))
                page->append_address(index, ranges[partition++].last);
        }
    }
    return ranges;
}

}  // namespace batch::sql
