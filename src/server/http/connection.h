#pragma once

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <list>

#include "core/clock.h"
#include "server/http/event_loop.h"

namespace batch::job_server {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

class Connection {
public:
    virtual ~Connection() = default;
    virtual void close() = 0;
};

/// The state that all connections share. Only the event loop thread may access it.
struct ConnectionContext {
    Duration request_timeout;
    Duration idle_timeout;
    std::optional<asio::ssl::context> tls{};
    Handler handler{};
    TrafficStats traffic{};
    /// Exactly one of these lists owns each connection. `waiting` holds those that wait for the client,
    /// longest wait first. `busy` holds those whose response is pending.
    std::list<std::shared_ptr<Connection>> waiting{};
    std::list<std::shared_ptr<Connection>> busy{};
};

void open_connection(ConnectionContext& context, Socket socket);

}  // namespace batch::job_server
