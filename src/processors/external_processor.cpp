#include "processors/external_processor.h"

namespace batch::processors {

bool has_side_effects(const spec::Process& processor) {
    const auto* external = std::get_if<spec::External>(&processor);
    return external != nullptr && (*external)->has_side_effects();
}

bool calls_service(const spec::Process& processor) {
    const auto* external = std::get_if<spec::External>(&processor);
    return external != nullptr && (*external)->calls_service();
}

void infer_columns(std::vector<spec::Process>& processors, sql::Input& input,
                   const connector::Context& context) {
    for (auto processor = processors.begin(); processor != processors.end(); ++processor) {
        auto* external = std::get_if<spec::External>(&*processor);
        if (external == nullptr) continue;
        if (spec::External completed =
                (*external)->infer_columns({processors.begin(), processor}, input, context))
            *external = std::move(completed);
    }
}

}  // namespace batch::processors
