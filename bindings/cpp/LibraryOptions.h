// The options that every device has, as Boost.Program_options describes them.

#pragma once

#include <boost/program_options/options_description.hpp>

namespace fair::mq::detail {

// Who declares an option: every ProgOptions, the plugin "config" or the plugin "control".
enum class OptionGroup { General, Config, Control };

boost::program_options::options_description LibraryOptions(OptionGroup group);

// FairMQ has no --directory or --peer-timeout, so a program may have its own among `present`. The library's then
// starts with --fmq-.
boost::program_options::options_description MakingWayFor(const boost::program_options::options_description &present,
                                                         const boost::program_options::options_description &added);

// Adds those of a built-in device, such as "sink".
void AddBuiltinOptions(const char *device, boost::program_options::options_description &options);

} // namespace fair::mq::detail
