#pragma once

#include <span>

#include <string>
#include <string_view>
#include <vector>

/// Contains the code that the PostgreSQL and MySQL drivers share.
namespace batch::network {

/// Describes how servers and their SQL modes differ in tokenization.
struct Grammar {
    bool mysql = false;
    bool backslash_escapes = false;      ///< A backslash is an escape character in every string literal.
    bool double_quoted_strings = false;  ///< Double quotes delimit strings, not identifiers.
};

struct Token {
    enum class Type { word, quoted_name, parameter, literal, symbol };

    Type type;
    std::string_view source;

    bool is_name() const { return type == Type::word || type == Type::quoted_name; }
    /// Returns whether the token equals one of the keywords or symbols in `candidates`, ignoring case.
    bool is_any_of(std::initializer_list<std::string_view> candidates) const;
    /// Returns the name without its quotes or leading colon.
    std::string get_name() const;
};

using Tokens = std::span<const Token>;

/// Splits `sql` into tokens and omits comments. The tokens borrow from `sql`. Throws `Invalid` for an
/// unterminated quote.
std::vector<Token> tokenize(std::string_view sql, const Grammar& grammar);

}  // namespace batch::network
