// The names of the transports.

#pragma once

#include <fairmq/TransportEnum.h>
#include <fairmq/tools/Strings.h>

#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace fair::mq {

struct TransportError : std::runtime_error {
    using runtime_error::runtime_error;
};

extern const std::unordered_map<std::string, Transport> TransportTypes;
extern const std::unordered_map<Transport, std::string> TransportNames;

std::string TransportName(Transport transport);
// Throws TransportError for anything but "default", "zeromq" and "shmem".
Transport TransportType(const std::string &name);
std::vector<Transport> GetEnabledTransports();
std::ostream &operator<<(std::ostream &stream, const Transport &transport);

} // namespace fair::mq
