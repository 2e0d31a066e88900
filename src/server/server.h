#pragma once

#include "config/server_file.h"
#include "server/server_callbacks.h"

namespace batch::job_server {

/// The entry point of the `server` module.
struct Module {
    /// Runs the server on the calling thread until it is shut down. Throws `Invalid`, `Refused` or `Fatal` if
    /// the server cannot start.
    void (*serve)(const config::ServerSettings& settings, const ServerCallbacks& callbacks);
};

}  // namespace batch::job_server
