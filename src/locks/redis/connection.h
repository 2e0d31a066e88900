#pragma once

#include <hiredis.h>

#include <memory>
#include <string_view>
#include <vector>

#include "batch/error.h"
#include "core/clock.h"

namespace batch::locks::redis {

struct Address {
    /// Parses `url`, which has the form "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]". Throws `Invalid`
    /// with a message that never includes `url`.
    Address(const std::string& url, const DatabaseOptions& options);

    std::string get_display_url() const { return "redis://" + host + ":" + std::to_string(port); }

    std::string host;
    int port = 6379;
    std::string user;
    std::string password;
    std::string database;
    Duration connect_timeout;
    Duration reply_timeout;
};

/// The connection was closed, possibly while it was idle.
class ConnectionClosed : public Transient {
public:
    using Transient::Transient;
};

using CommandArguments = std::vector<std::string_view>;

/// A Redis connection, used by one thread at a time. It must not be used after it has thrown.
class Connection {
public:
    struct Deleter {
        void operator()(redisReply* reply) const { freeReplyObject(reply); }
        void operator()(redisContext* context) const { redisFree(context); }
    };
    using Reply = std::unique_ptr<redisReply, Deleter>;

    /// `address` must outlive the Connection.
    explicit Connection(const Address& address);

    void send(const CommandArguments& command);
    Reply receive();
    Reply call(const CommandArguments& command) { return send(command), receive(); }
    /// Runs the Lua script `source`, which must be a string literal because its address is the cache key.
    Reply evaluate(const char* source, const Names& keys, const CommandArguments& arguments);

    /// Discards the buffered replies. Returns whether there were any.
    bool discard_replies();
    /// Blocks until data arrives or `deadline` passes. Throws `Stopped` on a stop request.
    void wait(Clock::time_point deadline, const std::stop_token& stop);

private:
    [[noreturn]] void throw_io_error(int error) const;

    const Address& address_;
    std::unique_ptr<redisContext, Deleter> context_;
    /// Each script that this connection has loaded, with its digest.
    std::vector<std::pair<const char*, std::string>> scripts_;
    std::string request_;
};

inline std::string get_text(const redisReply* reply) {
    return {reply->str, reply->len};
}

}  // namespace batch::locks::redis
