#include "connector/fields/column_types.h"
#include "connector/fields/field_declarations.h"
#include "connectors/builtin.h"

namespace batch::connectors {
namespace {

using namespace fields;

Field declare_exec(bool writing) {
    Fields fields{
        make_required(make_non_empty(set_role(
            declare_group(Type::list, "command",
                          "A program and its arguments, run without a shell in the job file's directory.",
                          {declare_text("argument", "")}),
            Field::Role::command))),
        declare_duration("timeout", "The maximum time that the program may take for one response.",
                         ExecOptions().timeout)};
    if (!writing) {
        fields.push_back(
            declare_group(Type::entries, "adds",
                          "The columns that the program adds, as `name: type`. By default, inferred "
                          "from its first responses.",
                          {declare_choice("type", "", get_type_names())}));
    }
    return make_required(
        declare_group(Type::object, "exec",
                      "A long-running program that writes one JSON line for each that it reads. A bare "
                      "list is the command.",
                      fields, "command"));
}

spec::Exec parse_exec(const Node& node, const std::filesystem::path& directory) {
    return {.arguments = get_names(node.find("command")),
            .directory = directory,
            .options = {parse_columns(node.find("adds")), parse_duration(get_child(node, "timeout").text)},
            .source_location = node.key_source_location};
}

}  // namespace

void register_exec(connector::Registry& registry) {
    registry.processors.emplace_back(declare_exec(false),
                                     [](const Node& node, const connector::ParseContext& context) {
                                         return spec::make_processor(parse_exec(node, context.directory));
                                     });
    registry.sinks.emplace_back(declare_exec(true),
                                [](const Node& node, const connector::ParseContext& context) {
                                    return spec::make_sink(parse_exec(node, context.directory));
                                });
}

}  // namespace batch::connectors
