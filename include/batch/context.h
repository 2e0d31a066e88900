#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "batch/value.h"

namespace batch {

/// The transaction that will also commit the receipt. Valid only during the call that receives it.
class Transaction {
public:
    virtual ~Transaction() = default;

    /// Runs one statement with `arguments` bound in order. Returns the number of rows that it changed.
    virtual std::int64_t execute(std::string_view sql, const std::vector<Value>& arguments = {}) = 0;
    virtual std::vector<Row> query(std::string_view sql, const std::vector<Value>& arguments = {}) = 0;
};

/// The information about its run that a task receives.
struct TaskContext {
    Params params;
    /// Unique to this step of this run, and the same on every attempt.
    std::string idempotency_key;
    std::stop_token stop;
};

/// An item that a job file passes to a C++ processor. Valid only during the call.
class Item {
public:
    virtual ~Item() = default;

    virtual Value operator[](std::string_view column) const = 0;
    /// Sets `column`, which must be listed in the processor's `sets`, to `value`.
    virtual void set(std::string_view column, const Value& value) = 0;
};

}  // namespace batch
