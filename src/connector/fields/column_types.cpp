#include "connector/fields/column_types.h"

#include "connector/fields/field_declarations.h"

namespace batch::fields {

const Names& get_type_names() {
    static const Names names{"bool",  "int",  "real", "decimal",   "text",
                             "bytes", "date", "time", "timestamp", "timestamptz"};
    return names;
}

std::vector<FileColumn> parse_columns(const Node* entries) {
    std::vector<FileColumn> file_columns;
    for (const Node& entry : entries != nullptr ? entries->children : std::vector<Node>()) {
        const Node* type = entry.type == Node::Type::scalar ? &entry : entry.find("type");
        const Node* width = entry.find("width");
        file_columns.push_back(
            {entry.key,
             type != nullptr ? static_cast<Kind>(get_name_index("type", type->text, get_type_names()) + 1)
                             : Kind::null,
             get_text_or_empty(entry, "format"),
             width != nullptr ? static_cast<std::size_t>(parse_integer_node(*width)) : 0});
    }
    return file_columns;
}

}  // namespace batch::fields
