#include "sql/read/query_spool.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/binary_encoding.h"
#include "core/convert.h"
#include "core/text.h"

namespace batch::sql {
namespace {

[[noreturn]] void throw_invalid_key(const Relation& query, const ValueView* row, std::int64_t count) {
    throw Fatal(fmt::format(
        "the query's key must be unique and never NULL, but {} {} {}. Nothing was written. "
        "Add a unique column to \"key\", or use a \"table\" reader, which takes any key",
        format_count(count, "row"), count == 1 ? "has" : "have", describe(query.get_display_identity(row))));
}

/// Calls `visit` with each row in key order. The database counts duplicate keys, because only it knows their
/// collation.
void evaluate(Connection& connection, const Relation& query, const Params& params, const Terms& terms,
              const std::function<void(Arguments)>& visit) {
    const std::size_t width = query.columns.size();
    Names select_list = query.expressions;
    select_list.push_back(
        fmt::format("count(*) OVER (PARTITION BY {})", query.format_sort_keys(query.identity)));
    Names conditions;
    if (!terms.conditions.empty()) {
        conditions.push_back(fmt::format("({} OR {} IS NULL)", join(terms.conditions, " AND "),
                                         join(query.get_key_expressions(query.identity), " IS NULL OR ")));
    }
    Query select(connection,
                 query.format_select(select_list, conditions) + query.format_order_by(query.identity),
                 params);
    select.get_statement().set_result_types(query.columns);
    select.scan(terms.arguments, [&](const ValueView* row) {
        const auto is_null = [&](const KeyPart& part) { return row[part.column].is_null(); };
        if (row[width].number() > 1 || std::any_of(query.identity.begin(), query.identity.end(), is_null))
            throw_invalid_key(query, row, row[width].number());
        visit({row, width});
    });
}

class SpoolPager final : public Pager {
public:
    SpoolPager(const Relation& query, std::size_t page_size, const OpenScratch& open_scratch)
        : query_(query), spill_(open_scratch, page_size) {}

    void add(Arguments row) {
        spill_.add(row);
        set_row_estimate(spill_.get_row_count());
    }

    std::unique_ptr<RowPage> read_next_page() override {
        const std::optional<SpillBuffer::Block> block = spill_.read_block(next_++);
        if (!block) return nullptr;
        auto page = std::make_unique<RowPage>(query_, &pool_);
        for (Decoder decoder(page->arena.copy(block->content)); !decoder.is_at_end();) {
            ValueView* row = page->arena.allocate_values(query_.columns.size());
            std::generate_n(row, query_.columns.size(), [&] { return decoder.read_value(); });
            page->rows.push_back(row);
        }
        return page;
    }

private:
    const Relation& query_;
    SpillBuffer spill_;
    std::int64_t next_ = 0;
};

class SpoolFinder final : public RowFinder {
public:
    SpoolFinder(const Relation& query, const OpenScratch& open_scratch)
        : RowFinder(query), index_(open_scratch) {}

    void store_row(Arguments row) {
        std::string address;
        Relation::encode(relation_.identity, row.data(), address);
        index_.add(address, encode_values(row));
    }

    bool append_row(Arguments identity, RowPage& page) override {
        const std::optional<std::string> row = index_.find(encode_values(identity));
        if (row) page.add_copy(decode_values(*row).data());
        return row.has_value();
    }

private:
    SpillIndex index_;
};

}  // namespace

Spool spool_query(Connection& connection, const Relation& query, const Params& params, const Terms& terms,
                  std::size_t page_size, const OpenScratch& open_scratch) {
    auto pager = std::make_unique<SpoolPager>(query, page_size, open_scratch);
    std::string last;
    evaluate(connection, query, params, terms, [&](Arguments row) {
        pager->add(row);
        last.clear();
        Relation::encode(query.identity, row.data(), last);
    });
    return {std::move(pager), last};
}

std::unique_ptr<RowFinder> spool_by_key(Connection& connection, const Relation& query, const Params& params,
                                        const Terms& terms, const OpenScratch& open_scratch) {
    auto finder = std::make_unique<SpoolFinder>(query, open_scratch);
    evaluate(connection, query, params, terms, [&](Arguments row) { finder->store_row(row); });
    return finder;
}

}  // namespace batch::sql
