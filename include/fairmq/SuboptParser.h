// The channels that arguments of --channel-config describe, as chans.* properties.

#pragma once

#include <fairmq/Properties.h>

#include <string>
#include <vector>

namespace fair::mq {

// Each argument is like "name=data,type=push,method=bind". A wrong one throws `ParserError`.
Properties SuboptParser(const std::vector<std::string> &channelConfig, const std::string &deviceId);

} // namespace fair::mq
