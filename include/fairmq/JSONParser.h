// The channels that a JSON description gives a device, as chans.* properties.

#pragma once

#include <fairmq/Properties.h>

#include <boost/property_tree/ptree_fwd.hpp>

#include <stdexcept>
#include <string>

namespace fair::mq {

// The description is wrong, or has no such device.
struct ParserError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

Properties JSONParser(const std::string &filename, const std::string &deviceId);

// `tree` is a whole file, as `boost::property_tree::read_json` reads it.
Properties PtreeParser(const boost::property_tree::ptree &tree, const std::string &deviceId);

namespace helper {

// `tree` is what stands under "fairMQOptions".
Properties DeviceParser(const boost::property_tree::ptree &tree, const std::string &deviceId);

// `tree` is one entry of "devices". Keys that `properties` has already keep their values.
void ChannelParser(const boost::property_tree::ptree &tree, Properties &properties);

// `tree` is one entry of "channels", whose sockets inherit from `commonProperties`.
void SubChannelParser(const boost::property_tree::ptree &tree, Properties &properties, const std::string &channelName,
                      const Properties &commonProperties);

} // namespace helper
} // namespace fair::mq
