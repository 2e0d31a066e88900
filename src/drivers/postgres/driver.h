#pragma once

#include "drivers/network/driver.h"

namespace batch::postgres {

std::unique_ptr<sql::Connection> connect(network::Settings settings);

}  // namespace batch::postgres
