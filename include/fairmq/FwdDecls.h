// The classes of the interface by name only, under their present and their older names.

#pragma once

namespace fair::mq {

class Channel;
class Device;
class MemoryResource;
class Message;
class Parts;
class Poller;
class ProgOptions;
class Socket;
class TransportFactory;
class UnmanagedRegion;
struct RegionBlock;
struct RegionConfig;
struct RegionInfo;

using FairMQMemoryResource = MemoryResource;

} // namespace fair::mq

using FairMQChannel = fair::mq::Channel;
using FairMQDevice = fair::mq::Device;
using FairMQMessage = fair::mq::Message;
using FairMQParts = fair::mq::Parts;
using FairMQPoller = fair::mq::Poller;
using FairMQProgOptions = fair::mq::ProgOptions;
using FairMQSocket = fair::mq::Socket;
using FairMQTransportFactory = fair::mq::TransportFactory;
using FairMQUnmanagedRegion = fair::mq::UnmanagedRegion;
using FairMQRegionBlock = fair::mq::RegionBlock;
using FairMQRegionConfig = fair::mq::RegionConfig;
using FairMQRegionInfo = fair::mq::RegionInfo;

// The handles of <fmq.h> that those classes wrap.
struct fmq_channel;
struct fmq_config;
struct fmq_contents;
struct fmq_message;
struct fmq_poller;
struct fmq_region;
struct fmq_transport;
