#pragma once

#include "drivers/mysql/connection.h"

namespace batch::mysql {

std::unique_ptr<sql::Statement> make_statement(Connection& connection, network::ParsedStatement sql);

}  // namespace batch::mysql
