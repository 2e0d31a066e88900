#include "expr/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/calendar.h"
#include "core/text.h"

namespace batch::expr {
namespace {

using Type = Token::Type;

bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

bool is_word_character(char character) {
    return is_digit(character) || character == '_' || (character >= 'a' && character <= 'z') ||
           (character >= 'A' && character <= 'Z') || static_cast<unsigned char>(character) >= 0x80;
}

class Lexer {
public:
    explicit Lexer(std::string_view text) : text_(text) {}

    Token read_token() {
        skip_whitespace();
        const std::size_t start = offset_;
        const char first = peek();
        if (offset_ == text_.size()) return {Type::end, "", start};
        if (first == '\'') return {Type::text, read_quoted('\''), start};
        if (first == '"' || first == '`') return {Type::quoted_name, read_quoted(first), start};
        if ((first == 'x' || first == 'X') && peek(1) == '\'') return {Type::bytes, read_bytes(), start};
        if (is_digit(first) || (first == '.' && is_digit(peek(1))))
            return {Type::number, read_number(), start};
        if (is_word_character(first)) return {Type::word, read_word(), start};
        if (first == ':' && is_word_character(peek(1))) {
            ++offset_;
            return {Type::parameter, read_word(), start};
        }
        constexpr std::array pairs{"<=", ">=", "<>", "!=", "==", "||", "::", "&&"};
        const bool paired = std::find(pairs.begin(), pairs.end(), text_.substr(offset_, 2)) != pairs.end();
        offset_ += paired ? 2 : 1;
        return {Type::symbol, std::string(text_.substr(start, offset_ - start)), start};
    }

private:
    char peek(std::size_t lookahead = 0) const {
        return offset_ + lookahead < text_.size() ? text_[offset_ + lookahead] : '\0';
    }

    void skip_whitespace() {
        for (;;) {
            offset_ = std::min(text_.find_first_not_of(" \t\r\n", offset_), text_.size());
            if (peek() != '-' || peek(1) != '-') return;
            offset_ = std::min(text_.find('\n', offset_), text_.size());
        }
    }

    std::string read_word() {
        const std::size_t start = offset_;
        while (is_word_character(peek())) ++offset_;
        return std::string(text_.substr(start, offset_ - start));
    }

    std::string read_number() {
        const std::size_t start = offset_;
        if (const std::string_view date = text_.substr(start, 10);
            date.size() == 10 && date[4] == '-' && parse_temporal(date)) {
            throw Invalid(fmt::format("{0} would be a subtraction; write DATE '{0}'", date));
        }
        while (is_word_character(peek()) || peek() == '.') {
            const bool signed_exponent =
                (peek() == 'e' || peek() == 'E') && (peek(1) == '-' || peek(1) == '+');
            offset_ += signed_exponent ? 2 : 1;
        }
        return std::string(text_.substr(start, offset_ - start));
    }

    /// Reads a token that is delimited by `quote`. A doubled `quote` is an escaped quote.
    std::string read_quoted(char quote) {
        const std::size_t start = offset_++;
        std::string content;
        for (; offset_ < text_.size(); content += text_[offset_++]) {
            if (peek() != quote) continue;
            ++offset_;
            if (peek() != quote) return content;
        }
        throw Invalid(fmt::format("unterminated quote at character {}", start + 1));
    }

    std::string read_bytes() {
        ++offset_;
        const std::string digits = read_quoted('\'');
        if (digits.size() % 2 != 0 ||
            digits.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos) {
            throw Invalid("bytes are written as pairs of hexadecimal digits, such as x'00ff'");
        }
        std::string content;
        for (std::size_t index = 0; index < digits.size(); index += 2) {
            content += static_cast<char>(std::stoi(digits.substr(index, 2), nullptr, 16));
        }
        return content;
    }

    std::string_view text_;
    std::size_t offset_ = 0;
};

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
    Lexer lexer(text);
    std::vector<Token> tokens;
    do {
        tokens.push_back(lexer.read_token());
    } while (tokens.back().type != Type::end);
    return tokens;
}

}  // namespace batch::expr
