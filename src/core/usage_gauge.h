#pragma once

#include <atomic>

namespace batch {

/// Counts the concurrent uses of a resource, and keeps their peak. Thread-safe.
class UsageGauge {
public:
    /// Counts as one use for its lifetime. A null `gauge` counts nothing.
    class Use {
    public:
        explicit Use(UsageGauge* gauge) : gauge_(gauge) {
            if (gauge_ == nullptr) return;
            const int count = ++gauge_->count_;
            int peak = gauge_->peak_;
            while (peak < count && !gauge_->peak_.compare_exchange_weak(peak, count)) continue;
        }
        Use(const Use&) = delete;
        Use& operator=(const Use&) = delete;
        ~Use() {
            if (gauge_ != nullptr) --gauge_->count_;
        }

    private:
        UsageGauge* const gauge_;
    };

    int get_peak() const { return peak_; }

private:
    std::atomic<int> count_ = 0;
    std::atomic<int> peak_ = 0;
};

}  // namespace batch
