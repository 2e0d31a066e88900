#pragma once

#include "server/http/event_loop.h"
#include "server/run_scheduler.h"

namespace batch::job_server {

/// The context that a route handler receives for a matched and authorized request.
struct RequestContext {
    RunScheduler& scheduler;
    const EventLoop& loop;
    /// A stop request on this source shuts the server down.
    std::stop_source& shutdown_source;

    Request request;
    ResponseCallback respond;
    /// The tenant named in the path, or else the token's tenant. The admin token has no tenant, so this can
    /// be null.
    Tenant* tenant = nullptr;
    std::int64_t id = 0;
    std::map<std::string, std::string> query{};
};

/// Converts an exception from a route handler into an error response.
Response make_error_response(const std::exception_ptr& error);

// The route handlers run on the event loop. Each one either throws or ensures that `context.respond` is
// called.

void submit_run(RequestContext& context);
void list_runs(RequestContext& context);
void show_run(RequestContext& context);
void stop_run(RequestContext& context);
void resume_run(RequestContext& context);
void abandon_run(RequestContext& context);
void replay_run(RequestContext& context);
void list_dead_letters(RequestContext& context);
void show_timeline(RequestContext& context);
void stream_events(RequestContext& context);
void list_jobs(RequestContext& context);

void list_tenants(RequestContext& context);
void show_status(RequestContext& context);
void show_metrics(RequestContext& context);

}  // namespace batch::job_server
