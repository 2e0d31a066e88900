#pragma once

#include <string>

#include "drivers/notifier.h"

namespace batch::sqlite {

/// Returns a notifier whose channels are futexes in a small file next to `database`, which each process maps.
std::unique_ptr<drivers::Notifier> make_notifier(const std::string& database);

}  // namespace batch::sqlite
