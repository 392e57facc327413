// The private parts of ProgOptions.

#pragma once

#include <fairmq/ProgOptions.h>

namespace fair::mq {

struct ProgOptions::CommandLine {
    std::mutex mutex;
    boost::program_options::options_description options{"Options"};
    // As the last command line gave them, with what `Notify` needs.
    boost::program_options::variables_map parsed;
    std::vector<std::string> unknownFlags;
    std::vector<std::string> warnings;
};

// The copy that `GetVarMap` hands out. It is kept only once somebody has asked for it.
struct ProgOptions::View {
    std::recursive_mutex mutex;
    std::optional<boost::program_options::variables_map> map;

    // Brings the keys that start with `prefix` up to date. Entries stay where they are.
    void Refresh(const fmq_config *config, const std::string &prefix);
};

namespace detail {

// While it exists, the subscribers of C++ hear nothing of what this thread sets.
class Quiet {
  public:
    Quiet();
    Quiet(const Quiet &) = delete;
    Quiet &operator=(const Quiet &) = delete;
    ~Quiet();
};

} // namespace detail
} // namespace fair::mq
