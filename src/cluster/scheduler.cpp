#include "cluster/scheduler.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include <charconv>
#include <fstream>
#include <thread>

#include "core/text.h"
#include "os/process.h"

namespace batch::cluster {
namespace {

using namespace std::chrono_literals;

/// Prints the commands for the user to start each partition manually.
class ManualScheduler final : public Scheduler {
public:
    std::string describe(const Work& work) const override {
        return fmt::format("for N in {}: batchctl {} N\n", format_ranges(work.partitions),
                           quote_shell_arguments(work.arguments));
    }
    void dry_run(const Work& /*work*/) override {}
    std::string submit(const Work& work) override {
        submitted_ = true;
        return fmt::format("waiting for you to run, at most {} at once, {}", work.parallelism,
                           trim(describe(work)));
    }
    JobStatus get_status(const std::string& /*name*/) override { return {submitted_}; }
    void cancel(const std::string& /*name*/) override { submitted_ = false; }
    std::string get_log_location(const std::string& /*name*/) const override { return "their own output"; }

private:
    bool submitted_ = false;
};

/// Wraps an in-memory file. Unlike a pipe, it cannot fill up and block the child process.
struct MemoryFile {
    std::string get_path() const { return fmt::format("/proc/self/fd/{}", file.get()); }
    std::string read_text() const {
        std::ifstream input(get_path());
        return {std::istreambuf_iterator<char>(input), {}};
    }

    const Descriptor file{memfd_create("batchctl", MFD_CLOEXEC)};
};

}  // namespace

std::unique_ptr<Scheduler> make_scheduler(const std::string& kind, const spec::Cluster& settings) {
    switch (get_name_index("engine", kind, {"slurm", "kubernetes", "manual"})) {
        case 0: return make_slurm_scheduler(settings.slurm);
        case 1: return make_kubernetes_scheduler(settings.kubernetes);
        default: return std::make_unique<ManualScheduler>();
    }
}

std::string format_ranges(const std::vector<std::size_t>& numbers) {
    Names ranges;
    for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
        while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
        ranges.push_back(first == last ? std::to_string(numbers[first])
                                       : fmt::format("{}-{}", numbers[first], numbers[last]));
    }
    return join(ranges, ",");
}

std::size_t get_range_list_element(std::string_view ranges, std::size_t index) {
    const char* cursor = ranges.begin();
    for (std::size_t remaining = index; cursor < ranges.end(); ++cursor) {
        std::size_t first = 0;
        auto parsed = std::from_chars(cursor, ranges.end(), first);
        std::size_t last = first;
        if (parsed.ptr != ranges.end() && *parsed.ptr == '-')
            parsed = std::from_chars(parsed.ptr + 1, ranges.end(), last);
        cursor = parsed.ptr;
        if (parsed.ec != std::errc() || last < first || (cursor != ranges.end() && *cursor != ',')) break;
        if (remaining <= last - first) return first + remaining;
        remaining -= last - first + 1;
    }
    throw Invalid(
        fmt::format("{} is not a list like 0-3,7 with a number at index {}", quoted(ranges), index));
}

std::string quote_shell_arguments(const Names& arguments) {
    Names quoted_arguments;
    for (const std::string& argument : arguments) {
        std::string escaped;
        for (const char character : argument)
            escaped += character == '\'' ? "'\\''" : std::string(1, character);
        quoted_arguments.push_back(is_plain_name(argument) ? argument : "'" + escaped + "'");
    }
    return join(quoted_arguments, " ");
}

std::string run_scheduler_command(const Names& command, const std::string& input, const Names& environment) {
    constexpr auto timeout = 2min;
    const MemoryFile in;
    const MemoryFile out;
    const MemoryFile errors;
    if (!in.file || !out.file || !errors.file || !(std::ofstream(in.get_path()) << input << std::flush))
        throw Fatal("cannot create an in-memory file: " + get_system_message());
    std::optional<os::Process> process;
    try {
        process.emplace(command, ".", environment,
                        std::array{in.file.get(), out.file.get(), errors.file.get()});
    } catch (const Fatal& error) {
        throw Invalid(error.what() + std::string("; it must be installed here, and on the PATH"));
    }
    for (const auto deadline = Clock::now() + timeout; !process->poll_exit_code();
         std::this_thread::sleep_for(2ms)) {
        if (Clock::now() >= deadline) throw Invalid(command.front() + " did not exit within 2m");
    }
    if (process->poll_exit_code() == 0) return out.read_text();
    std::string message(trim(errors.read_text()));
    std::replace(message.begin(), message.end(), '\n', ' ');
    throw Invalid(
        fmt::format("{} refused: {}", command.front(), escape_unprintable(truncate_text(message, 2000))));
}

}  // namespace batch::cluster
