// The library's definition of `get_module_entry`.
#include "enabled_modules.h"
#include "modules/omitted_module.h"
#include "os/module.h"

#define BATCH_DECLARE_MODULE(module) extern "C" const void* batch_get_##module##_module();
BATCH_MODULES(BATCH_DECLARE_MODULE)

namespace batch::os {

const void* get_module_entry(std::string_view name) {
#define BATCH_RETURN_MODULE(module) \
    if (name == #module) return batch_get_##module##_module();
    BATCH_MODULES(BATCH_RETURN_MODULE)
    throw make_omitted_module_error(name);
}

}  // namespace batch::os
