// A message in shared memory. One class serves both transports, so a cast to this one is always valid.

#pragma once

#include <fairmq/Message.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/TransportFactory.h>
#include <fairmq/shmem/Common.h>
#include <fairmq/shmem/Monitor.h>

namespace fair::mq::shmem {

using Message = mq::Message;

} // namespace fair::mq::shmem
