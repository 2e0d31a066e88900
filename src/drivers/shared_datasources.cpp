#include "drivers/shared_datasources.h"

#include <fmt/format.h>

namespace batch::detail {

engine::Permits& SharedDatasources::get_permits(const spec::Datasource& datasource) {
    const int count = datasource.options.connections;
    const std::string key = fmt::format("{} {}", count, drivers::get_location(datasource));
    const std::scoped_lock lock(mutex_);
    return permits_.try_emplace(key, count).first->second;
}

void SharedDatasources::share_pool(spec::Datasource& datasource) {
    if (!drivers::is_network_database(datasource)) return;
    const DatabaseOptions& options = datasource.options;
    const std::string key = fmt::format("{} {} {}\n{}", options.connections, options.connect_timeout.count(),
                                        options.schema, datasource.url);
    const std::scoped_lock lock(mutex_);
    if (std::shared_ptr<Pool> existing_pool = pools_[key].lock()) datasource.pool = std::move(existing_pool);
    pools_[key] = datasource.pool;
}

}  // namespace batch::detail
