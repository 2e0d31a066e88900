#pragma once

#include <batch/batch.h>

#include <filesystem>
#include <numeric>

namespace support {

struct Entry {
    std::int64_t id;
    std::int64_t n;
};
BATCH_FIELDS(Entry, id, n);

using Integers = std::vector<std::int64_t>;

inline Integers make_sequence(std::size_t item_count) {
    Integers numbers(item_count);
    std::iota(numbers.begin(), numbers.end(), 1);
    return numbers;
}

/// A temporary directory with a repository and a database. The database has the table `items`, with id and n
/// from 1 to `item_count`, and the empty table `out`, which has no key.
class Workspace {
public:
    explicit Workspace(int item_count = 0);
    Workspace(const Workspace&) = delete;
    Workspace& operator=(const Workspace&) = delete;
    ~Workspace() { std::filesystem::remove_all(directory); }

    void execute(const std::string& script) const;
    std::vector<batch::Row> select_rows(const std::string& query) const;
    Integers select_integers(const std::string& query) const;
    Integers get_written_ids() const { return select_integers("SELECT id FROM out ORDER BY id"); }

    batch::Run run(const batch::Step& step, const batch::RunOptions& options = {}) const {
        return runner.run(batch::Job("job", step), options);
    }

    const std::filesystem::path directory;
    const std::string url;
    const batch::Database db;
    const batch::Runner runner;
};

/// Returns the port of a server that scripts/with-servers started. `server` is "POSTGRES", "MYSQL" or
/// "REDIS".
std::string get_server_port(const std::string& server);
/// Creates an empty database on the PostgreSQL or MySQL server, and returns its URL.
std::string create_database(bool on_postgres);

/// Returns a restartable source of the entries 1 to `item_count`.
batch::Source<Entry> make_sequence_source(std::int64_t item_count, std::size_t page_size = 100);

}  // namespace support
