#include "support/workspace.h"

#include <fmt/format.h>

#include "core/binary_encoding.h"
#include "drivers/driver_selection.h"
#include "drivers/network/pool.h"
#include "sql/query.h"

namespace support {
namespace {

std::unique_ptr<batch::sql::Connection> connect(const std::string& url) {
    return batch::drivers::make_connector({.url = url}, {.create = true})(batch::sql::Purpose::script);
}

}  // namespace

Workspace::Workspace(int item_count)
    : directory(std::filesystem::temp_directory_path() / ("batch-test-" + batch::generate_random_token())),
      url("sqlite:" + (directory / "data.db").string()),
      db(url),
      runner(directory / "runs.db") {
    std::filesystem::create_directory(directory);
    execute(
        fmt::format("CREATE TABLE out (id, n); CREATE TABLE items (id INTEGER PRIMARY KEY, n);"
                    "WITH RECURSIVE c(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM c WHERE i < {0}) "
                    "INSERT INTO items SELECT i, i FROM c WHERE i <= {0}",
                    item_count));
}

void Workspace::execute(const std::string& script) const {
    connect(url)->for_each_statement(script, {},
                                     [](batch::sql::Statement& statement) { statement.execute({}); });
}

std::vector<batch::Row> Workspace::select_rows(const std::string& query) const {
    return batch::sql::select(*connect(url), query);
}

Integers Workspace::select_integers(const std::string& query) const {
    Integers numbers;
    for (const batch::Row& row : select_rows(query))
        numbers.push_back(row.columns.front().second.as<std::int64_t>());
    return numbers;
}

std::string get_server_port(const std::string& server) {
    const char* port = std::getenv(("BATCH_" + server + "_PORT").c_str());
    if (port == nullptr)
        throw batch::Fatal("this test needs its servers: run it through scripts/with-servers");
    return port;
}

std::string create_database(bool on_postgres) {
    const std::string server = on_postgres ? "postgresql://postgres@127.0.0.1:" + get_server_port("POSTGRES")
                                           : "mysql://root@127.0.0.1:" + get_server_port("MYSQL");
    const std::string name = "t" + batch::generate_random_token();
    const auto admin_datasource =
        batch::drivers::make_datasource(server + (on_postgres ? "/postgres" : "/mysql"), ".");
    batch::detail::Pool::Lease(*admin_datasource.pool, false, {})->run({"CREATE DATABASE " + name});
    return server + "/" + name;
}

batch::Source<Entry> make_sequence_source(std::int64_t item_count, std::size_t page_size) {
    const auto read = [item_count](const batch::Value& after, batch::Page<Entry>& page) {
        for (auto id = after.is_null() ? 1 : after.as<std::int64_t>() + 1; id <= item_count && !page.full();
             ++id)
            page.add({id, id}, id);
    };
    return batch::reader<Entry>("counting", read, page_size);
}

}  // namespace support
