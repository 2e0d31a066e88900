#pragma once

#include "sql/connection.h"

/// Queries SQLite's catalog for tables and query plans. `sql::Catalog` documents each function.
namespace batch::sqlite {

std::optional<sql::Table> describe_table(sql::Connection& connection, std::string_view name);
bool has_table(sql::Connection& connection, std::string_view name);
Names list_tables(sql::Connection& connection);
sql::Connection::AccessPlan analyze_access(sql::Connection& connection, const sql::Relation& relation);
std::string encode_row_numbering(sql::Connection& connection, const sql::Table& table);
bool is_renumbered(sql::Connection& connection, const sql::Table& table, std::string_view saved_numbering);
void create_like(sql::Connection& connection, const sql::Table& table, const std::string& name);
void check_foreign_keys(sql::Connection& connection, const sql::Table& table);

}  // namespace batch::sqlite
