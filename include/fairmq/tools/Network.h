// The IPv4 addresses of this host and of others.

#pragma once

#include <map>
#include <stdexcept>
#include <string>

namespace fair::mq::tools {

struct DefaultRouteDetectionError : std::runtime_error {
    using runtime_error::runtime_error;
};

// The first address of each interface, by the interface's name.
std::map<std::string, std::string> getHostIPs();
// Throws DefaultRouteDetectionError if the host has no default route.
std::string getDefaultRouteNetworkInterface();

// If there is no such interface or host, these log an error and return "".
std::string getInterfaceIP(const std::string &name);
std::string getIpFromHostname(const std::string &name);

} // namespace fair::mq::tools
