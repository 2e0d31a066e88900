#pragma once

namespace batch::sqlite {

/// Returns the name of a VFS that wraps the Unix VFS and coalesces consecutive writes to a database or its
/// rollback journal. SQLite otherwise makes one system call for each database page and three for each journal
/// page.
///
/// Use it only for a connection that syncs its commits. SQLite orders its writes by syncs, and a sync reports
/// the failure of a deferred write.
const char* get_coalescing_vfs();

}  // namespace batch::sqlite
