#pragma once

#include "batch/options.h"
#include "drivers/network/tokenizer.h"

namespace batch::network {

/// Holds one parsed SQL statement.
struct ParsedStatement {
    enum class TransactionControl {
        none,
        begin_or_commit,  ///< The statement begins or commits a transaction.
        savepoint,        ///< The statement sets, releases or rolls back to a savepoint.
        other,            ///< The statement rolls back, or changes how transactions end.
    };

    std::string text;         ///< The original text, without leading and trailing comments.
    std::string server_text;  ///< The text with parameters in the server's placeholder syntax.
    Names parameters;         ///< One name for each parameter that the server expects.
    TransactionControl control = TransactionControl::none;
    bool read_only = false;
};

/// Splits `script` into statements, without splitting the body of a routine or trigger. Throws `Invalid`.
std::vector<ParsedStatement> split_statements(std::string_view script, const Grammar& grammar);

}  // namespace batch::network
