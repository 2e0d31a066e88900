#include "server/http/connection.h"

#include <boost/asio/dispatch.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <tuple>

namespace batch::job_server {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using namespace std::chrono_literals;
using ErrorCode = boost::system::error_code;

constexpr std::uint32_t max_header_bytes = 8 << 10;
constexpr std::size_t max_body_bytes = 64 << 10;
constexpr std::size_t read_size = 1 << 10;
constexpr auto stream_poll_interval = 200ms;
/// The delay after a 429 response. It prevents a client that ignores Retry-After from monopolizing the event
/// loop.
constexpr auto rejection_delay = 50ms;

/// Parses an HTTP request, and stores only the header fields that the server uses.
class RequestParser final : public http::basic_parser<true> {
public:
    RequestParser() {
        header_limit(max_header_bytes);
        body_limit(max_body_bytes);
        eager(true);
    }

    Request request;
    bool expects_continue = false;

private:
    using View = beast::string_view;
    using Length = boost::optional<std::uint64_t>;

    void on_request_impl(http::verb, View method, View target, int, ErrorCode&) override {
        request.method = method;
        request.target = target;
    }
    void on_field_impl(http::field field, View, View value, ErrorCode&) override {
        if (field == http::field::authorization) request.authorization = value;
        if (field == http::field::expect) expects_continue = true;
    }
    std::size_t on_body_impl(View fragment, ErrorCode&) override {
        return request.body.append(fragment), fragment.size();
    }
    std::size_t on_chunk_body_impl(std::uint64_t, View fragment, ErrorCode& code) override {
        return on_body_impl(fragment, code);
    }
    void on_response_impl(int, View, int, ErrorCode&) override {}
    void on_header_impl(ErrorCode&) override {}
    void on_body_init_impl(const Length&, ErrorCode&) override {}
    void on_chunk_header_impl(std::uint64_t, View, ErrorCode&) override {}
    void on_finish_impl(ErrorCode&) override {}
};

Problem make_parse_problem(const ErrorCode& code) {
    if (code == http::error::body_limit) return {413, "a request's body may be at most 64 KB"};
    if (code == http::error::header_limit) return {431, "a request's line and headers may be at most 8 KB"};
    return {400, "this is not a valid HTTP request: " + code.message()};
}

template <class Stream>
class Session final : public Connection, public std::enable_shared_from_this<Session<Stream>> {
public:
    template <class... Arguments>
    explicit Session(ConnectionContext& context, Arguments&&... arguments)
        : context_(context),
          stream_(std::forward<Arguments>(arguments)...),
          timeout_timer_(get_executor()),
          delay_timer_(get_executor()) {}

    void start() {
        list_position_ = list_->insert(list_->end(), this->shared_from_this());
        ++context_.traffic.connection_count;
        if constexpr (std::is_same_v<Stream, Socket>) {
            await_request();
        } else {
            set_timeout(context_.request_timeout);
            stream_.async_handshake(asio::ssl::stream_base::server,
                                    make_completion_handler([this] { await_request(); }));
        }
    }

    void close() override {
        if (std::exchange(closed_, true)) return;
        ErrorCode ignored;
        stream_.lowest_layer().close(ignored);
        timeout_timer_.cancel();
        delay_timer_.cancel();
        --context_.traffic.connection_count;
        list_->erase(list_position_);
    }

private:
    Executor get_executor() { return stream_.lowest_layer().get_executor(); }

    /// Returns a completion handler that calls `next` on success and closes the connection on error.
    template <class Next>
    auto make_completion_handler(Next next) {
        return [self = this->shared_from_this(), next](const ErrorCode& code, [[maybe_unused]] auto... size) {
            if (code || self->closed_) return self->close();
            if constexpr (std::is_invocable_v<Next>) {
                next();
            } else {
                next(size...);
            }
        };
    }

    /// Returns a function that any thread may call. It invokes `method` on the event loop if the connection
    /// is still open.
    template <class... Arguments>
    auto bind_to_event_loop(void (Session::*method)(Arguments...)) {
        return [weak = this->weak_from_this(), loop = get_executor(), method](Arguments... arguments) {
            asio::dispatch(loop, [weak, method, ... captured = std::move(arguments)]() mutable {
                const auto self = weak.lock();
                if (self && !self->closed_) ((*self).*method)(std::move(captured)...);
            });
        };
    }

    void move_to_list(std::list<std::shared_ptr<Connection>>& list) {
        list.splice(list.end(), *std::exchange(list_, &list), list_position_);
    }

    /// Sets the deadline at which the connection closes to `duration` from now. The timer is rearmed only if
    /// it would otherwise expire after the deadline.
    void set_timeout(Clock::duration duration) {
        deadline_ = Clock::now() + duration;
        if (deadline_ < timer_expiry_) arm_timeout_timer();
    }

    void arm_timeout_timer() {
        timeout_timer_.expires_at(timer_expiry_ = deadline_);
        timeout_timer_.async_wait([self = this->shared_from_this()](const ErrorCode& code) {
            if (!code && !self->closed_)
                Clock::now() >= self->deadline_ ? self->close() : self->arm_timeout_timer();
        });
    }

    void await_request() {
        move_to_list(context_.waiting);
        parser_.emplace();
        if (input_.capacity() > read_size) input_.shrink_to_fit();
        if (output_.capacity() > 4 * read_size) std::string().swap(output_);
        request_started_ = false;
        set_timeout(context_.idle_timeout);
        parse();
    }

    void parse() {
        if (input_.size() > 0 && !std::exchange(request_started_, true))
            set_timeout(context_.request_timeout);
        ErrorCode code;
        while (!code && input_.size() > 0 && !parser_->is_done())
            input_.consume(parser_->put(input_.data(), code));
        // The parser does not limit the length of a chunk header line, so the limit is enforced here.
        if (code == http::error::need_more)
            code = input_.size() > max_header_bytes ? http::error::header_limit : ErrorCode();
        if (code) return reject_request(make_parse_problem(code));
        if (parser_->is_done()) return handle_request();
        if (parser_->is_header_done() && std::exchange(parser_->expects_continue, false))
            return write("HTTP/1.1 100 Continue\r\n\r\n", [this] { parse(); });
        stream_.async_read_some(input_.prepare(read_size), make_completion_handler([this](std::size_t size) {
                                    input_.commit(size);
                                    parse();
                                }));
    }

    void reject_request(const Problem& problem) {
        keep_alive_ = is_head_request_ = false;
        send_response(problem.to_response());
    }

    void handle_request() {
        move_to_list(context_.busy);
        set_timeout(24h * 365);
        keep_alive_ = parser_->keep_alive();
        is_head_request_ = parser_->request.method == "HEAD";
        if (is_head_request_) parser_->request.method = "GET";
        context_.handler(std::move(parser_->request), bind_to_event_loop(&Session::send_response));
    }

    template <class Next>
    void write(std::string text, Next next) {
        output_ = std::move(text);
        const auto on_write_progress = [this](const ErrorCode& code, std::size_t) {
            set_timeout(context_.request_timeout);
            return code ? 0 : max_body_bytes;
        };
        asio::async_write(stream_, asio::buffer(output_), on_write_progress, make_completion_handler(next));
    }

    template <class Next>
    void schedule_after(Clock::duration duration, Next next) {
        set_timeout(duration + context_.request_timeout);
        delay_timer_.expires_after(duration);
        delay_timer_.async_wait(make_completion_handler(next));
    }

    void send_response(Response response) {
        ++context_.traffic.response_counts[response.status];
        keep_alive_ = keep_alive_ && !response.stream_source;
        std::string text = format_response_head(response, keep_alive_);
        if (!is_head_request_) text += response.body;
        if (!is_head_request_) stream_source_ = std::move(response.stream_source);
        write(std::move(text), [this, rejected = response.status == 429] {
            if (stream_source_) return request_stream_data();
            if (!keep_alive_) return start_lingering_close();
            rejected ? schedule_after(rejection_delay, [this] { await_request(); }) : await_request();
        });
    }

    void request_stream_data() {
        set_timeout(context_.idle_timeout);
        stream_source_(bind_to_event_loop(&Session::send_stream_data));
    }

    void send_stream_data(std::string fragment, bool last) {
        write(std::move(fragment), [this, last] {
            last ? start_lingering_close()
                 : schedule_after(stream_poll_interval, [this] { request_stream_data(); });
        });
    }

    /// Shuts down the output and discards remaining input. Closing a socket with unread input resets the
    /// connection, which could make the client lose the response.
    void start_lingering_close() {
        move_to_list(context_.waiting);
        set_timeout(1s);
        const auto end_output = [this] {
            ErrorCode ignored;
            stream_.lowest_layer().shutdown(Socket::shutdown_send, ignored);
            discard_input();
        };
        if constexpr (std::is_same_v<Stream, Socket>) {
            end_output();
        } else {
            stream_.async_shutdown(make_completion_handler(end_output));
        }
    }

    void discard_input() {
        stream_.async_read_some(input_.prepare(max_header_bytes),
                                make_completion_handler([this] { discard_input(); }));
    }

    ConnectionContext& context_;
    Stream stream_;
    std::list<std::shared_ptr<Connection>>* list_ = &context_.waiting;
    std::list<std::shared_ptr<Connection>>::iterator list_position_;
    Timer timeout_timer_;
    Timer delay_timer_;
    Clock::time_point deadline_;
    Clock::time_point timer_expiry_ = Clock::time_point::max();

    beast::flat_buffer input_;
    std::optional<RequestParser> parser_;
    std::string output_;
    std::function<void(StreamCallback)> stream_source_;
    bool request_started_ = false;
    bool keep_alive_ = false;
    bool is_head_request_ = false;
    bool closed_ = false;
};

}  // namespace

void open_connection(ConnectionContext& context, Socket socket) {
    ErrorCode ignored;
    std::ignore = socket.set_option(asio::ip::tcp::no_delay(true), ignored);
    if (context.tls)
        return std::make_shared<Session<asio::ssl::stream<Socket>>>(context, std::move(socket), *context.tls)
            ->start();
    std::make_shared<Session<Socket>>(context, std::move(socket))->start();
}

}  // namespace batch::job_server
