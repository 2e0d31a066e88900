#pragma once

#include <map>
#include <memory>

#include "batch/spec.h"

/// Submits partitions to a scheduler, which starts, restarts and kills their processes. The receipts, not the
/// scheduler, determine which partitions are completed.
namespace batch::cluster {

/// Describes a subset of one step's partitions to submit.
struct Work {
    /// The name is stable across attempts at a step of a run, so a launcher can find work that another
    /// submitted.
    std::string name{};
    /// These batchctl arguments, followed by a partition index, run that partition.
    Names arguments{};
    std::vector<std::size_t> partitions{};
    std::size_t parallelism = 1;
    /// These variables may contain secrets, so they must not appear in a script, manifest or command line.
    std::map<std::string, std::string> environment{};
};

struct JobStatus {
    /// This is true if any partition of the work is pending or running.
    bool alive = false;
    /// This is the reason that some partitions are pending, or empty.
    std::string pending_reason{};
};

/// Controls a cluster scheduler. Each method throws `Invalid` if the scheduler's command is missing or fails.
class Scheduler {
public:
    virtual ~Scheduler() = default;

    /// Returns the script or manifest that `submit` would send.
    virtual std::string describe(const Work& work) const = 0;
    /// Checks that the scheduler would accept `work`, without starting it.
    virtual void dry_run(const Work& work) = 0;
    /// Submits `work`, and returns a message that describes the submission.
    virtual std::string submit(const Work& work) = 0;
    virtual JobStatus get_status(const std::string& name) = 0;
    /// Cancels the work called `name` and deletes its stored environment. Does not wait for processes to
    /// exit.
    virtual void cancel(const std::string& name) = 0;
    /// Returns the location of the output of the work called `name`, for use in a message.
    virtual std::string get_log_location(const std::string& name) const = 0;
};

/// Creates the scheduler for `kind`, which is "slurm", "kubernetes" or "manual". Throws `Invalid`.
std::unique_ptr<Scheduler> make_scheduler(const std::string& kind, const spec::Cluster& settings);

std::unique_ptr<Scheduler> make_slurm_scheduler(const spec::Slurm& settings);
std::unique_ptr<Scheduler> make_kubernetes_scheduler(const spec::Kubernetes& settings);

/// Formats the ascending `numbers` as a range list, such as "0-3,7".
std::string format_ranges(const std::vector<std::size_t>& numbers);
/// Returns the number at `index` in the range list `ranges`. Throws `Invalid`.
std::size_t get_range_list_element(std::string_view ranges, std::size_t index);
/// Quotes `arguments` for a POSIX shell and joins them with spaces.
std::string quote_shell_arguments(const Names& arguments);

/// Runs `command` with `input` as its standard input, and returns its standard output. `environment` has the
/// format that `Process` accepts.
std::string run_scheduler_command(const Names& command, const std::string& input = {},
                                  const Names& environment = {});

}  // namespace batch::cluster
