#include "Calls.h"

#include <fairmq/Streams.h>

namespace fair::mq {

using detail::Check;

void SetChannelProperty(Channel &channel, const std::string &key, const std::string &value) {
    Check<SocketError>(fmq_channel_set(channel.Handle(), key.c_str(), value.c_str()));
}

void Attach(Channel &channel, const std::string &address) {
    Check<SocketError>(fmq_channel_attach(channel.Handle(), address.c_str()));
}

uint64_t Detach(Channel &channel, const std::string &address) {
    uint64_t lost = 0;
    Check<SocketError>(fmq_channel_detach(channel.Handle(), address.c_str(), &lost));
    return lost;
}

std::optional<Notice> NextNotice(Channel &channel, int timeoutMs) {
    Notice notice{};
    uint32_t kind = 0;
    auto &[stream, epoch, number] = notice.position;
    const fmq_result result = fmq_channel_next_notice(channel.Handle(), timeoutMs, &kind, &notice.peer, &stream, &epoch,
                                                      &number, &notice.count);
    if (result == FMQ_TIMEOUT || result == FMQ_INTERRUPTED) {
        return std::nullopt;
    }
    Check<SocketError>(result);
    notice.kind = static_cast<Notice::Kind>(kind);
    return notice;
}

std::string GetPeerName(const Channel &channel, uint32_t peer) {
    char *name = nullptr;
    Check<SocketError>(fmq_channel_peer_name(channel.Handle(), peer, &name));
    return detail::TakeText(name);
}

uint64_t GetFigure(const Channel &channel, const std::string &name) {
    uint64_t figure = 0;
    Check<SocketError>(fmq_channel_figure(channel.Handle(), name.c_str(), &figure));
    return figure;
}

uint32_t GetSource(const Message &message) {
    return fmq_message_source(message.Handle());
}

std::optional<Position> GetPosition(const Message &message) {
    Position found{};
    const fmq_result result = fmq_message_position(message.Handle(), &found.stream, &found.epoch, &found.number);
    return result == FMQ_OK ? std::optional(found) : std::nullopt;
}

void SetPosition(Message &message, const Position &position) {
    // The handle is the message's own, and a position changes nothing that the message keeps beside it.
    auto *handle = const_cast<fmq_message *>(message.Handle());
    Check<MessageError>(fmq_message_set_position(handle, position.stream, position.epoch, position.number));
}

uint64_t StreamId(const std::string &name) {
    uint64_t stream = 0;
    Check(fmq_stream_id(name.c_str(), &stream));
    return stream;
}

} // namespace fair::mq
