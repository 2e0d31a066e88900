#include "batch/arena.h"

namespace batch::detail {

BlockPool::~BlockPool() {
    for (const char* block : free_) delete[] block;
}

char* BlockPool::acquire_block() {
    {
        const std::scoped_lock lock(mutex_);
        if (!free_.empty()) {
            char* block = free_.back();
            free_.pop_back();
            return block;
        }
    }
    return new char[block_size];
}

void BlockPool::release_blocks(const std::vector<char*>& blocks) {
    const std::scoped_lock lock(mutex_);
    free_.insert(free_.end(), blocks.begin(), blocks.end());
}

Arena::~Arena() {
    release(0);
}

void Arena::clear() {
    release(1);
    next_ = blocks_.empty() ? nullptr : blocks_.front();
    bytes_ = remaining_bytes_ = blocks_.size() * BlockPool::block_size;
}

void Arena::release(std::size_t blocks_to_keep) {
    for (; !objects_.empty(); objects_.pop_back()) objects_.back().destroy(objects_.back().address);
    for (; !oversized_.empty(); oversized_.pop_back()) delete[] oversized_.back();
    if (pool_ != nullptr && blocks_to_keep == 0 && !blocks_.empty()) {
        pool_->release_blocks(blocks_);
        blocks_.clear();
    }
    for (; blocks_.size() > blocks_to_keep; blocks_.pop_back()) delete[] blocks_.back();
}

char* Arena::allocate_block(std::size_t size) {
    if (size > BlockPool::block_size / 2) {
        bytes_ += size;
        return oversized_.emplace_back(new char[size]);
    }
    if (blocks_.capacity() == 0 && pool_ != nullptr) blocks_.reserve(8);
    char* block =
        blocks_.emplace_back(pool_ != nullptr ? pool_->acquire_block() : new char[BlockPool::block_size]);
    // The block is probably not in this core's cache: its last use was a full window ago, or on another core.
    for (std::size_t line = 0; line < BlockPool::block_size; line += 64) __builtin_prefetch(block + line, 1);
    bytes_ += BlockPool::block_size;
    next_ = block + size;
    remaining_bytes_ = BlockPool::block_size - size;
    return block;
}

void Arena::swap(Arena& other) noexcept {
    std::swap(pool_, other.pool_);
    std::swap(next_, other.next_);
    std::swap(remaining_bytes_, other.remaining_bytes_);
    std::swap(bytes_, other.bytes_);
    blocks_.swap(other.blocks_);
    oversized_.swap(other.oversized_);
    objects_.swap(other.objects_);
}

}  // namespace batch::detail
