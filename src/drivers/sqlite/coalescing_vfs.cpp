#include "drivers/sqlite/coalescing_vfs.h"

#include <sqlite3.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

namespace batch::sqlite {
namespace {

/// Buffers the writes to one file. The object directly precedes the base VFS's file object, in memory that
/// SQLite allocates.
struct CoalescingFile {
    /// The base VFS accepts less than 128 KB in one write, and the maximum page size is 64 KB.
    using Buffer = std::array<char, std::size_t{64} << 10U>;

    sqlite3_file base;
    std::unique_ptr<Buffer> buffer;
    sqlite3_int64 start = 0;
    int buffered_bytes = 0;

    static CoalescingFile& from_handle(sqlite3_file* file) {
        return *reinterpret_cast<CoalescingFile*>(file);
    }
    sqlite3_file* get_base_file() { return reinterpret_cast<sqlite3_file*>(this + 1); }
    const sqlite3_io_methods& get_base_methods() { return *get_base_file()->pMethods; }

    /// Writes the buffer. After a failure the data stays buffered, so that no later sync succeeds without it.
    int flush() {
        const int code = buffered_bytes > 0 ? get_base_methods().xWrite(get_base_file(), buffer->data(),
                                                                        buffered_bytes, start)
                                            : SQLITE_OK;
        if (code == SQLITE_OK) buffered_bytes = 0;
        return code;
    }

    int write(const void* bytes, int size, sqlite3_int64 offset) {
        constexpr int capacity = sizeof(Buffer);
        if (offset != start + buffered_bytes || buffered_bytes + size > capacity) {
            if (const int code = flush(); code != SQLITE_OK) return code;
            start = offset;
        }
        if (!buffer || size > capacity)
            return get_base_methods().xWrite(get_base_file(), bytes, size, offset);
        std::memcpy(buffer->data() + buffered_bytes, bytes, static_cast<std::size_t>(size));
        buffered_bytes += size;
        return SQLITE_OK;
    }

    int read(void* bytes, int size, sqlite3_int64 offset) {
        const bool precedes_buffer = offset + size <= start;
        const int code = precedes_buffer ? SQLITE_OK : flush();
        return code != SQLITE_OK ? code : get_base_methods().xRead(get_base_file(), bytes, size, offset);
    }

    /// Returns the file size in `bytes`. Neither this nor `truncate` flushes, so that a rollback succeeds on
    /// a full disk.
    int get_size(sqlite3_int64* bytes) {
        const int code = get_base_methods().xFileSize(get_base_file(), bytes);
        if (code == SQLITE_OK && buffered_bytes > 0) *bytes = std::max(*bytes, start + buffered_bytes);
        return code;
    }

    int truncate(sqlite3_int64 bytes) {
        buffered_bytes = static_cast<int>(std::clamp<sqlite3_int64>(bytes - start, 0, buffered_bytes));
        return get_base_methods().xTruncate(get_base_file(), bytes);
    }

    int sync(int flags) {
        const int code = flush();
        return code != SQLITE_OK ? code : get_base_methods().xSync(get_base_file(), flags);
    }

    /// Flushes or discards the buffer, which must not be written after the lock is released. Data remains
    /// only if a transaction was neither committed nor rolled back in the file, and the journal then recovers
    /// it.
    int unlock(int level) {
        flush();
        buffered_bytes = 0;
        return get_base_methods().xUnlock(get_base_file(), level);
    }

    /// Disables buffering in WAL mode, where a checkpoint may expose its pages to other connections without a
    /// sync.
    int map_wal_index(int region, int size, int extend, void volatile** address) {
        if (const int code = flush(); code != SQLITE_OK) return code;
        buffer.reset();
        return get_base_methods().xShmMap(get_base_file(), region, size, extend, address);
    }

    int close() {
        flush();
        const int code = get_base_methods().xClose(get_base_file());
        std::destroy_at(this);
        return code;
    }
};

template <auto Method, class... Arguments>
auto call_override(sqlite3_file* file, Arguments... arguments) -> int {
    return (CoalescingFile::from_handle(file).*Method)(arguments...);
}

template <auto Method, class Result, class... Arguments>
Result call_base_method(sqlite3_file* file, Arguments... arguments) {
    CoalescingFile& coalescing_file = CoalescingFile::from_handle(file);
    return (coalescing_file.get_base_methods().*Method)(coalescing_file.get_base_file(), arguments...);
}

/// Version 2 of the interface has no memory-mapped I/O, which would bypass the buffer.
constexpr sqlite3_io_methods coalescing_methods{2,
                                                call_override<&CoalescingFile::close>,
                                                call_override<&CoalescingFile::read>,
                                                call_override<&CoalescingFile::write>,
                                                call_override<&CoalescingFile::truncate>,
                                                call_override<&CoalescingFile::sync>,
                                                call_override<&CoalescingFile::get_size>,
                                                call_base_method<&sqlite3_io_methods::xLock>,
                                                call_override<&CoalescingFile::unlock>,
                                                call_base_method<&sqlite3_io_methods::xCheckReservedLock>,
                                                call_base_method<&sqlite3_io_methods::xFileControl>,
                                                call_base_method<&sqlite3_io_methods::xSectorSize>,
                                                call_base_method<&sqlite3_io_methods::xDeviceCharacteristics>,
                                                call_override<&CoalescingFile::map_wal_index>,
                                                call_base_method<&sqlite3_io_methods::xShmLock>,
                                                call_base_method<&sqlite3_io_methods::xShmBarrier>,
                                                call_base_method<&sqlite3_io_methods::xShmUnmap>,
                                                nullptr,
                                                nullptr};

struct CoalescingVfs {
    CoalescingVfs() : base_vfs(sqlite3_vfs_find("unix")), vfs(*base_vfs) {
        vfs.zName = "batchctl";
        vfs.szOsFile += static_cast<int>(sizeof(CoalescingFile));
        vfs.xOpen = open_file;
        sqlite3_vfs_register(&vfs, 0);
    }

    static CoalescingVfs& get_instance() {
        static CoalescingVfs instance;
        return instance;
    }

    static int open_file(sqlite3_vfs* /*own*/, const char* name, sqlite3_file* file, int flags,
                         int* output_flags) {
        sqlite3_vfs* base_vfs = get_instance().base_vfs;
        if ((flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_MAIN_JOURNAL)) == 0)
            return base_vfs->xOpen(base_vfs, name, file, flags, output_flags);
        auto* coalescing_file = new (file) CoalescingFile{};
        const int code =
            base_vfs->xOpen(base_vfs, name, coalescing_file->get_base_file(), flags, output_flags);
        if (coalescing_file->get_base_file()->pMethods == nullptr) return code;
        coalescing_file->base.pMethods = &coalescing_methods;
        // If the allocation fails, writes are unbuffered.
        coalescing_file->buffer.reset(new (std::nothrow) CoalescingFile::Buffer);
        return code;
    }

    sqlite3_vfs* base_vfs;
    sqlite3_vfs vfs;
};

}  // namespace

const char* get_coalescing_vfs() {
    // An application that has registered its own default VFS may need that VFS to access its files.
    return sqlite3_vfs_find(nullptr) == CoalescingVfs::get_instance().base_vfs
               ? CoalescingVfs::get_instance().vfs.zName
               : "";
}

}  // namespace batch::sqlite
