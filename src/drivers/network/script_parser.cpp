#include "drivers/network/script_parser.h"

#include <algorithm>
#include <memory>
#include <span>

namespace batch::network {
namespace {

bool has_keyword_at(Tokens tokens, std::size_t index, std::initializer_list<std::string_view> keywords) {
    return index < tokens.size() && tokens[index].is_any_of(keywords);
}

bool is_block(Tokens tokens) {
    return has_keyword_at(tokens, 0, {"begin"}) && has_keyword_at(tokens, 1, {"not"}) &&
           has_keyword_at(tokens, 2, {"atomic"});
}

/// Returns the number of `tokens` before the semicolon that ends the first statement.
std::size_t count_first_statement_tokens(Tokens tokens) {
    bool has_body = is_block(tokens);
    int parentheses = 0;
    int blocks = 0;
    for (std::size_t index = 0; index < tokens.size(); ++index) {
        const Token& token = tokens[index];
        if (token.is_any_of({";"}) && parentheses <= 0 && blocks <= 0) return index;
        parentheses += static_cast<int>(token.is_any_of({"("})) - static_cast<int>(token.is_any_of({")"}));
        if (parentheses > 0 || (index > 0 && tokens[index - 1].is_any_of({".", "end"}))) continue;
        has_body = has_body || (tokens.front().is_any_of({"create"}) &&
                                token.is_any_of({"trigger", "function", "procedure", "event"}));
        if (!has_body) continue;
        if (token.is_any_of({"begin", "case"})) ++blocks;
        if (token.is_any_of({"end"}) &&
            !has_keyword_at(tokens, index + 1, {"if", "loop", "while", "repeat", "for"}))
            --blocks;
    }
    return tokens.size();
}

ParsedStatement::TransactionControl classify_transaction_control(Tokens tokens) {
    const Token& first = tokens.front();
    if (first.is_any_of({"savepoint", "release"})) return ParsedStatement::TransactionControl::savepoint;
    if (first.is_any_of({"rollback", "abort"}))
        return has_keyword_at(tokens, 1, {"to"}) || has_keyword_at(tokens, 2, {"to"})
                   ? ParsedStatement::TransactionControl::savepoint
                   : ParsedStatement::TransactionControl::other;
    const bool on_transaction = has_keyword_at(tokens, 1, {"transaction"});
    if (first.is_any_of({"commit", "end"}) || (first.is_any_of({"begin"}) && !is_block(tokens)) ||
        (first.is_any_of({"start"}) && on_transaction))
        return ParsedStatement::TransactionControl::begin_or_commit;
    const bool sets_autocommit =
        first.is_any_of({"set"}) && std::any_of(tokens.begin(), tokens.end(), [](const Token& token) {
            return token.is_any_of({"autocommit"});
        });
    return first.is_any_of({"xa"}) || (first.is_any_of({"prepare"}) && on_transaction) || sets_autocommit
               ? ParsedStatement::TransactionControl::other
               : ParsedStatement::TransactionControl::none;
}

bool is_read_only(Tokens tokens) {
    if (!tokens.front().is_any_of({"select", "with", "values", "table", "("})) return false;
    for (std::size_t index = 1; index < tokens.size(); ++index) {
        // MySQL also has a function named INSERT.
        const bool writes = tokens[index].is_any_of({"insert", "update", "delete", "merge"}) &&
                            tokens[index - 1].is_any_of({"(", ")"}) &&
                            !has_keyword_at(tokens, index + 1, {"("});
        if (writes || tokens[index].is_any_of({"into"})) return false;
    }
    return true;
}

ParsedStatement parse_statement(Tokens tokens, const Grammar& grammar) {
    const char* copied = tokens.front().source.data();
    const char* const end = tokens.back().source.data() + tokens.back().source.size();
    ParsedStatement sql{{copied, end}, {}, {}, classify_transaction_control(tokens), is_read_only(tokens)};
    for (const Token& token : tokens) {
        if (token.type != Token::Type::parameter) continue;
        const std::string name = token.get_name();
        // PostgreSQL parameters are numbered, so all uses of a name share one number and one type.
        auto found = grammar.mysql || name.empty()
                         ? sql.parameters.end()
                         : std::find(sql.parameters.begin(), sql.parameters.end(), name);
        if (found == sql.parameters.end()) found = sql.parameters.insert(found, name);
        sql.server_text.append(copied, std::to_address(token.source.begin()));
        sql.server_text += grammar.mysql ? "?" : "$" + std::to_string(found - sql.parameters.begin() + 1);
        copied = token.source.data() + token.source.size();
    }
    sql.server_text.append(copied, end);
    return sql;
}

}  // namespace

std::vector<ParsedStatement> split_statements(std::string_view script, const Grammar& grammar) {
    const std::vector<Token> tokens = tokenize(script, grammar);
    std::vector<ParsedStatement> statements;
    for (Tokens remaining_tokens = tokens; !remaining_tokens.empty();) {
        const std::size_t length = count_first_statement_tokens(remaining_tokens);
        if (length > 0) statements.push_back(parse_statement(remaining_tokens.first(length), grammar));
        remaining_tokens = remaining_tokens.subspan(std::min(length + 1, remaining_tokens.size()));
    }
    return statements;
}

}  // namespace batch::network
