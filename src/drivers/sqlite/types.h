#pragma once

#include "sql/connection.h"

/// Maps values and types to SQLite's five storage classes and its affinities.
namespace batch::sqlite {

/// Returns the affinity of the type `declared`: `decimal` for NUMERIC, and `null` for no affinity.
Kind get_affinity(std::string_view declared);

/// Returns whether the doubles in a column of type `declared` represent exact decimals.
bool is_decimal_type(std::string_view declared);

/// Returns the conventional capacity of the type `declared`, which SQLite does not enforce.
sql::TypeLimits parse_capacity(std::string_view declared);

std::string get_type_name(const sql::Column& column);

/// Converts `value` to a storage class: NULL, an integer, a double, text or bytes. Throws `BadItem` for NaN.
ValueView to_storage_class(ValueView value, Arena& arena);

/// Converts `value` for `column`. Throws `BadItem` if the column's affinity would change the value's meaning.
ValueView coerce_value(ValueView value, const sql::Column& column, Arena& arena);

}  // namespace batch::sqlite
