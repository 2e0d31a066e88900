#include "drivers/postgres/errors.h"

#include <algorithm>

#include "core/text.h"
#include "drivers/network/session.h"

namespace batch::postgres {
namespace {

constexpr auto npos = std::string_view::npos;

std::string_view get_error_field(const PGresult& error, int code) {
    const char* text = PQresultErrorField(&error, code);
    return text != nullptr ? text : "";
}

bool has_any_prefix(std::string_view state, std::initializer_list<std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(),
                       [&](std::string_view start) { return state.starts_with(start); });
}

/// Extracts the name from `relation "shop.orders" does not exist`. Error classification never depends on it.
std::string parse_missing_name(std::string_view message) {
    const std::size_t open = message.find('"');
    // PostgreSQL does not quote a table-qualified column name.
    const std::size_t start = open != npos ? open + 1 : message.find(' ') + 1;
    const std::string_view name =
        message.substr(start, message.find(open != npos ? '"' : ' ', start) - start);
    return std::string(name.substr(name.rfind('.') + 1));
}

}  // namespace

std::string get_first_line(std::string_view message) {
    return escape_unprintable(trim(message.substr(0, message.find('\n'))));
}

bool ends_session(const PGresult& error) {
    return has_any_prefix(get_error_field(error, PG_DIAG_SEVERITY_NONLOCALIZED), {"FATAL", "PANIC"}) ||
           get_error_field(error, PG_DIAG_SQLSTATE).empty() ||
           get_error_field(error, PG_DIAG_SQLSTATE).starts_with("08");
}

void throw_error(const PGresult& error, bool connection_lost) {
    const std::string_view state = get_error_field(error, PG_DIAG_SQLSTATE);
    const std::string_view routine = get_error_field(error, PG_DIAG_SOURCE_FUNCTION);
    std::string message =
        state.empty()
            ? get_first_line(PQresultErrorMessage(&error))
            : escape_unprintable(truncate_text(get_error_field(error, PG_DIAG_MESSAGE_PRIMARY), 1000));
    if (connection_lost && ends_session(error))
        throw Transient("the connection to PostgreSQL was lost: " + message);
    // These states cover deadlocks, serialization failures, lock and statement timeouts, objects in use, a
    // server that is starting, and too many connections.
    if (has_any_prefix(state, {"40", "55P03", "55006", "57", "53300"})) throw Transient(message);
    if (state == "23505" || state == "23503")
        message +=
            ": " + escape_unprintable(truncate_text(get_error_field(error, PG_DIAG_MESSAGE_DETAIL), 200));
    // A row-level security violation uses the insufficient-privilege code, and a trigger may raise any code.
    if (routine == "ExecWithCheckOptions" || routine == "exec_stmt_raise") throw BadItem(message);
    // Some types reject a value with a syntax error, an internal error or a stack depth error.
    const std::string_view context = get_error_field(error, PG_DIAG_CONTEXT);
    if ((has_any_prefix(state, {"22"}) && !context.empty()) ||
        (has_any_prefix(state, {"42601", "XX000", "54001"}) &&
         (context.starts_with("unnamed portal parameter") ||
          (context.starts_with("COPY ") && context.find(", column ") != npos))))
        throw InvalidInput(message, std::string(context));
    if (has_any_prefix(state, {"21", "22", "23", "27", "44", "P0", "54000"})) throw BadItem(message);
    if (state == "42501") throw sql::PermissionDenied(message);
    if (state == "42P18") message += "; give the parameter a type, as in :name::text";
    if (has_any_prefix(state, {"42P01", "42703", "42704", "42883", "3F000"})) {
        // The name of a missing function is followed by its argument types.
        const std::string name = parse_missing_name(message);
        throw Invalid(message, name.substr(0, name.find('(')));
    }
    if (has_any_prefix(state, {"42", "0A"})) throw Invalid(message);
    if (state == "25P02") throw BadItem("the database rolled the transaction back");
    throw Fatal(message);
}

void throw_connect_error(std::string_view verbose_message) {
    // The message has one line for each attempt, such as `connection to server at … failed: FATAL:  28P01:
    // password authentication failed …`.
    const std::size_t separator = verbose_message.find(":  ");
    const std::string_view server_message = separator != npos ? verbose_message.substr(separator + 3) : "";
    if (server_message.size() > 7 && server_message.substr(5, 2) == ": ") {
        const std::string message = get_first_line(server_message.substr(7));
        if (server_message.starts_with("53300")) throw network::TooManyConnections(message);
        if (has_any_prefix(server_message, {"08", "57"})) throw network::Unreachable(message);
        throw Invalid(message, server_message.starts_with("3D000") ? parse_missing_name(message) : "");
    }
    const std::string line = get_first_line(verbose_message);
    const std::size_t cause = line.find("failed: ");
    throw network::Unreachable(cause != npos ? line.substr(cause + 8) : line);
}

}  // namespace batch::postgres
