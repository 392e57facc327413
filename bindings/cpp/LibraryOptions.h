// The options that every device has, as Boost.Program_options describes them.

#pragma once

#include <boost/program_options/options_description.hpp>

namespace fair::mq::detail {

// Who declares an option: every ProgOptions, the plugin "config" or the plugin "control".
enum class OptionGroup { General, Config, Control };

boost::program_options::options_description LibraryOptions(OptionGroup group);

} // namespace fair::mq::detail
