// Splits a command line into options, in the style that FairMQ's start scripts rely on.

#pragma once

#include <boost/program_options/parsers.hpp>

namespace fair::mq::detail {

// No option may be abbreviated.
boost::program_options::parsed_options SplitCommandLine(const std::vector<std::string> &words,
                                                        const boost::program_options::options_description &options,
                                                        bool allowUnregistered);

} // namespace fair::mq::detail
