#pragma once

#include <poll.h>

#include <memory>
#include <mutex>

#include "connector/processor_program.h"
#include "os/file_descriptor.h"

namespace batch::connectors {

/// An HttpResponse is the result of a request after all retries. `error` is null, `BadItem`, `Fatal` or
/// `Stopped`.
struct HttpResponse {
    const void* tag = nullptr;
    long status = 0;
    std::string body;
    std::exception_ptr error;
};

/// A ResponseQueue passes responses to the thread that sent the requests. It is thread-safe.
class ResponseQueue {
public:
    ResponseQueue();

    void push(HttpResponse response);
    std::vector<HttpResponse> pop_all();
    /// Returns a descriptor that is readable while the queue is not empty.
    pollfd get_poll_descriptor() const { return {event_descriptor_.get(), POLLIN, 0}; }

private:
    Descriptor event_descriptor_;
    std::mutex mutex_;
    std::vector<HttpResponse> responses_;
};

struct HttpRequest {
    std::string url;
    std::string body;
    std::string idempotency_key;
    const void* tag = nullptr;
    std::shared_ptr<ResponseQueue> response_queue;
};

/// An HttpClient runs one thread that keeps up to `concurrency` requests in flight and retries transient
/// failures. It is thread-safe.
class HttpClient {
public:
    /// `options.method` must be set. `options` and `context` must outlive the client.
    HttpClient(const HttpOptions& options, const connector::Context& context);
    ~HttpClient();

    void send(HttpRequest request);

private:
    class Loop;

    const HttpOptions& options_;
    const connector::Context& context_;
    std::once_flag started_;
    std::unique_ptr<Loop> loop_;
};

}  // namespace batch::connectors
