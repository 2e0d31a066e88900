#include "server/server.h"

#include <latch>

#include "server/router.h"

namespace batch::job_server {
namespace {

void serve(const config::ServerSettings& settings, const ServerCallbacks& callbacks) {
    EventLoop loop(settings);
    RunScheduler scheduler(settings, callbacks);
    std::stop_source shutdown_source;
    Router router(settings, scheduler, loop, shutdown_source);

    // The event loop keeps serving clients while the running jobs stop.
    std::latch shutdown_requested(1);
    const std::stop_callback on_shutdown(shutdown_source.get_token(),
                                         [&] { shutdown_requested.count_down(); });
    const std::stop_callback on_signal(callbacks.stop, [&] { shutdown_source.request_stop(); });
    const std::jthread shutdown_thread([&](const std::stop_token& thread_stop) {
        const std::stop_callback on_error(thread_stop, [&] { shutdown_source.request_stop(); });
        shutdown_requested.wait();
        scheduler.shut_down();
        loop.shut_down();
    });
    callbacks.on_ready(loop.get_url());
    loop.run([&](Request request, ResponseCallback respond) {
        router.handle_request(std::move(request), std::move(respond));
    });
}

}  // namespace

extern "C" const void* batch_get_server_module() {
    static const Module module{serve};
    return &module;
}

}  // namespace batch::job_server
