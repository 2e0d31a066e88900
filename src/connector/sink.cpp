#include "connector/sink.h"

#include <algorithm>

#include "drivers/driver_selection.h"

namespace batch::connector {

sql::Connection& require_database(const OutputContext& context, const std::string& hint) {
    if (context.database != nullptr) return *context.database;
    const std::string location = drivers::get_location(*context.write.to->get_datasource());
    throw Invalid("the database " + quoted(location) + " does not exist" + hint, location);
}

bool has_sink_with_trait(const spec::ChunkStep& step, bool SinkTraits::* trait) {
    return std::ranges::any_of(step.write,
                               [&](const spec::Write& write) { return write.to->get_traits().*trait; });
}

bool has_staged_sink(const spec::ChunkStep& step) {
    return !get_output_paths(step).empty();
}

Names get_output_paths(const spec::ChunkStep& step) {
    Names paths;
    for (const spec::Write& write : step.write) {
        if (write.to->get_traits().delivery == Delivery::staged) paths.push_back(write.to->get_path());
    }
    return paths;
}

bool creates_table(const spec::ChunkStep& step, const std::string& name) {
    return std::ranges::any_of(step.write, [&](const spec::Write& write) {
        return write.to->creates_table() &&
               (name.empty() || equals_ignore_case(write.to->get_table_name(), name));
    });
}

bool shares_table(const spec::ChunkStep& step, const spec::Write& write) {
    const std::string table = write.to->get_table_name();
    return !table.empty() && std::ranges::any_of(step.write, [&](const spec::Write& other) {
        return &other != &write && equals_ignore_case(other.to->get_table_name(), table);
    });
}

}  // namespace batch::connector
