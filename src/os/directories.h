#pragma once

#include <filesystem>

/// A directory entry survives a power loss only after its directory is synced. Both functions throw `Fatal`.
namespace batch {

void sync_parent_directory(const std::filesystem::path& path);
/// Creates `directory` and its missing ancestors, and syncs the parent of each.
void create_synced_directories(const std::filesystem::path& directory);

}  // namespace batch
