#pragma once

#include <array>

#include "batch/format.h"

namespace batch {

struct KnownFormat {
    Format format;
    const char* name;
    const char* extensions;  ///< separated by spaces
    const char* help;
};

#define BATCH_KNOWN(name, extensions, help) KnownFormat{Format::name, #name, extensions, help},
inline constexpr std::array known_formats{BATCH_FORMATS(BATCH_KNOWN)};
#undef BATCH_KNOWN

}  // namespace batch
