#include "sql/read/row_finder.h"

#include <algorithm>
#include <unordered_map>

#include "core/binary_encoding.h"

namespace batch::sql {
namespace {

class KeylessFinder final : public RowFinder {
public:
    explicit KeylessFinder(const Relation& relation) : RowFinder(relation) {}

    bool append_row(Arguments identity, RowPage& page) override {
        page.add_copy(identity.data());
        return true;
    }
};

/// Queries one row at a time. After `prefetch`, the queries share one snapshot until `release_snapshot`.
class SingleFinder : public RowFinder {
public:
    SingleFinder(Connection& connection, const Relation& relation, const Params& params)
        : RowFinder(relation),
          connection_(connection),
          single_query_(connection, relation.format_select_by_identity(1) + " LIMIT 1", params) {
        single_query_.get_statement().set_result_types(relation.columns);
    }

    std::size_t prefetch(Arguments identities) override {
        if (!snapshot_) snapshot_.emplace(connection_, Transaction::Access::snapshot);
        return RowFinder::prefetch(identities);
    }
    void release_snapshot() override { snapshot_.reset(); }

    bool append_row(Arguments identity, RowPage& page) override {
        const std::size_t previous_size = page.size();
        single_query_.fetch(identity, page.arena, page.rows);
        return page.size() > previous_size;
    }

private:
    Connection& connection_;
    Query single_query_;
    std::optional<Transaction> snapshot_;
};

/// Fetches many rows in one round trip.
class BatchFinder final : public SingleFinder {
public:
    BatchFinder(Connection& connection, const Relation& relation, const Params& params)
        : SingleFinder(connection, relation, params),
          // A composite key needs one term for each row, which is slow to plan.
          max_batch_size_(relation.identity.size() == 1 ? 1000 : 100),
          max_request_bytes_(connection.get_traits().max_bytes / 2),
          batch_size_(max_batch_size_),
          batch_query_(connection, relation.format_select_by_identity(max_batch_size_), params) {}

    std::size_t prefetch(Arguments identities) override {
        const std::size_t width = relation_.identity.size();
        prefetched_rows_.clear();
        arena_.clear();
        std::vector<ValueView> arguments;
        std::size_t count = 0;
        for (std::size_t bytes = 0; count < std::min(batch_size_, identities.size() / width); ++count) {
            const Arguments identity = identities.subspan(count * width, width);
            for (const ValueView key_value : identity)
                bytes += key_value.has_chars() ? key_value.chars().size() : 0;
            if (count > 0 && bytes > max_request_bytes_) break;
            arguments.insert(arguments.end(), identity.begin(), identity.end());
        }
        // Pad the arguments with NULL, which matches no key.
        arguments.resize(max_batch_size_ * width);
        Rows rows;
        batch_query_.fetch(arguments, arena_, rows, max_result_bytes);
        const bool is_complete = arena_.get_byte_count() <= max_result_bytes;
        batch_size_ = is_complete ? std::min(max_batch_size_, batch_size_ * 2)
                                  : std::max<std::size_t>(rows.size() / 2, 1);

        // A row whose key changed to a value that is equal only by collation matches none of these entries.
        for (std::size_t index = 0; is_complete && index < count; ++index)
            prefetched_rows_[encode_values(identities.subspan(index * width, width))] = nullptr;
        const std::size_t requested_count = prefetched_rows_.size();
        for (const ValueView* row : rows) {
            std::string address;
            Relation::encode(relation_.identity, row, address);
            prefetched_rows_[address] = row;
        }
        if (prefetched_rows_.size() != requested_count)
            std::erase_if(prefetched_rows_, [](const auto& entry) { return entry.second == nullptr; });
        return count;
    }

    bool append_row(Arguments identity, RowPage& page) override {
        const auto found = prefetched_rows_.find(encode_values(identity));
        if (found == prefetched_rows_.end()) return SingleFinder::append_row(identity, page);
        if (found->second != nullptr) page.add_copy(found->second);
        return found->second != nullptr;
    }

private:
    static constexpr std::size_t max_result_bytes = 2 * RowPage::max_bytes;

    const std::size_t max_batch_size_;
    const std::size_t max_request_bytes_;
    std::size_t batch_size_;
    Query batch_query_;
    Arena arena_;
    /// Maps an encoded identity to its row, or to null if the row is known to be deleted.
    std::unordered_map<std::string, const ValueView*> prefetched_rows_;
};

}  // namespace

std::unique_ptr<RowPage> RowFinder::find(std::string_view address) {
    auto page = std::make_unique<RowPage>(relation_, nullptr);
    return append_row(decode_values(address), *page) ? std::move(page) : nullptr;
}

std::unique_ptr<RowFinder> make_database_row_finder(Connection& connection, const Relation& relation,
                                                    const Params& params) {
    if (relation.keyless) return std::make_unique<KeylessFinder>(relation);
    if (connection.get_traits().remote) return std::make_unique<BatchFinder>(connection, relation, params);
    return std::make_unique<SingleFinder>(connection, relation, params);
}

}  // namespace batch::sql
