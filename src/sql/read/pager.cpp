#include "sql/read/pager.h"

#include <algorithm>
#include <deque>

#include "core/binary_encoding.h"
#include "core/clock.h"

namespace batch::sql {
namespace {

using namespace std::chrono_literals;

/// Reads several pages with each statement, because a lock or a round trip costs more than a page.
class RangePager final : public Pager, private RowSink {
public:
    RangePager(Connection& connection, const Relation& relation, const Params& params, std::size_t page_size,
               std::string after, std::string last, ScanRanges* scan_ranges)
        : relation_(relation),
          page_size_(page_size),
          remote_(connection.get_traits().remote),
          scan_ranges_(scan_ranges),
          first_query_(connection, relation.format_select_page(false), params),
          next_query_(connection, relation.format_select_page(true), params),
          after_(std::move(after)),
          last_(std::move(last)),
          limit_(remote_ ? page_size : get_max_rows()) {
        for (Query* query : {&first_query_, &next_query_}) {
            query->get_statement().set_result_types(relation.columns);
            query->get_statement().force_index_order();
        }
    }

    std::unique_ptr<RowPage> read_next_page() override {
        while (ready_pages_.empty() && !last_.empty() && after_ != last_) read_ahead();
        if (ready_pages_.empty()) return nullptr;
        std::unique_ptr<RowPage> page = std::move(ready_pages_.front());
        ready_pages_.pop_front();
        return page;
    }

private:
    static constexpr std::size_t max_bytes = std::size_t{4} << 20U;
    /// The read lock is kept short because SQLite readers block writers.
    static constexpr auto max_lock_duration = 300us;
    static constexpr auto max_round_trip = 500ms;

    std::size_t get_max_rows() const { return std::max<std::size_t>(12'800, page_size_); }

    void read_ahead() {
        if (boundary_.empty() || after_ == boundary_) {
            const bool is_dense = std::exchange(rows_in_range_, 0) >= ScanRanges::range_size / 8;
            boundary_ =
                scan_ranges_ != nullptr ? scan_ranges_->find_next_boundary(after_, last_, is_dense) : last_;
        }
        const std::string bounds = after_ + boundary_;
        std::vector<ValueView> arguments = decode_values(bounds);
        arguments.push_back(ValueView::integer(static_cast<std::int64_t>(limit_)));
        current_page_.reset();
        rows_read_ = bytes_read_ = 0;
        stopped_early_ = false;
        started_ = Clock::now();
        (after_.empty() ? first_query_ : next_query_).read(arguments, *this);
        if (current_page_) finish_page();
        if (!stopped_early_ && rows_read_ < limit_) {
            after_ = boundary_;
        } else if (remote_) {
            const std::size_t rows_within_budget = max_bytes * 3 / 4 * rows_read_ / bytes_read_;
            const std::size_t requested_rows =
                Clock::now() - started_ < max_round_trip ? limit_ * 8 : limit_ / 2;
            limit_ = std::clamp<std::size_t>(
                std::min(rows_within_budget, std::max(requested_rows, page_size_)), 1, get_max_rows());
            if (limit_ > page_size_) limit_ -= limit_ % page_size_;
        }
    }

    Arena& get_arena() override {
        if (!current_page_) {
            current_page_ = std::make_unique<RowPage>(relation_, &pool_);
            current_page_->rows.reserve(page_size_);
        }
        return current_page_->arena;
    }

    bool accept_row(const ValueView* row) override {
        current_page_->rows.push_back(row);
        if (!current_page_->is_full(page_size_)) return true;
        finish_page();
        stopped_early_ =
            bytes_read_ > max_bytes || (!remote_ && Clock::now() - started_ >= max_lock_duration);
        return !stopped_early_;
    }

    void finish_page() {
        std::string after;
        current_page_->append_address(current_page_->size() - 1, after);
        if (after == after_) throw Fatal("the database gave the same page twice; it cannot page by this key");
        after_ = std::move(after);
        rows_read_ += current_page_->size();
        rows_in_range_ += std::ssize(current_page_->rows);
        bytes_read_ += current_page_->get_byte_count();
        update_estimate(*current_page_, Decoder(last_).read_value());
        ready_pages_.push_back(std::move(current_page_));
    }

    /// Updates the row estimate for an integer key, assuming that the unread keys are as dense as those read.
    void update_estimate(const RowPage& page, ValueView last) {
        const std::size_t column = relation_.identity.front().column;
        const ValueView first = page.rows.front()[column];
        const ValueView page_last = page.rows.back()[column];
        if (first.kind() != Kind::integer || page_last.kind() != Kind::integer ||
            last.kind() != Kind::integer)
            return;
        if (total_rows_read_ == 0) min_key_ = to_double(first);
        total_rows_read_ += static_cast<double>(page.size());
        const double fraction_read = (to_double(page_last) - min_key_ + 1) / (to_double(last) - min_key_ + 1);
        set_row_estimate(static_cast<std::int64_t>(std::min(total_rows_read_ / fraction_read + 0.5, 1e15)));
    }

    const Relation& relation_;
    const std::size_t page_size_;
    const bool remote_;
    ScanRanges* const scan_ranges_;
    Query first_query_;
    Query next_query_;
    std::string after_;
    std::string boundary_;
    const std::string last_;
    std::int64_t rows_in_range_ = 0;
    std::deque<std::unique_ptr<RowPage>> ready_pages_;

    /// These members describe the statement in progress.
    std::size_t limit_;
    std::unique_ptr<RowPage> current_page_;
    std::size_t rows_read_ = 0;
    std::size_t bytes_read_ = 0;
    bool stopped_early_ = false;
    Clock::time_point started_;

    double total_rows_read_ = 0;
    double min_key_ = 0;
};

}  // namespace

std::unique_ptr<Pager> make_range_pager(Connection& connection, const Relation& relation,
                                        const Params& params, std::size_t page_size, std::string after,
                                        std::string last, ScanRanges* scan_ranges) {
    return std::make_unique<RangePager>(connection, relation, params, page_size, std::move(after),
                                        std::move(last), scan_ranges);
}

}  // namespace batch::sql
