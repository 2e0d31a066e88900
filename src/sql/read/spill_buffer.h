#pragma once

#include "sql/query.h"

namespace batch::sql {

/// Opens a private, empty, local SQLite database, which is deleted when it is closed.
using OpenScratch = std::function<std::unique_ptr<Connection>()>;

/// Stores encoded rows in order, in blocks. Every block except the last is on disk.
class SpillBuffer {
public:
    struct Block {
        std::int64_t first = 0;  ///< The index of the block's first row.
        std::string content;
    };

    /// A block ends after `block_rows` rows, or once it exceeds `block_bytes`.
    SpillBuffer(OpenScratch open, std::size_t block_rows) : open_(std::move(open)), block_rows_(block_rows) {}

    void add(Arguments row);
    std::int64_t get_row_count() const { return row_count_; }
    /// Returns the block at index `number`, or nullopt past the last block.
    std::optional<Block> read_block(std::int64_t number);

private:
    static constexpr std::size_t block_bytes = std::size_t{1} << 18U;

    const OpenScratch open_;
    const std::size_t block_rows_;
    std::unique_ptr<Connection> scratch_;
    std::optional<Query> write_;
    std::optional<Query> read_;
    std::int64_t written_block_count_ = 0;
    std::int64_t row_count_ = 0;
    Block last_block_;
};

/// An on-disk multimap from names to byte strings.
class SpillIndex {
public:
    explicit SpillIndex(const OpenScratch& open);

    void add(std::string_view name, std::string_view content);
    /// Removes and returns one entry with `name`, if there is one.
    std::optional<std::string> extract(std::string_view name);
    std::optional<std::string> find(std::string_view name);

private:
    std::unique_ptr<Connection> scratch_;
    Query add_;
    Query find_;
    Query extract_;
};

}  // namespace batch::sql
