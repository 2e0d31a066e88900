#pragma once

#include "locks/store.h"

namespace batch::locks::redis {

/// The entry point of the `redis` module.
struct Module {
    /// Returns a store that uses Redisson's key layout, so that its locks and Redisson's `RLock` exclude and
    /// notify each other. Throws `Invalid` for an invalid `url` or `options`.
    std::unique_ptr<Store> (*make_store)(const std::string& url, const DatabaseOptions& options);
};

}  // namespace batch::locks::redis
