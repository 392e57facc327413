// Running another program, as tests of devices do.

#pragma once

#include <string>

namespace fair::mq::tools {

struct execute_result {
    std::string console_out;
    int exit_code; // Or the number of the signal that ended the program.
};

// Runs `command` to its end, with no shell: spaces split it into words, unless they stand between double quotes.
//
// Its output is collected and printed, with `prefix` in front of each line. It gets `input` after one second, and the
// signal `signal` after two, unless that is -1. Throws std::system_error if it cannot start.
execute_result execute(const std::string &command, const std::string &prefix = "", const std::string &input = "",
                       int signal = -1);

} // namespace fair::mq::tools
