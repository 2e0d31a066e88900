#include "os/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/text.h"

namespace batch::os {
namespace {

constexpr std::size_t tail_bytes = 4096;

struct SpawnOptions {
    Names arguments;
    Names environment{};
    std::string directory = "/";
    std::array<int, 3> streams{-1, -1, -1};
    pid_t group = 0;  ///< A value of 0 creates a new process group.
    bool ignores_sigterm = false;
};

pid_t spawn(SpawnOptions options) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int to = 0; const int from : options.streams) {
        from < 0 ? posix_spawn_file_actions_addopen(&actions, to, "/dev/null", O_RDWR, 0)
                 : posix_spawn_file_actions_adddup2(&actions, from, to);
        ++to;
    }
    // Some libraries do not set close-on-exec on their sockets.
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    if (options.ignores_sigterm) sigaddset(&signals, SIGTERM);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setpgroup(&attributes, options.group);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    pid_t pid = 0;
    const int error =
        posix_spawnp(&pid, options.arguments.front().c_str(), &actions, &attributes,
                     make_argv(options.arguments).data(), make_argv(options.environment).data());
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        throw Fatal(
            fmt::format("cannot run {}: {}", quoted(options.arguments.front()), get_system_message(error)));
    return pid;
}

Names merge_environment(const Names& environment) {
    const auto get_variable_name = [](std::string_view entry) { return entry.substr(0, entry.find('=')); };
    Names variables = environment;
    std::erase_if(variables, [&](const std::string& entry) { return get_variable_name(entry) == entry; });
    for (char** each = environ; *each != nullptr; ++each) {
        const auto overrides_variable = [&](const std::string& entry) {
            return get_variable_name(entry) == get_variable_name(*each);
        };
        if (std::none_of(environment.begin(), environment.end(), overrides_variable))
            variables.emplace_back(*each);
    }
    return variables;
}

void kill_and_reap(pid_t pid) {
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0));
}

}  // namespace

std::vector<char*> make_argv(Names& strings) {
    std::vector<char*> pointers;
    for (std::string& each : strings) pointers.push_back(each.data());
    pointers.push_back(nullptr);
    return pointers;
}

int decode_wait_status(int status) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

Pipe::Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw Fatal("cannot create a pipe: " + get_system_message());
    read = Descriptor(ends[0]);
    write = Descriptor(ends[1]);
}

// The group leader blocks reading `liveness_pipe_`, and kills the group if this process dies. While the
// leader is alive, the group's id cannot be reused.
Process::Process(const Names& arguments, const std::string& directory, const Names& environment,
                 std::array<int, 3> streams)
    : leader_(spawn({.arguments = {"/bin/sh", "-c", "trap '' TERM; read line || kill -s KILL 0"},
                     .streams = {liveness_pipe_.read.get(), -1, -1},
                     .ignores_sigterm = true})) {
    try {
        pid_ = spawn({arguments, merge_environment(environment), directory, streams, leader_});
    } catch (...) {
        kill_and_reap(leader_);
        throw;
    }
}

Process::~Process() {
    if (!exit_code_) {
        send_signal(SIGKILL);
        kill_and_reap(pid_);
    }
    kill_and_reap(leader_);
}

std::optional<int> Process::poll_exit_code() {
    int status = 0;
    const pid_t ended = exit_code_ ? 0 : waitpid(pid_, &status, WNOHANG);
    if (ended < 0) {
        exit_code_ = -1;
        throw Fatal("cannot get the program's exit status: " + get_system_message());
    }
    if (ended > 0) exit_code_ = decode_wait_status(status);
    return exit_code_;
}

void Process::send_signal(int signal_number) const {
    kill(-leader_, signal_number);
}

bool read_output_tail(Descriptor& output, std::string& tail, std::chrono::milliseconds timeout) {
    pollfd poll_descriptor{output.get(), POLLIN, 0};
    if (poll(&poll_descriptor, 1, static_cast<int>(timeout.count())) <= 0) return false;
    std::array<char, 65536> buffer{};
    const ssize_t size = read(output.get(), buffer.data(), buffer.size());
    if (size == 0) output = Descriptor();
    if (size <= 0) return false;
    tail.append(buffer.data(), static_cast<std::size_t>(size));
    if (tail.size() > tail_bytes) {
        // Truncate at a line or word boundary if possible, because a partial secret would escape redaction.
        const std::size_t excess_bytes = tail.size() - tail_bytes;
        const std::size_t line =
            tail.find_first_of(tail.find('\n', excess_bytes) < tail.size() - 1 ? "\n" : " \t", excess_bytes);
        tail.erase(0, line == std::string::npos ? excess_bytes : line + 1);
    }
    return true;
}

}  // namespace batch::os
