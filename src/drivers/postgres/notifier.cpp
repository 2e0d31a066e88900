#include "drivers/postgres/notifier.h"

#include "drivers/postgres/session.h"
#include "os/file_descriptor.h"

namespace batch::postgres {
namespace {

/// Processes of every release that share a database must use the same channel names.
std::string format_channel_name(int channel) {
    return "batchctl_bell_" + std::to_string(channel);
}

class SessionSubscription final : public drivers::Notifier::Subscription {
public:
    SessionSubscription(network::Pool& pool, int channel) : lease_(pool, false, {}) {
        lease_->stop = {};
        lease_->run({"LISTEN " + format_channel_name(channel)});
    }
    SessionSubscription(const SessionSubscription&) = delete;
    SessionSubscription& operator=(const SessionSubscription&) = delete;

    ~SessionSubscription() override {
        try {
            if (!lease_->broken) lease_->run({"UNLISTEN *"});
            consume_notifications();
        } catch (const Error&) {
            lease_->broken = true;
        }
    }

    void wait(Clock::time_point deadline, const std::stop_token& stop) override {
        if (consume_notifications() || !wait_readable(lease_->get_socket(), deadline, stop)) return;
        lease_->broken = PQconsumeInput(get_connection()) == 0;
        if (lease_->broken) throw Transient("the connection to PostgreSQL was lost");
        consume_notifications();
    }

private:
    PGconn* get_connection() const { return static_cast<Session&>(*lease_).get(); }

    bool consume_notifications() const {
        bool received = false;
        for (; PGnotify* notice = PQnotifies(get_connection()); received = true) PQfreemem(notice);
        return received;
    }

    const network::Pool::Lease lease_;
};

class ChannelNotifier final : public drivers::Notifier {
public:
    explicit ChannelNotifier(std::shared_ptr<network::Pool> pool) : pool_(std::move(pool)) {
        const network::Pool::Lease lease(*pool_, false, {});
        if (static_cast<const Session&>(*lease).is_pooled())
            throw Invalid(
                "a lock's waiters are notified through their sessions, so its store must be reached "
                "directly and not through a pooler");
    }

    void notify(const std::set<int>& channels) override {
        Names statements;
        for (const int channel : channels) statements.push_back("NOTIFY " + format_channel_name(channel));
        const network::Pool::Lease lease(*pool_, false, {});
        lease->stop = {};
        lease->run(statements);
    }

    std::unique_ptr<Subscription> subscribe(int channel) override {
        return std::make_unique<SessionSubscription>(*pool_, channel);
    }

private:
    const std::shared_ptr<network::Pool> pool_;
};

}  // namespace

std::unique_ptr<drivers::Notifier> make_notifier(const std::shared_ptr<network::Pool>& pool) {
    return std::make_unique<ChannelNotifier>(pool);
}

}  // namespace batch::postgres
