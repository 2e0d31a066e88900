#include "engine/reader.h"

#include <fmt/format.h>

namespace batch::engine {
namespace {

/// If a read takes longer than this, workers are woken for its page immediately.
constexpr auto slow_read_time = std::chrono::milliseconds(1);

std::uint64_t read_all_pages(StepState& step, WriteScheduler& scheduler) {
    const std::stop_token& cancellation = step.fault_handler.get_cancellation_token();
    for (std::uint64_t end = 0;;) {
        step.dispatcher.wait_for_demand(cancellation);
        if (cancellation.stop_requested()) throw Stopped();

        const auto start = Clock::now();
        std::unique_ptr<Page> page =
            step.fault_handler.get_retrier()([&] { return step.ports.source.read(); });
        const auto read_time = Clock::now() - start;
        step.read_time.add(read_time);
        if (!page) return end;
        if (page->size() > Window::max_page_size) {
            throw Fatal(
                fmt::format("a page has {} items; the limit is {}", page->size(), Window::max_page_size));
        }

        if (!step.window.has_capacity(page->size())) {
            step.dispatcher.set_stalled(true);
            scheduler.on_reader_stalled();
            step.window.wait_for_capacity(page->size(), cancellation);
            step.dispatcher.set_stalled(false);
        }
        const std::vector<bool> already_committed = step.commit_tracker.find_already_committed_items(*page);
        const bool first = end == 0;
        end = step.window.add(std::move(page), already_committed);
        step.dispatcher.publish(end, first || read_time > slow_read_time);
    }
}

}  // namespace

std::optional<std::uint64_t> read_pages(StepState& step, WriteScheduler& scheduler) {
    std::optional<std::uint64_t> items;
    step.fault_handler.run_guarded([&] { items = read_all_pages(step, scheduler); });
    step.dispatcher.close();
    return items;
}

}  // namespace batch::engine
