#pragma once

#include "connector/message_sender.h"
#include "processors/external_processor.h"

namespace batch::connectors {

/// The entry point of the `http` module.
struct ServiceClient {
    /// Updates `scope`, and returns the operation that sends a request for each item. Throws `Invalid`.
    processors::AsyncOperation (*compile_processor)(const spec::Http& http, processors::Scope& scope);

    /// Returns a factory of senders that put up to `chunk_size` items in each request. If `in_order` is true,
    /// a sender has one request in flight at a time. `context` must outlive the factory and its senders.
    /// Throws `Invalid`.
    connector::StatelessOutput::WriterFactory (*make_sender_factory)(const spec::Http& http,
                                                                     const sql::Columns& item,
                                                                     const connector::Context& context,
                                                                     std::size_t chunk_size, bool in_order);
};

}  // namespace batch::connectors
