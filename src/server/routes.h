#pragma once

#include "server/request_context.h"

namespace batch::job_server {

/// The declaration of an API endpoint. Both the router and the OpenAPI document use it.
struct Route {
    enum class Access { anyone, any_token, tenant, admin };

    std::string_view method;
    std::string_view path;  ///< May contain "{tenant}" and "{id}".
    Access access;
    void (*handler)(RequestContext&);
    std::string_view summary;
    /// The HTTP status codes that the route returns, starting with the success code.
    std::vector<unsigned> statuses;
    /// The response's schema name, with the suffix "[]" for an array, or its media type.
    std::string_view response_schema;
    Names query_parameters{};
    std::string_view request_schema{};
};

const std::vector<Route>& get_routes();
std::string render_openapi_document();

/// Returns the response for the embedded dashboard file at `path`, or nullopt if there is none.
std::optional<Response> find_dashboard_file(std::string_view path);

}  // namespace batch::job_server
