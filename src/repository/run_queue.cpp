#include "repository/run_queue.h"

namespace batch::repository {

QueueEntry Queue::add(StoredRun& run, bool again, bool trust_receipts) {
    if (run.id != 0) remove_run(run.id);
    run.status = Status::queued;
    run.error.clear();
    repository_.store(run);
    const std::vector<Row> added = sql::select(repository_.get_connection(),
                                               "INSERT INTO batchctl_queue (run, again, trust, started, "
                                               "crashes, progress) VALUES (?, ?, ?, 0, 0, 0) "
                                               "RETURNING position",
                                               {run.id, again ? 1 : 0, trust_receipts ? 1 : 0});
    return {added.at(0)["position"].as<std::int64_t>(), run.id, again, trust_receipts};
}

bool Queue::update(const QueueEntry& entry) {
    return sql::execute(repository_.get_connection(),
                        "UPDATE batchctl_queue SET started = ?, crashes = ?, progress = ? WHERE position = ?",
                        {entry.started ? 1 : 0, entry.crash_count, entry.progress, entry.position}) == 1;
}

bool Queue::remove(const QueueEntry& entry) {
    return sql::execute(repository_.get_connection(), "DELETE FROM batchctl_queue WHERE position = ?",
                        {entry.position}) == 1;
}

void Queue::remove_run(std::int64_t id) {
    sql::execute(repository_.get_connection(), "DELETE FROM batchctl_queue WHERE run = ?", {id});
}

std::vector<QueueEntry> Queue::list_entries() {
    std::vector<QueueEntry> entries;
    for (const Row& row :
         sql::select(repository_.get_connection(),
                     "SELECT * FROM batchctl_queue WHERE run IN (SELECT id FROM batchctl_runs) "
                     "ORDER BY position")) {
        const auto get_integer = [&](const char* name) { return row[name].as<std::int64_t>(); };
        entries.push_back({get_integer("position"), get_integer("run"), get_integer("again") != 0,
                           get_integer("trust") != 0, get_integer("started") != 0, get_integer("crashes"),
                           get_integer("progress")});
    }
    return entries;
}

void Queue::record_rejection(StoredRun& run, std::size_t max_retained) {
    run.status = Status::rejected;
    repository_.store(run);
    sql::execute(
        repository_.get_connection(),
        "DELETE FROM batchctl_runs WHERE tenant = ? AND status = 'rejected' AND id <= (SELECT id FROM "
        "batchctl_runs WHERE tenant = ? AND status = 'rejected' ORDER BY id DESC LIMIT 1 OFFSET ?)",
        {run.tenant, run.tenant, max_retained});
}

}  // namespace batch::repository
