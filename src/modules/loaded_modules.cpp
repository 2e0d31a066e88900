// The command's definition of `get_module_entry`.
#include <dlfcn.h>
#include <fmt/format.h>

#include <map>
#include <mutex>

#include "enabled_modules.h"
#include "modules/omitted_module.h"
#include "os/module.h"

namespace batch::os {
namespace {

/// The command's RPATH leads to the file. The module has no copy of the core: it uses the command's symbols,
/// so its file name has the version. It is never unloaded.
const void* load_module(std::string_view name) {
#define BATCH_MODULE_NAME(module) #module,
    constexpr std::array enabled_names{BATCH_MODULES(BATCH_MODULE_NAME) "server"};
    if (!std::ranges::contains(enabled_names, name)) throw make_omitted_module_error(name);

    void* const library = dlopen(fmt::format("batch_{}-{}.so", name, BATCH_VERSION).c_str(), RTLD_NOW);
    void* const function =
        library != nullptr ? dlsym(library, fmt::format("batch_get_{}_module", name).c_str()) : nullptr;
    if (function == nullptr)
        throw Invalid(
            fmt::format("cannot load the {} module: {}; install batchctl again, with its library directory",
                        name, dlerror()));
    return reinterpret_cast<const void* (*)()>(function)();
}

}  // namespace

const void* get_module_entry(std::string_view name) {
    static std::mutex mutex;
    static std::map<std::string, const void*, std::less<>> entries;
    const std::scoped_lock lock(mutex);
    auto found = entries.find(name);
    if (found == entries.end()) found = entries.emplace(name, load_module(name)).first;
    return found->second;
}

}  // namespace batch::os
