#pragma once

#include "connector/fields/field.h"
#include "core/text.h"
#include "core/units.h"

/// Functions that declare fields, and functions that read the nodes normalized against those fields.
namespace batch::fields {

using Type = Field::Type;
using Fields = std::vector<Field>;

inline Field declare_field(Type type, const char* name, const char* help, std::string default_value = {}) {
    return {name, type, help, std::move(default_value)};
}

inline Field declare_text(const char* name, const char* help) {
    return declare_field(Type::text, name, help);
}

inline Field declare_flag(const char* name, const char* help) {
    return declare_field(Type::boolean, name, help, "false");
}

inline Field declare_duration(const char* name, const char* help, Duration default_value) {
    return declare_field(Type::duration, name, help, format_duration(default_value));
}

inline Field declare_integer(const char* name, const char* help, std::string default_value,
                             std::int64_t minimum, std::int64_t maximum) {
    return {.name = name,
            .type = Type::integer,
            .help = help,
            .default_value = std::move(default_value),
            .minimum = minimum,
            .maximum = maximum};
}

inline Field declare_choice(const char* name, const char* help, Names choices,
                            std::string default_value = {}) {
    return {.name = name,
            .type = Type::choice,
            .help = help,
            .default_value = std::move(default_value),
            .choices = std::move(choices)};
}

inline Field declare_group(Type type, const char* name, const char* help, Fields fields,
                           std::string shorthand = {}) {
    return {.name = name,
            .type = type,
            .help = help,
            .fields = std::move(fields),
            .shorthand = std::move(shorthand)};
}

inline Field make_required(Field field) {
    field.required = true;
    return field;
}

inline Field make_non_empty(Field field) {
    field.minimum = 1;
    return field;
}

inline Field set_role(Field field, Field::Role role) {
    field.role = role;
    return field;
}

inline Field declare_datasource_reference() {
    return make_required(declare_text("datasource", "The name of one of the job's `datasources`."));
}

inline Field declare_names(const char* name, const char* help) {
    return make_non_empty(declare_field(Type::names, name, help));
}

/// Returns the child `key` of `node`. The child must exist: `normalize_node` guarantees that for every field
/// that is required or has a default.
inline const Node& get_child(const Node& node, std::string_view key) {
    return *node.find(key);
}

inline std::string get_text_or_empty(const Node& node, std::string_view key) {
    return node.find(key) != nullptr ? get_child(node, key).text : "";
}

inline Names get_names(const Node* list) {
    Names values;
    for (const Node& child : list != nullptr ? list->children : std::vector<Node>())
        values.push_back(child.text);
    return values;
}

template <class Enum>
Enum parse_enum(const Node& node, const Names& enumerator_names) {
    return static_cast<Enum>(get_name_index(node.key, node.text, enumerator_names));
}

inline Missing parse_missing_policy(const Node& node) {
    return parse_enum<Missing>(node, {"error", "filter", "null"});
}

}  // namespace batch::fields
