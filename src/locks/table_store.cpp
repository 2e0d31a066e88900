#include "locks/table_store.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/binary_encoding.h"
#include "core/text.h"
#include "drivers/driver_selection.h"
#include "repository/run_locks.h"
#include "sql/connection_pool.h"
#include "sql/query.h"

namespace batch::locks {
namespace {

/// Names are stored in hexadecimal, so they may contain any bytes. Times are microseconds since the Unix
/// epoch.
constexpr std::string_view schema_script = R"(
CREATE TABLE batchctl_locks (name TEXT NOT NULL PRIMARY KEY, owner TEXT NOT NULL, token BIGINT NOT NULL,
  expires_at BIGINT NOT NULL, description TEXT NOT NULL, seat TEXT NOT NULL){clustered};
CREATE TABLE batchctl_lock_lines (name TEXT NOT NULL, owner TEXT NOT NULL, ticket BIGINT NOT NULL,
  PRIMARY KEY (name, owner)){clustered};
CREATE TABLE batchctl_lock_tokens (token BIGINT NOT NULL);
INSERT INTO batchctl_lock_tokens VALUES (0);
)";

std::string format_name_list(const Names& names) {
    std::string list = "[";
    for (const std::string& name : names) list += (list.size() > 1 ? ",\"" : "\"") + encode_hex(name) + '"';
    return list + "]";
}

std::string decode_hex(const std::string& digits) {
    std::string bytes;
    for (std::size_t offset = 0; offset < digits.size(); offset += 2)
        bytes += static_cast<char>(std::stoi(digits.substr(offset, 2), nullptr, 16));
    return bytes;
}

int get_channel_number(const std::string& name) {
    unsigned sum = 0;
    for (const char byte : name) sum = sum * 31 + static_cast<unsigned char>(byte);
    return static_cast<int>(sum % drivers::Notifier::channel_count);
}

LockHolder parse_holder(const Row& row) {
    return {decode_hex(sql::get_chars(row["name"])), sql::get_chars(row["owner"]),
            sql::get_chars(row["description"]), row["token"].as<std::int64_t>(),
            Duration(row["remaining"].as<std::int64_t>())};
}

/// A connection with cached statements. Names in braces in the SQL are placeholders for dialect-specific
/// syntax.
class Session {
public:
    explicit Session(std::unique_ptr<sql::Connection> connection) : connection_(std::move(connection)) {}

    sql::Connection& get_connection() { return *connection_; }

    std::string render_sql(std::string_view text) const {
        const bool server = connection_->get_traits().remote;
        return fmt::format(
            fmt::runtime(text), fmt::arg("clustered", server ? "" : " WITHOUT ROWID"),
            fmt::arg("greatest", server ? "greatest" : "max"),
            fmt::arg("names", server ? "json_array_elements_text(CAST(? AS json))" : "json_each(?)"),
            fmt::arg("now", server ? "CAST(extract(epoch FROM statement_timestamp()) * 1000000 AS bigint)"
                                   : "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"),
            // If a crash loses a release, the lock is only held until its lease expires.
            fmt::arg("unsynced", server ? "set_config('synchronous_commit', 'off', true)" : "0"),
            // A process that is suspended inside the transaction would block every lock.
            fmt::arg("watchdog",
                     server ? "set_config('idle_in_transaction_session_timeout', '2s', true)" : "0"));
    }

    /// `text` must be a string literal, because its address is the cache key.
    std::vector<Row> fetch_rows(const char* text, const std::vector<Value>& arguments) {
        return get_query(text).fetch_rows(sql::make_views(arguments));
    }
    std::size_t execute(const char* text, const std::vector<Value>& arguments) {
        return static_cast<std::size_t>(get_query(text).execute(sql::make_views(arguments)));
    }

private:
    sql::Query& get_query(const char* text) {
        const auto found = queries_.find(text);
        if (found != queries_.end()) return found->second;
        return queries_.try_emplace(text, *connection_, render_sql(text)).first->second;
    }

    const std::unique_ptr<sql::Connection> connection_;
    std::map<const char*, sql::Query> queries_;
};

/// The holders and waiters that block a claim, and the claim's membership in the wait queues.
struct ClaimStatus {
    std::optional<Refusal> refusal;
    bool in_blocking_queue = false;
    bool in_any_queue = false;
    std::set<std::string> expired_session_tags;
};

ClaimStatus get_claim_status(Session& session, const Claim& claim, const QueuePosition& queue_position,
                             const std::string& names) {
    ClaimStatus found;
    // For each name, the query returns its holder and then its waiters in ticket order.
    for (const Row& row : session.fetch_rows(
             "SELECT name, 0 AS waits, token, owner, expires_at - {now} AS remaining, description, seat "
             "FROM batchctl_locks WHERE name IN (SELECT value FROM {names}) UNION ALL "
             "SELECT name, 1, ticket, owner, 0, '', '' FROM batchctl_lock_lines "
             "WHERE name IN (SELECT value FROM {names}) ORDER BY 1, 2, 3",
             {names, names})) {
        LockHolder other = parse_holder(row);
        const bool is_waiter = row["waits"].as<int>() == 1;
        if (other.owner == claim.owner) {
            found.in_any_queue |= is_waiter;
            found.in_blocking_queue |= is_waiter && found.refusal && found.refusal->holder.name == other.name;
        } else if (found.refusal) {
            found.refusal->waiters_ahead +=
                found.refusal->holder.name == other.name && !found.in_blocking_queue ? 1 : 0;
        } else if (!is_waiter && other.left > Duration()) {
            found.refusal = {std::move(other), sql::get_chars(row["seat"]), {}, queue_position.ticket};
        } else if (!is_waiter) {
            found.expired_session_tags.insert(sql::get_chars(row["seat"]));
        } else if (queue_position.should_enqueue &&
                   (queue_position.ticket == 0 || other.token < queue_position.ticket)) {
            found.refusal = {{other.name, {}, {}}, {}, other.owner, queue_position.ticket};
        }
    }
    return found;
}

void remove_waiter(Session& session, const std::string& owner) {
    session.execute("DELETE FROM batchctl_lock_lines WHERE owner = ?", {owner});
}

std::variant<Granted, Refusal> try_acquire_in_session(Session& session, const Claim& claim,
                                                      const QueuePosition& queue_position) {
    const std::string names = format_name_list(claim.names);
    if (!queue_position.waiter_to_remove.empty()) remove_waiter(session, queue_position.waiter_to_remove);
    if (queue_position.ticket != 0 && !queue_position.is_first) {
        // Most notified waiters are not first in the queue. Checking without a write avoids blocking the
        // first.
        const ClaimStatus status = get_claim_status(session, claim, queue_position, names);
        if (status.in_blocking_queue) return *status.refusal;
    }
    sql::Transaction transaction(session.get_connection());
    // The token row serializes claims. Using the clock keeps tokens increasing after a restore from a backup.
    const auto token = session
                           .fetch_rows(
                               "UPDATE batchctl_lock_tokens SET token = {greatest}(token, {now}, ?) + 1 "
                               "RETURNING token, {watchdog}",
                               {claim.token_lower_bound})
                           .at(0)["token"]
                           .as<std::int64_t>();
    ClaimStatus found = get_claim_status(session, claim, queue_position, names);
    if (found.refusal) {
        if (!queue_position.should_enqueue || found.in_blocking_queue) return *found.refusal;
        if (queue_position.ticket == 0) found.refusal->ticket = token;
        session.execute("INSERT INTO batchctl_lock_lines VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                        {encode_hex(found.refusal->holder.name), claim.owner, found.refusal->ticket});
        transaction.commit();
        return *found.refusal;
    }
    if (found.in_any_queue) remove_waiter(session, claim.owner);
    const std::size_t acquired_count = session.execute(
        "INSERT INTO batchctl_locks SELECT value, ?, ?, {now} + ?, ?, ? FROM {names} WHERE true "
        "ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, token = excluded.token, "
        "expires_at = excluded.expires_at, description = excluded.description, seat = excluded.seat "
        "WHERE batchctl_locks.expires_at <= {now} OR batchctl_locks.owner = excluded.owner",
        {claim.owner, token, claim.lease.count(), claim.description, claim.session_tag, names});
    if (acquired_count != claim.names.size()) throw Transient("a lock was renewed just as its lease ended");
    transaction.commit();
    return Granted{token, {found.expired_session_tags.begin(), found.expired_session_tags.end()}};
}

class TableStore final : public Store {
public:
    explicit TableStore(spec::Datasource datasource)
        : datasource_(std::move(datasource)), sessions_([this] { return open(); }) {}

    std::variant<Granted, Refusal> try_acquire(const Claim& claim,
                                               const QueuePosition& queue_position) override {
        return sessions_.run_with_resource(
            [&](Session& session) { return try_acquire_in_session(session, claim, queue_position); });
    }

    bool renew(const Claim& claim) override {
        return claim.names.size() == sessions_.run_with_resource([&](Session& session) {
            return session.execute(
                "UPDATE batchctl_locks SET expires_at = {now} + ? "
                "WHERE name IN (SELECT value FROM {names}) AND owner = ? AND expires_at > {now}",
                {claim.lease.count(), format_name_list(claim.names), claim.owner});
        });
    }

    bool release(const Names& names, const std::string& owner) override {
        const std::vector<Row> deleted_rows = sessions_.run_with_resource([&](Session& session) {
            return session.fetch_rows(
                "DELETE FROM batchctl_locks WHERE name IN (SELECT value FROM {names}) AND owner = ? "
                "RETURNING expires_at - {now} AS remaining, {unsynced}",
                {format_name_list(names), owner});
        });
        std::set<int> numbers;
        for (const std::string& name : names) numbers.insert(get_channel_number(name));
        notifier_->notify(numbers);
        return deleted_rows.size() == names.size() &&
               deleted_rows.front()["remaining"].as<std::int64_t>() > 0;
    }

    void leave_wait_queues(const Claim& claim) override {
        sessions_.run_with_resource(
            [&](Session& session) { return remove_waiter(session, claim.owner), true; });
    }

    std::unique_ptr<Subscription> subscribe(const std::string& name) override {
        return notifier_->subscribe(get_channel_number(name));
    }

    std::vector<LockHolder> list_holders() override {
        std::vector<LockHolder> found;
        if (!drivers::database_exists(datasource_)) return found;
        for (const Row& row : sessions_.run_with_resource([](Session& session) {
                 return session.fetch_rows(
                     "SELECT *, expires_at - {now} AS remaining FROM batchctl_locks WHERE expires_at > {now}",
                     {});
             }))
            found.push_back(parse_holder(row));
        return found;
    }

private:
    std::unique_ptr<Session> open() {
        const std::scoped_lock lock(open_mutex_);
        const sql::Connect connect =
            drivers::make_connector(datasource_, {.create = true, .is_internal = true});
        if (!notifier_) prepare(connect);
        auto session = std::make_unique<Session>(connect(sql::Purpose::script));
        // A power failure terminates every holder on the host, so a lock in a file need not survive one.
        if (!drivers::is_network_database(datasource_))
            sql::execute(session->get_connection(), "PRAGMA synchronous = NORMAL");
        return session;
    }

    void prepare(const sql::Connect& connect) {
        // Lock before opening the file, because only the first connection can set its journal mode.
        std::optional<repository::Ownership> ownership;
        if (!drivers::is_network_database(datasource_))
            ownership.emplace(drivers::make_locks(datasource_)).lock_schema();
        Session session(connect(sql::Purpose::write));
        sql::Connection& connection = session.get_connection();
        std::unique_ptr<drivers::Notifier> notifier = drivers::make_notifier(datasource_);
        if (!connection.has_table("batchctl_lock_tokens")) {
            sql::Transaction transaction(connection, "lock tables");
            if (!connection.has_table("batchctl_lock_tokens"))
                connection.for_each_statement(session.render_sql(schema_script), sql::get_empty_params(),
                                              [](sql::Statement& statement) { statement.execute({}); });
            transaction.commit();
        }
        notifier_ = std::move(notifier);
    }

    const spec::Datasource datasource_;
    std::mutex open_mutex_;
    /// Set before the first session is leased.
    std::unique_ptr<drivers::Notifier> notifier_;
    sql::Pool<Session> sessions_;
};

}  // namespace

std::unique_ptr<Store> make_table_store(const spec::Datasource& datasource) {
    if (drivers::get_location(datasource).starts_with("mysql:"))
        throw Invalid("locks are kept in Redis, PostgreSQL or SQLite, and not in MySQL");
    // The locks use a separate file, so that they never wait for an unrelated write or sync.
    if (!drivers::is_network_database(datasource))
        return std::make_unique<TableStore>(drivers::make_datasource(
            "sqlite:" + drivers::get_location(datasource) + "-leases", {}, datasource.options));
    return std::make_unique<TableStore>(datasource);
}

}  // namespace batch::locks
