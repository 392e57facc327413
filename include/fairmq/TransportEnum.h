// The kinds of transport.

#pragma once

namespace fair::mq {

enum class Transport { DEFAULT, ZMQ, SHM };

} // namespace fair::mq
