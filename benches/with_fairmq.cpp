// library.h on FairMQ's C++ interface, with default settings. It is built once against each library.

#include "library.h"

#include <fairlogger/Logger.h>
#include <fairmq/Channel.h>
#include <fairmq/Parts.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/TransportFactory.h>

#include <cstring>
#include <list>
#include <thread>

using namespace fair::mq;

struct channel : Channel {
    using Channel::Channel;
};

namespace {

std::unique_ptr<ProgOptions> options;
std::shared_ptr<TransportFactory> transport;
std::list<channel> channels;
UnmanagedRegionPtr region;

void check(int64_t transferred) {
    if (transferred < 0)
        fail("a transfer failed");
}

MessagePtr numbered(size_t size, uint64_t number) {
    for (;;) {
        try {
            MessagePtr message = transport->CreateMessage(size);
            std::memcpy(message->GetData(), &number, sizeof number);
            return message;
        } catch (const MessageBadAlloc &) {
            std::this_thread::yield(); // FairMQ throws where libfmq waits for a full segment.
        }
    }
}

uint64_t number_of(const Message &message, size_t size) {
    if (message.GetSize() != size)
        fail("a message has the wrong size");
    uint64_t number;
    std::memcpy(&number, message.GetData(), sizeof number);
    return number;
}

MessagePtr receive_new(channel *channel) {
    MessagePtr message = transport->CreateMessage();
    check(channel->Receive(message));
    return message;
}

} // namespace

void library_open(const char *kind, const char *session) {
    fair::Logger::SetConsoleSeverity(fair::Severity::error);
    options = std::make_unique<ProgOptions>();
    options->SetProperty<std::string>("session", session);
    options->SetProperty<bool>("shm-monitor", false); // A daemon that would outlive the run, and carries no data.
    transport = TransportFactory::CreateTransportFactory(kind, session, options.get());
}

channel *library_channel(const char *socket_type, bool bind, const char *address) {
    channel &channel = channels.emplace_back(socket_type, socket_type, transport);
    if (!(bind ? channel.Bind(address) : channel.Connect(address)))
        fail("cannot bind or connect");
    return &channel;
}

void *library_region(size_t size, void (*acknowledged)(size_t)) {
    RegionBulkCallback callback = [=](const std::vector<RegionBlock> &blocks) { acknowledged(blocks.size()); };
    region = transport->CreateUnmanagedRegion(size, callback, RegionConfig());
    return region->GetData();
}

void library_close() {
    region.reset();
    channels.clear();
    transport.reset();
}

void send_one(channel *channel, size_t size, uint64_t number) {
    MessagePtr message = numbered(size, number);
    check(channel->Send(message));
}

void send_parts(channel *channel, size_t size, uint64_t number) {
    Parts parts;
    parts.fParts.reserve(PART_COUNT);
    for (size_t i = 0; i < PART_COUNT; i++)
        parts.AddPart(numbered(size, number));
    check(channel->Send(parts));
}

void send_to_each(channel *outputs[FAN], size_t size, uint64_t number) {
    MessagePtr message = numbered(size, number);
    for (size_t i = 1; i < FAN; i++) {
        MessagePtr copy = transport->CreateMessage();
        copy->Copy(*message);
        check(outputs[i]->Send(copy));
    }
    check(outputs[0]->Send(message));
}

void send_filled(channel *channel, size_t size, uint64_t number) {
    MessagePtr message = transport->CreateMessage(size);
    fill(message->GetData(), size, number);
    check(channel->Send(message));
}

void send_block(channel *channel, void *block, size_t size) {
    MessagePtr message = transport->CreateMessage(region, block, size);
    check(channel->Send(message));
}

uint64_t receive_one(channel *channel, size_t size) {
    return number_of(*receive_new(channel), size);
}

uint64_t receive_parts(channel *channel, size_t size) {
    Parts parts;
    check(channel->Receive(parts));
    if (parts.Size() != PART_COUNT)
        fail("a message has the wrong number of parts");
    uint64_t number = number_of(parts[0], size);
    for (size_t i = 1; i < PART_COUNT; i++)
        if (number_of(parts[i], size) != number)
            fail("the parts of two messages are mixed");
    return number;
}

uint64_t receive_filled(channel *channel, size_t size) {
    MessagePtr message = receive_new(channel);
    number_of(*message, size);
    return number_in_each_word(message->GetData(), size);
}

uint64_t forward_one(channel *input, channel *output) {
    MessagePtr message = receive_new(input);
    uint64_t number = number_of(*message, message->GetSize());
    check(output->Send(message));
    return number;
}
