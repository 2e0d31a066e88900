#pragma once

#include "processors/async_service.h"
#include "processors/column_scope.h"

/// These functions compile the built-in processors. Each updates `scope` and returns the operation to run on
/// each item, which may be empty.
namespace batch::processors {

Operation compile(const spec::Filter& filter, Scope& scope);
Operation compile(const spec::Set& set, Scope& scope);
Operation compile(const spec::Keep& keep, Scope& scope);
Operation compile(const spec::Drop& drop, Scope& scope);
Operation compile(const spec::Rename& rename, Scope& scope);
Operation compile(const spec::Validate& validate, Scope& scope);
Operation compile(const spec::Sleep& sleep, Scope& scope);
Operation compile(const spec::Call& call, Scope& scope);
Operation compile(const spec::Typed& typed, Scope& scope);
AsyncOperation compile(const spec::Lookup& lookup, Scope& scope);

}  // namespace batch::processors
