#pragma once

#include <array>
#include <string_view>

/// A module is a directory whose libraries are slow to load, and that most jobs do not need. The command
/// loads each module from a file on its first use. The library has them linked in.
///
/// The module NAME defines `extern "C" const void* batch_get_NAME_module()`, which returns its entry point: a
/// constant struct of functions.
namespace batch::os {

/// Every module except the job server.
inline constexpr std::array job_modules{"postgres", "mysql", "redis", "http"};

/// Returns the entry point of the module `name`. Throws `Invalid` if the module is unavailable. Thread-safe.
/// The `modules` directory has one definition for the command and one for the library.
const void* get_module_entry(std::string_view name);

/// `Entry` must be the type of that module's entry point.
template <class Entry>
const Entry& get_module(std::string_view name) {
    return *static_cast<const Entry*>(get_module_entry(name));
}

}  // namespace batch::os
