#pragma once

#include <algorithm>
#include <cctype>
#include <string>

#include "batch/error.h"

namespace batch::os {

/// Returns the error for a module that this build does not have.
inline Invalid make_omitted_module_error(std::string_view name) {
    std::string option(name);
    std::ranges::transform(option, option.begin(), [](unsigned char character) {
        return static_cast<char>(std::toupper(character));
    });
    return Invalid("this build has no " + std::string(name) + " module; build it with BATCH_" + option +
                   "=ON");
}

}  // namespace batch::os
