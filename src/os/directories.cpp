#include "os/directories.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "core/text.h"
#include "os/file_descriptor.h"

namespace batch {

void sync_parent_directory(const std::filesystem::path& path) {
    const Descriptor directory(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
    if (!directory || fsync(directory.get()) != 0)
        throw Fatal(fmt::format("cannot sync the parent directory of {}: {}", quoted(path.string()),
                                get_system_message()));
}

void create_synced_directories(const std::filesystem::path& directory) {
    std::error_code error;
    if (std::filesystem::is_directory(directory, error)) return;
    create_synced_directories(std::filesystem::absolute(directory).parent_path());
    std::filesystem::create_directory(directory, error);
    if (error)
        throw Fatal(
            fmt::format("cannot create the directory {}: {}", quoted(directory.string()), error.message()));
    sync_parent_directory(std::filesystem::absolute(directory));
}

}  // namespace batch
