#include "batch/testing.h"

#include <cstdlib>
#include <filesystem>

#include "os/file_descriptor.h"

namespace batch::testing::detail {
namespace {

class DeadLetterCollector final : public Listener {
public:
    explicit DeadLetterCollector(std::vector<DeadLetter>& dead_letters) : dead_letters_(dead_letters) {}
    void on_skip(const DeadLetter& dead_letter) override { dead_letters_.push_back(dead_letter); }

private:
    std::vector<DeadLetter>& dead_letters_;
};

struct DirectoryRemover {
    void operator()(const char* directory) const {
        std::error_code ignored;
        std::filesystem::remove_all(directory, ignored);
    }
};

}  // namespace

StepReport run_isolated_step(const Step& step, const Params& params, std::vector<DeadLetter>& skipped) {
    std::string name = std::filesystem::temp_directory_path() / "batch-test-XXXXXX";
    const std::unique_ptr<char, DirectoryRemover> directory(mkdtemp(name.data()));
    if (!directory) throw Fatal("cannot create a temporary directory: " + get_system_message());
    DeadLetterCollector collector(skipped);
    Job job("test", step);
    job.params = params;
    return Runner(name + "/runs.db").run(job, {.listeners = {&collector}}).steps.front();
}

}  // namespace batch::testing::detail
