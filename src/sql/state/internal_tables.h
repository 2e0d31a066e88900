#pragma once

#include "sql/query.h"

namespace batch::sql {

/// The tables that batchctl maintains in a target database.
enum class InternalTable { progress, keys, skipped, checkpoints, fencing_tokens };

/// Creates those of `tables` that do not exist. Outside a transaction, concurrent calls are serialized. If
/// the user lacks the privilege, the error lists the statements for an administrator to run.
void create_internal_tables(Connection& target, const std::vector<InternalTable>& tables);

/// Returns a CREATE TABLE IF NOT EXISTS statement for `columns` with the primary key `key`.
std::string format_create_table(Dialect& dialect, const std::string& name, const Columns& columns,
                                const Names& key);

/// Returns `text`, escaped if it has NUL bytes or invalid UTF-8, so that every database can store it as text.
std::string to_storable_text(std::string text);

}  // namespace batch::sql
