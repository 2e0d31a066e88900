#include "engine/chunk_queue.h"

#include <algorithm>

#include "engine/transaction_sizer.h"

namespace batch::engine {

void ChunkQueue::push(Chunk chunk) {
    item_count_ += chunk.size();
    target_item_count_ += static_cast<std::size_t>(std::ranges::count_if(chunk, &Item::is_target_item));
    entries_.push_back({std::move(chunk), Clock::now()});
}

std::vector<Chunk> ChunkQueue::pop(std::size_t size, std::size_t max_chunk_count) {
    std::vector<Chunk> chunks;
    std::size_t item_count = 0;
    std::size_t target_item_count = 0;
    while (!entries_.empty() && target_item_count < size && item_count < TransactionSizer::max_size &&
           chunks.size() < max_chunk_count) {
        Entry& entry = entries_.front();
        const std::span<const Item> remaining = std::span(entry.chunk).subspan(entry.offset);
        std::size_t count = 0;
        for (; count < remaining.size(); ++count) {
            if (!remaining[count].is_target_item()) continue;
            if (target_item_count == size) break;
            ++target_item_count;
        }
        item_count += count;
        entry.offset += count;
        chunks.push_back(count == entry.chunk.size() ? std::move(entry.chunk)
                                                     : Chunk(std::from_range, remaining.first(count)));
        if (count == remaining.size()) entries_.pop_front();
    }
    item_count_ -= item_count;
    target_item_count_ -= target_item_count;
    return chunks;
}

bool ChunkQueue::can_fill(std::size_t size, std::size_t transaction_count) const {
    return target_item_count_ >= size * transaction_count ||
           item_count_ >= TransactionSizer::max_size * transaction_count;
}

}  // namespace batch::engine
