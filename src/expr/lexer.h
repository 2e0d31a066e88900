#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace batch::expr {

struct Token {
    enum class Type { word, quoted_name, parameter, number, text, bytes, symbol, end };

    Type type;
    std::string value;  ///< excludes enclosing quotes
    std::size_t offset;
};

/// Splits `text` into tokens, of which the last has `Type::end`. Throws `Invalid`.
std::vector<Token> tokenize(std::string_view text);

}  // namespace batch::expr
