#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace batch {

/// The base class of all library exceptions. Any other exception from user code is treated as `Fatal`.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Indicates that the operation may succeed later. The engine retries it with backoff.
class Transient : public Error {
public:
    using Error::Error;
};

/// Indicates that an item is invalid and a retry cannot succeed. The step skips up to `skip_limit` such
/// items, and then fails.
class BadItem : public Error {
public:
    using Error::Error;
};

/// Indicates that the step cannot continue. The run can be resumed.
class Fatal : public Error {
public:
    using Error::Error;
};

/// Indicates that the job or the request is invalid.
class Invalid : public Error {
public:
    explicit Invalid(const std::string& message, std::string missing = {})
        : Error(message), missing_(std::move(missing)) {}

    /// Returns the name of the missing file, table or column that caused the error, or an empty string.
    const std::string& missing() const { return missing_; }

private:
    std::string missing_;
};

/// The run is already completed, is already running, or is unsafe to resume. Nothing ran.
class Refused : public Error {
public:
    using Error::Error;
};

/// Indicates that a stop request interrupted a wait. Throw it from a task to give the run the status
/// `stopped`.
class Stopped : public Error {
public:
    Stopped() : Error("stopped") {}
};

}  // namespace batch
