#include "sql/state/receipt_row.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/text.h"

namespace batch::sql {
namespace {

[[noreturn]] void throw_lost_commits() {
    throw Fatal(
        "the target has lost commits that it had confirmed, as after a failover or a crash with syncing "
        "off; run again with --trust-receipts to write those items again");
}

}  // namespace

ReceiptRow::ReceiptRow(Connection& target, StepId id, std::size_t slot, Sequences& confirmed)
    : target_(target),
      update_(target, fmt::format("UPDATE batchctl_progress SET {} = ?, sequence = sequence + 1 WHERE {} "
                                  "AND slot = ? AND epoch = ? AND sequence = ?",
                                  join(get_receipt_columns(), " = ?, "), partition_condition)),
      id_(std::move(id)),
      slot_(slot),
      confirmed_(confirmed),
      server_generation_(target.get_server_generation()) {
    target.set_session_tag(make_session_tag(id_, slot));
}

void ReceiptRow::advance(const engine::Receipt& receipt) {
    if (const std::uint64_t server_generation = target_.get_server_generation();
        server_generation != server_generation_ || confirmed_[slot_] == 0) {
        check_no_lost_commits();
        server_generation_ = server_generation;
    }
    std::vector<Value> values = get_receipt_values(receipt);
    values.insert(values.end(), {id_.run_key, id_.run, id_.step, id_.partition, slot_, id_.epoch,
                                 confirmed_[slot_].load()});
    if (update_.execute(make_views(values)) != 1) throw Superseded();
}

/// Returns whether each slot's sequence in the target is at least its entry in `commits`.
bool ReceiptRow::contains_commits(const std::vector<std::int64_t>& commits) {
    const std::vector<Row> rows = select(
        target_,
        fmt::format("SELECT slot, sequence FROM batchctl_progress WHERE {} AND slot >= 0 AND epoch = ?",
                    partition_condition),
        {id_.run_key, id_.run, id_.step, id_.partition, id_.epoch});
    return std::all_of(rows.begin(), rows.end(), [&](const Row& row) {
        return row["sequence"].as<std::int64_t>() >= commits.at(row["slot"].as<std::size_t>());
    });
}

/// Throws if the target lost a confirmed commit. A watermark covers the commits of other connections, so it
/// must not be stored if they are lost.
void ReceiptRow::check_no_lost_commits() {
    if (confirmed_.size() == 1 || contains_commits({confirmed_.begin(), confirmed_.end()})) return;
    if (!contains_commits(confirmed_before_begin_)) throw_lost_commits();
    // The newest commit is either lost or newer than this transaction's snapshot. A retry can distinguish the
    // two.
    if (target_.get_server_generation() != server_generation_before_begin_)
        throw Transient("another connection's commit is not yet visible");
}

void ReceiptRow::check_confirmed_commits() {
    if (confirmed_.size() == 1 || target_.get_server_generation() == server_generation_) return;
    if (!contains_commits({confirmed_.begin(), confirmed_.end()})) throw_lost_commits();
}

void ReceiptRow::begin(bool with_read_locks) {
    server_generation_before_begin_ = target_.get_server_generation();
    confirmed_before_begin_.assign(confirmed_.begin(), confirmed_.end());
    with_read_locks ? target_.begin_with_read_locks() : target_.begin();
}

bool ReceiptRow::resolve_unknown_commit() {
    const Transaction transaction(target_);
    const std::vector<Row> rows =
        select(target_,
               fmt::format("SELECT sequence FROM batchctl_progress WHERE {} AND slot = ? AND epoch = ?{}",
                           partition_condition, target_.get_traits().for_update),
               {id_.run_key, id_.run, id_.step, id_.partition, slot_, id_.epoch});
    if (rows.empty()) throw Superseded();
    return rows.front()["sequence"].as<std::int64_t>() > confirmed_[slot_];
}

}  // namespace batch::sql
