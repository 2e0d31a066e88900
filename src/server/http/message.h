#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace batch::job_server {

struct Request {
    std::string method;
    std::string target;
    std::string authorization;
    std::string body;
};

/// Receives the next fragment of a streamed response, which may be empty, and whether it is the last. Any
/// thread may call it, at most once.
using StreamCallback = std::function<void(std::string part, bool last)>;

struct Response {
    unsigned status = 200;
    std::string body{};
    const char* content_type = "application/json";
    /// Complete header lines, each terminated by CRLF. They must not contain client-provided text.
    std::string headers{};
    /// If this is set, the response is streamed, and the connection calls it several times a second for the
    /// next fragment.
    std::function<void(StreamCallback)> stream_source{};
};

/// Sends the response, unless the client has disconnected. Any thread may call it, at most once.
using ResponseCallback = std::function<void(Response)>;
/// Handles a request. It runs on the event loop, so it must not block.
using Handler = std::function<void(Request, ResponseCallback)>;

/// An exception that rejects a request with an HTTP error status.
class Problem : public std::runtime_error {
public:
    Problem(unsigned status_code, const std::string& detail)
        : std::runtime_error(detail), status(status_code) {}

    /// Returns the error as an RFC 9457 problem details response.
    Response to_response() const;

    unsigned status;
};

/// Returns the status line and the headers of `response`.
std::string format_response_head(const Response& response, bool keep_alive);

}  // namespace batch::job_server
