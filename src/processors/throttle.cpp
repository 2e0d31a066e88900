#include "processors/throttle.h"

#include "core/convert.h"
#include "core/units.h"
#include "drivers/driver_selection.h"

namespace batch::processors {

Throttle::Throttle(const spec::Throttle& throttle, const connector::Context& context)
    : poll_interval_(throttle.every),
      stop_(context.stop),
      report_status_(context.report_status),
      connection_(drivers::make_connector(throttle.datasource,
                                          {.stop = stop_, .for_worker = true})(sql::Purpose::read)),
      query_(*connection_, throttle.query.text, context.params) {
    if (poll_interval_ < std::chrono::milliseconds(10))
        throw Invalid("a throttle's \"every\" must be at least 10ms");
    if (!query_.get_statement().is_read_only() || query_.get_statement().get_columns().size() != 1)
        throw Invalid(
            "a throttle's query must be a SELECT of one column, which is true while the step is to wait");
    connection_->check_names(throttle.query.text);
}

bool Throttle::evaluate_condition() {
    bool is_active = false;
    try {
        query_.scan({}, [&](const ValueView* row) {
            Arena arena;
            const ValueView result = convert(*row, Kind::boolean, arena);
            is_active = is_active || (!result.is_null() && result.number() != 0);
        });
    } catch (const BadItem& error) {
        throw Fatal(std::string("the throttle's query: ") + error.what());
    }
    return is_active;
}

void Throttle::wait() {
    const std::scoped_lock lock(mutex_);
    if (is_unthrottled()) return;
    const auto start = Clock::now();
    bool paused = false;
    while (evaluate_condition()) {
        if (!std::exchange(paused, true)) report_status_("paused by its throttle");
        sleep_until(Clock::now() + poll_interval_, stop_);
    }
    if (paused)
        report_status_("continuing after " +
                       format_duration(std::chrono::duration_cast<Duration>(Clock::now() - start)));
    clear_until_ = Clock::now() + poll_interval_;
}

}  // namespace batch::processors
