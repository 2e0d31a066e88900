#pragma once

#include "drivers/network/connection.h"
#include "drivers/postgres/session.h"

namespace batch::postgres {

/// Creates a statement for `sql`. `disabled_settings` names the planner settings to set to 0 for it.
std::unique_ptr<sql::Statement> make_statement(network::Connection& connection, network::ParsedStatement sql,
                                               const Params& known_parameters, Names disabled_settings = {});

}  // namespace batch::postgres
