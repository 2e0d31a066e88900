#include "engine/commit_order.h"

#include <algorithm>

namespace batch::engine {
namespace {

/// Returns whether `left` and `right` intersect. Both must be sorted.
bool have_common_hash(const CommitOrder::KeyHashes& left, const CommitOrder::KeyHashes& right) {
    for (auto l = left.begin(), r = right.begin(); l != left.end() && r != right.end();) {
        if (*l == *r) return true;
        ++(*l < *r ? l : r);
    }
    return false;
}

}  // namespace

CommitOrder::Sequence CommitOrder::add_transaction() {
    const std::scoped_lock lock(mutex_);
    entries_.emplace_back();
    return head_ + entries_.size() - 1;
}

void CommitOrder::wait_for_equal_keys(Lock& lock, Sequence sequence) {
    // Transactions commit in order, so only the latest one with an equal key matters.
    for (Sequence earlier = sequence; earlier-- > head_;) {
        const auto has_ended = [&] { return is_aborted_ || earlier < head_; };
        changed_.wait(lock, [&] { return has_ended() || get_entry(earlier).key_hashes.has_value(); });
        if (has_ended()) return;
        if (have_common_hash(get_entry(earlier).key_hashes.value(), get_entry(sequence).key_hashes.value()))
            return changed_.wait(lock, has_ended);
    }
}

bool CommitOrder::begin_speculation(Sequence sequence, KeyHashes key_hashes) {
    std::ranges::sort(key_hashes);
    Lock lock(mutex_);
    get_entry(sequence).key_hashes = std::move(key_hashes);
    changed_.notify_all();
    wait_for_equal_keys(lock, sequence);
    if (sequence == head_ || is_aborted_ || is_head_isolated_ || !get_entry(sequence).may_speculate ||
        Clock::now() < suspended_until_)
        return false;
    ++speculating_count_;
    return true;
}

bool CommitOrder::wait_for_earlier_commits(Sequence sequence, Clock::duration timeout) {
    Lock lock(mutex_);
    const auto start = Clock::now();
    while (sequence != head_) {
        if (is_aborted_ || !get_entry(sequence).may_speculate) return false;
        const auto deadline = std::max(start, last_commit_time_) + timeout;
        if (Clock::now() >= deadline) {
            suspend_speculation();
            return false;
        }
        changed_.wait_until(lock, deadline);
    }
    ++success_count_;
    return !is_aborted_;
}

void CommitOrder::end_speculation() {
    const std::scoped_lock lock(mutex_);
    if (--speculating_count_ == 0) changed_.notify_all();
}

bool CommitOrder::wait_until_head(Sequence sequence) {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return is_aborted_ || sequence == head_; });
    return !is_aborted_;
}

void CommitOrder::remove_head() {
    const std::scoped_lock lock(mutex_);
    entries_.pop_front();
    ++head_;
    last_commit_time_ = Clock::now();
    is_head_isolated_ = false;
    changed_.notify_all();
}

void CommitOrder::suspend_speculation() {
    using namespace std::chrono_literals;
    constexpr std::size_t successes_to_reset = 32;
    suspension_ =
        success_count_ >= successes_to_reset ? 1s : std::clamp<Clock::duration>(2 * suspension_, 1s, 5min);
    suspended_until_ = Clock::now() + suspension_;
    success_count_ = 0;
    for (Entry& entry : entries_) entry.may_speculate = false;
    changed_.notify_all();
}

void CommitOrder::report_conflict(Sequence sequence) {
    const std::scoped_lock lock(mutex_);
    // Otherwise another transaction has reported the same conflict.
    if (get_entry(sequence).may_speculate) suspend_speculation();
}

bool CommitOrder::isolate_head() {
    Lock lock(mutex_);
    is_head_isolated_ = true;
    if (speculating_count_ == 0) return false;
    if (entries_.back().may_speculate) suspend_speculation();
    changed_.wait(lock, [&] { return speculating_count_ == 0; });
    return true;
}

void CommitOrder::abort() {
    const std::scoped_lock lock(mutex_);
    is_aborted_ = true;
    changed_.notify_all();
}

}  // namespace batch::engine
