#include "drivers/network/tokenizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/text.h"

namespace batch::network {
namespace {

using Type = Token::Type;

bool is_word_start(char character) {
    return std::isalpha(static_cast<unsigned char>(character)) != 0 || character == '_' ||
           static_cast<unsigned char>(character) >= 0x80;
}

bool is_word_character(char character) {
    return is_word_start(character) || (character >= '0' && character <= '9');
}

class Scanner {
public:
    Scanner(std::string_view sql, const Grammar& grammar) : sql_(sql), grammar_(grammar) {}

    std::vector<Token> run() {
        while (offset_ < sql_.size()) {
            if (skip_whitespace_or_comment()) continue;
            const std::size_t start = offset_;
            const Type type = scan_token();
            tokens_.push_back({type, sql_.substr(start, offset_ - start)});
        }
        return std::move(tokens_);
    }

private:
    char peek(std::size_t distance = 0) const {
        return offset_ + distance < sql_.size() ? sql_[offset_ + distance] : '\0';
    }
    bool has_prefix(std::string_view text) const { return sql_.substr(offset_).starts_with(text); }
    char peek_previous() const { return offset_ > 0 ? sql_[offset_ - 1] : ' '; }

    [[noreturn]] void throw_unterminated(std::size_t start) const {
        throw Invalid(fmt::format("unterminated quote or comment in the SQL: {}",
                                  escape_unprintable(truncate_text(sql_.substr(start), 40))));
    }

    /// Returns whether a comment that MySQL executes starts at the current offset.
    bool is_at_executable_comment() const {
        return grammar_.mysql && (has_prefix("/*!") || has_prefix("/*M!"));
    }

    bool skip_whitespace_or_comment() {
        const bool dashes =
            has_prefix("--") && (!grammar_.mysql || static_cast<unsigned char>(peek(2)) <= ' ');
        if (dashes || (grammar_.mysql && peek() == '#')) {
            offset_ = std::min(sql_.find('\n', offset_), sql_.size());
        } else if (has_prefix("/*") && !is_at_executable_comment()) {
            skip_comment();
        } else if (std::isspace(static_cast<unsigned char>(peek())) != 0) {
            ++offset_;
        } else {
            return false;
        }
        return true;
    }

    void skip_comment() {
        const std::size_t start = offset_;
        offset_ += 2;
        for (int depth = 1; depth > 0;) {
            if (offset_ >= sql_.size()) throw_unterminated(start);
            const int change = has_prefix("*/") ? -1 : static_cast<int>(!grammar_.mysql && has_prefix("/*"));
            depth += change;
            offset_ += change == 0 ? 1 : 2;
        }
    }

    void scan_quoted(bool backslash_escapes) {
        const std::size_t start = offset_++;
        for (const char quote = sql_[start]; peek() != quote || peek(1) == quote;) {
            if (offset_ >= sql_.size()) throw_unterminated(start);
            offset_ += peek() == quote || (backslash_escapes && peek() == '\\') ? 2 : 1;
        }
        ++offset_;
    }

    bool scan_dollar_quoted() {
        std::size_t length = 1;
        while (is_word_character(peek(length))) ++length;
        if (peek(length) != '$') return false;
        const std::string_view tag = sql_.substr(offset_, length + 1);
        const std::size_t end = sql_.find(tag, offset_ + tag.size());
        if (end == std::string_view::npos) throw_unterminated(offset_);
        offset_ = end + tag.size();
        return true;
    }

    /// Returns whether the current `?` is a parameter. PostgreSQL also has operators that contain `?`, but
    /// they follow a value, and a parameter cannot.
    bool is_question_mark_parameter() const {
        if (grammar_.mysql || tokens_.empty()) return true;
        const Token& last = tokens_.back();
        if (last.type == Type::symbol) return !last.is_any_of({")", "]", "@"});
        return last.is_any_of({"select", "where", "and",    "or",   "not",       "on",      "when",
                               "then",   "else",  "case",   "like", "ilike",     "between", "limit",
                               "offset", "from",  "having", "by",   "returning", "zone",    "distinct"});
    }

    Type scan_token() {
        const char first = peek();
        if (first == '\0') throw Invalid("the SQL holds a NUL character");
        if (is_at_executable_comment()) return skip_comment(), Type::literal;
        if (!grammar_.mysql && (has_prefix("E'") || has_prefix("e'")))
            return ++offset_, scan_quoted(true), Type::literal;
        if (first == '\'' || (first == '"' && grammar_.double_quoted_strings))
            return scan_quoted(grammar_.backslash_escapes), Type::literal;
        if (first == '"' || (first == '`' && grammar_.mysql)) return scan_quoted(false), Type::quoted_name;
        if (first == '$' && !grammar_.mysql && scan_dollar_quoted()) return Type::literal;
        if (first == '?' && is_question_mark_parameter()) return ++offset_, Type::parameter;
        if (has_prefix("::")) return offset_ += 2, Type::symbol;
        // A colon directly after a value belongs to an array slice or a label.
        const bool named = first == ':' && is_word_start(peek(1)) && !is_word_character(peek_previous());
        ++offset_;
        if (!named && !is_word_character(first)) return Type::symbol;
        while (is_word_character(peek()) || (!named && peek() == '$')) ++offset_;
        if (named) return Type::parameter;
        return is_word_start(first) ? Type::word : Type::literal;
    }

    const std::string_view sql_;
    const Grammar& grammar_;
    std::size_t offset_ = 0;
    std::vector<Token> tokens_;
};

}  // namespace

bool Token::is_any_of(std::initializer_list<std::string_view> candidates) const {
    return std::any_of(candidates.begin(), candidates.end(),
                       [&](std::string_view candidate) { return equals_ignore_case(source, candidate); });
}

std::string Token::get_name() const {
    if (type != Type::quoted_name) return std::string(source.substr(type == Type::parameter ? 1 : 0));
    std::string text;
    for (std::size_t offset = 1; offset + 1 < source.size();
         offset += source[offset] == source.front() ? 2 : 1)
        text += source[offset];
    return text;
}

std::vector<Token> tokenize(std::string_view sql, const Grammar& grammar) {
    return Scanner(sql, grammar).run();
}

}  // namespace batch::network
