#pragma once

#include <deque>
#include <vector>

#include "core/clock.h"
#include "engine/sequencer.h"

namespace batch::engine {

/// Processed chunks that wait for a transaction. Sizes count only the items for the target, since a filtered
/// item costs no write. Not thread-safe.
class ChunkQueue {
public:
    void push(Chunk chunk);
    /// Removes and returns the first `size` items, from at most `max_chunk_count` chunks. Splits a chunk if
    /// needed.
    std::vector<Chunk> pop(std::size_t size, std::size_t max_chunk_count);

    bool is_empty() const { return entries_.empty(); }
    /// Returns whether the queue can fill `transaction_count` transactions of `size` items.
    bool can_fill(std::size_t size, std::size_t transaction_count = 1) const;
    /// Returns the time at which the first chunk was pushed. The queue must not be empty.
    Clock::time_point get_oldest_time() const { return entries_.front().push_time; }

private:
    struct Entry {
        Chunk chunk;
        Clock::time_point push_time;
        /// The number of the chunk's items that have been popped.
        std::size_t offset = 0;
    };

    std::deque<Entry> entries_;
    std::size_t item_count_ = 0;
    std::size_t target_item_count_ = 0;
};

}  // namespace batch::engine
