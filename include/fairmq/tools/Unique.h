// Random names, such as those of sessions.

#pragma once

#include <string>

namespace fair::mq::tools {

// A UUID of version 4, in its usual text form.
std::string Uuid();
size_t UuidHash();

} // namespace fair::mq::tools
