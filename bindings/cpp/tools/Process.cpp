// execute(), on posix_spawn.

#include <fairmq/tools/Process.h>

#include <boost/program_options/parsers.hpp>

#include <chrono>
#include <csignal>
#include <future>
#include <iostream>
#include <system_error>
#include <thread>

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fair::mq::tools {
namespace {

// Both ends close with it. It is a pair of sockets, since those can be written to without the risk of SIGPIPE.
struct Pipe {
    Pipe() {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
            throw std::system_error(errno, std::generic_category(), "cannot make a pipe");
        }
    }
    Pipe(const Pipe &) = delete;
    ~Pipe() {
        close(ends[0]);
        close(ends[1]);
    }

    int Ours() const { return ends[0]; }
    int Theirs() const { return ends[1]; }
    void CloseTheirs() { close(std::exchange(ends[1], -1)); }

    int ends[2];
};

pid_t Spawn(const std::string &command, const Pipe &input, const Pipe &output) {
    std::vector<std::string> words = boost::program_options::split_unix(command, " ", "\"", "");
    std::vector<char *> argv;
    for (std::string &word : words) {
        argv.push_back(word.data());
    }
    argv.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input.Theirs(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output.Theirs(), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output.Theirs(), STDERR_FILENO);
    pid_t child = 0;
    const int failure = words.empty() ? ENOENT : posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) {
        throw std::system_error(failure, std::generic_category(), "cannot run \"" + command + '"');
    }
    return child;
}

template <typename Take> void ReadLines(int descriptor, Take take) {
    std::string line;
    char chunk[4096];
    for (ssize_t count; (count = read(descriptor, chunk, sizeof chunk)) != 0 && (count > 0 || errno == EINTR);) {
        for (ssize_t i = 0; i < count; ++i) {
            chunk[i] == '\n' ? take(std::exchange(line, "")) : line.push_back(chunk[i]);
        }
    }
    if (!line.empty()) {
        take(line);
    }
}

} // namespace

execute_result execute(const std::string &command, const std::string &prefix, const std::string &input, int signal) {
    execute_result result{};
    const auto record = [&](const std::string &text) {
        const std::string line = prefix + text + '\n';
        std::cout << line << std::flush;
        result.console_out += line;
    };
    record(command);

    Pipe toChild, fromChild;
    const pid_t child = Spawn(command, toChild, fromChild);
    toChild.CloseTheirs();
    fromChild.CloseTheirs();

    std::promise<void> ended;
    std::thread timer([&, end = ended.get_future(), start = std::chrono::steady_clock::now()] {
        const auto runsAfter = [&](int seconds) {
            return end.wait_until(start + std::chrono::seconds(seconds)) == std::future_status::timeout;
        };
        if (!input.empty() && runsAfter(1)) {
            send(toChild.Ours(), input.data(), input.size(), MSG_NOSIGNAL);
        }
        if (signal != -1 && runsAfter(2)) {
            kill(child, signal);
        }
    });
    ReadLines(fromChild.Ours(), record);

    // The child is reaped only after the timer is done, so that its id cannot pass to another process meanwhile.
    siginfo_t status{};
    while (waitid(P_PID, child, &status, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    ended.set_value();
    timer.join();
    waitpid(child, nullptr, 0);
    result.exit_code = status.si_status;
    return result;
}

} // namespace fair::mq::tools
