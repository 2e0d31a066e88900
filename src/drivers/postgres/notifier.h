#pragma once

#include "drivers/network/connection.h"
#include "drivers/notifier.h"

namespace batch::postgres {

/// Returns a notifier that uses LISTEN and NOTIFY. Throws `Invalid` behind a connection pooler, which does
/// not forward notifications.
std::unique_ptr<drivers::Notifier> make_notifier(const std::shared_ptr<network::Pool>& pool);

}  // namespace batch::postgres
