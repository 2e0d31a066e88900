#include "server/http/message.h"

#include <fmt/format.h>

#include <boost/beast/http/status.hpp>

#include "app/report/json_output.h"

namespace batch::job_server {
namespace {

std::string_view get_reason_phrase(unsigned status) {
    const auto reason = boost::beast::http::obsolete_reason(static_cast<boost::beast::http::status>(status));
    return {reason.data(), reason.size()};
}

}  // namespace

Response Problem::to_response() const {
    const Row document{
        {{"title", std::string(get_reason_phrase(status))}, {"status", status}, {"detail", what()}}};
    Response response{status, app::to_json(document), "application/problem+json"};
    if (status == 401) response.headers = "WWW-Authenticate: Bearer\r\n";
    if (status == 429 || status == 503) response.headers = "Retry-After: 1\r\n";
    return response;
}

std::string format_response_head(const Response& response, bool keep_alive) {
    return fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n"
        "Connection: {}\r\n{}{}\r\n",
        response.status, get_reason_phrase(response.status), response.content_type,
        keep_alive ? "keep-alive" : "close", response.headers,
        response.stream_source ? "" : "Content-Length: " + std::to_string(response.body.size()) + "\r\n");
}

}  // namespace batch::job_server
