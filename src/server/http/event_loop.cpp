#include "server/http/event_loop.h"

#include <fmt/format.h>

#include <boost/asio/post.hpp>
#include <tuple>

#include "core/text.h"
#include "os/file_descriptor.h"
#include "server/http/connection.h"

namespace batch::job_server {
namespace {

using namespace std::chrono_literals;
using ErrorCode = boost::system::error_code;

/// Raises the file descriptor limit to its maximum. Returns the connection limit, which reserves some
/// descriptors for jobs.
std::size_t compute_max_connections() {
    const std::size_t limit = raise_descriptor_limit(SIZE_MAX);
    return limit - std::min<std::size_t>(limit / 2, 4096);
}

asio::ssl::context make_tls_context(const config::ServerSettings& settings) {
    asio::ssl::context tls(asio::ssl::context::tls_server);
    SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
    SSL_CTX_set_mode(tls.native_handle(), SSL_MODE_RELEASE_BUFFERS);
    // Without this callback, OpenSSL would prompt for a passphrase on the terminal.
    tls.set_password_callback(
        [](std::size_t, asio::ssl::context::password_purpose) { return std::string(); });
    ErrorCode code;
    const auto throw_on_error = [&](const char* file_kind, const std::string& path) {
        if (!code) return;
        throw Invalid(fmt::format("{}: cannot use the {} {}: {}", settings.tls_source_location, file_kind,
                                  quoted(path),
                                  std::filesystem::exists(path) ? code.message() : "there is no such file"));
    };
    std::ignore = tls.use_certificate_chain_file(settings.certificate, code);
    throw_on_error("certificate", settings.certificate);
    std::ignore = tls.use_private_key_file(settings.key, asio::ssl::context::pem, code);
    if (!code && SSL_CTX_check_private_key(tls.native_handle()) != 1) code = asio::error::invalid_argument;
    throw_on_error("key", settings.key);
    return tls;
}

}  // namespace

class EventLoop::State {
public:
    explicit State(const config::ServerSettings& settings)
        : context{settings.request_timeout, settings.idle_timeout} {
        if (!settings.certificate.empty()) context.tls = make_tls_context(settings);
        const asio::ip::tcp::endpoint endpoint(asio::ip::make_address(settings.listen.host),
                                               settings.listen.port);
        try {
            acceptor = {io.get_executor(), endpoint};
        } catch (const boost::system::system_error& error) {
            throw Fatal(fmt::format("cannot listen on port {} of {}: {}", endpoint.port(),
                                    settings.listen.host, error.code().message()));
        }
    }

    void accept() {
        acceptor.async_accept([this](const ErrorCode& code, Socket socket) {
            if (!acceptor.is_open()) return;
            // At the connection limit, the connection that has waited longest for its client is evicted.
            const bool out_of_files = code == asio::error::no_descriptors;
            if ((out_of_files || context.traffic.connection_count >= max_connections_) &&
                !context.waiting.empty())
                std::shared_ptr(context.waiting.front())->close();
            if (!code && context.traffic.connection_count < max_connections_)
                open_connection(context, std::move(socket));
            if (!code) return accept();
            timer_.expires_after(10ms);
            timer_.async_wait([this](const ErrorCode&) { accept(); });
        });
    }

    void drain_connections(Clock::time_point deadline) {
        acceptor.close();
        if (context.busy.empty() || Clock::now() >= deadline) return io.stop();
        timer_.expires_after(10ms);
        timer_.async_wait([this, deadline](const ErrorCode&) { drain_connections(deadline); });
    }

    asio::io_context io{1};
    ConnectionContext context;
    asio::basic_socket_acceptor<asio::ip::tcp, Executor> acceptor{io.get_executor()};

private:
    const std::size_t max_connections_ = compute_max_connections();
    Timer timer_{io.get_executor()};
};

EventLoop::EventLoop(const config::ServerSettings& settings) : state_(std::make_unique<State>(settings)) {}

EventLoop::~EventLoop() = default;

std::string EventLoop::get_url() const {
    const auto endpoint = state_->acceptor.local_endpoint();
    const std::string host = endpoint.address().to_string();
    return fmt::format("{}://{}:{}", state_->context.tls ? "https" : "http",
                       endpoint.address().is_v6() ? "[" + host + "]" : host, endpoint.port());
}

const TrafficStats& EventLoop::get_traffic_stats() const {
    return state_->context.traffic;
}

void EventLoop::run(Handler handler) {
    state_->context.handler = std::move(handler);
    state_->accept();
    state_->io.run();
}

void EventLoop::shut_down() {
    asio::post(state_->io, [this] { state_->drain_connections(Clock::now() + 1s); });
}

}  // namespace batch::job_server
