#pragma once

#include <string>

#include "batch/source.h"
#include "batch/target.h"

namespace batch {

/// Identifies a file, or several with a glob, and creates a source or a target for it. No file is opened
/// until a job runs.
class File {
public:
    /// A relative `path` is resolved against `directory`.
    explicit File(std::string path, FileOptions options = {}, const std::string& directory = ".");

    /// `source` and `target` throw `Invalid` if the path or the options are invalid.
    template <detail::HasFields T>
    Source<T> source() const {
        return {spec::make_source(read())};
    }
    template <detail::HasFields T>
    Target<T> target() const {
        return {{.to = spec::make_sink(write())}};
    }

    spec::FileRead read() const;
    spec::FileWrite write() const;

private:
    std::string directory_;
    std::string path_;
    FileOptions options_;
};

}  // namespace batch
