#pragma once

#include <libpq-fe.h>

#include <string>
#include <string_view>

#include "sql/connection.h"

namespace batch::postgres {

/// Throws the exception that corresponds to the SQLSTATE of `error`. `connection_lost` indicates that the
/// session has ended.
[[noreturn]] void throw_error(const PGresult& error, bool connection_lost);
[[noreturn]] void throw_connect_error(std::string_view verbose_message);
bool ends_session(const PGresult& error);

/// Returns the first line of the libpq message `message`.
std::string get_first_line(std::string_view message);

/// Reports a value that the input function of its type rejected.
class InvalidInput : public BadItem {
public:
    InvalidInput(const std::string& message, std::string error_context)
        : BadItem(message), context(std::move(error_context)) {}

    /// The server's CONTEXT field, which identifies the rejected value.
    std::string context;
};

}  // namespace batch::postgres
