// Opening a transport from options that are in the terms of the C ABI.

#pragma once

#include <fairmq/TransportFactory.h>

namespace fair::mq::detail {

// Sets "id" in the options.
std::shared_ptr<TransportFactory> OpenTransport(const std::string &type, const std::string &id, fmq_config *options);

} // namespace fair::mq::detail
