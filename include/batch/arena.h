#pragma once

#include <cstddef>
#include <cstring>
#include <mutex>
#include <new>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "batch/value.h"

namespace batch::detail {

/// Recycles the blocks of a step's arenas, so that a running step allocates almost nothing. Thread-safe.
class BlockPool {
public:
    static constexpr std::size_t block_size = 4096;

    BlockPool() = default;
    BlockPool(const BlockPool&) = delete;
    BlockPool& operator=(const BlockPool&) = delete;
    ~BlockPool();

    char* acquire_block();
    void release_blocks(const std::vector<char*>& blocks);

private:
    std::mutex mutex_;
    std::vector<char*> free_;
};

/// Allocates memory for items that are freed together. Used by one thread at a time. An arena must not
/// outlive its pool.
class Arena {
public:
    explicit Arena(BlockPool* pool = nullptr) : pool_(pool) {}
    Arena(Arena&& other) noexcept { swap(other); }
    Arena& operator=(Arena&& other) noexcept {
        swap(other);
        return *this;
    }
    ~Arena();

    /// Returns `size` bytes of uninitialized, pointer-aligned memory.
    char* allocate(std::size_t size) {
        size = (size + alignof(void*) - 1) & ~(alignof(void*) - 1);
        if (size > remaining_bytes_) return allocate_block(size);
        remaining_bytes_ -= size;
        return std::exchange(next_, next_ + size);
    }

    ValueView* allocate_values(std::size_t count) {
        return reinterpret_cast<ValueView*>(allocate(count * sizeof(ValueView)));
    }

    std::string_view copy(std::string_view chars) {
        if (chars.empty()) return "";
        return {static_cast<char*>(std::memcpy(allocate(chars.size()), chars.data(), chars.size())),
                chars.size()};
    }

    ValueView copy(ValueView value) {
        return value.has_chars() ? ValueView(value.kind(), copy(value.chars()), value.rounded()) : value;
    }

    /// Constructs the result of `make()` in the arena without moving it. The object lives until the arena is
    /// cleared.
    template <class T, class Make>
    T* construct(const Make& make) {
        auto* storage =
            static_cast<void*>(allocate(sizeof(T) + (alignof(T) > alignof(void*) ? alignof(T) : 0)));
        const std::size_t misalignment = reinterpret_cast<std::uintptr_t>(storage) % alignof(T);
        T* object =
            new (static_cast<char*>(storage) + (misalignment == 0 ? 0 : alignof(T) - misalignment)) T(make());
        if constexpr (!std::is_trivially_destructible_v<T>) {
            objects_.push_back({object, [](void* address) { static_cast<T*>(address)->~T(); }});
        }
        return object;
    }

    /// Adds `heap_bytes`, the heap memory that an object in the arena owns, to the arena's byte
    /// count.
    void add_heap_bytes(std::size_t heap_bytes) { bytes_ += heap_bytes; }

    /// Destroys all objects and frees their memory, but retains one block for reuse.
    void clear();
    std::size_t get_byte_count() const { return bytes_; }

private:
    struct Object {
        void* address;
        void (*destroy)(void*);
    };

    char* allocate_block(std::size_t size);
    void release(std::size_t blocks_to_keep);
    void swap(Arena& other) noexcept;

    BlockPool* pool_ = nullptr;
    char* next_ = nullptr;
    std::size_t remaining_bytes_ = 0;
    std::size_t bytes_ = 0;
    std::vector<char*> blocks_;
    std::vector<char*> oversized_;
    std::vector<Object> objects_;
};

}  // namespace batch::detail
