// Additions to FairMQ's interface: destinations at run time, sources, positions and notices.
//
// The functions that take a channel may be called on any thread, also while another sends or receives.
// They throw SocketError on failure.

#pragma once

#include <fairmq/Channel.h>

#include <cstdint>
#include <optional>
#include <string>

namespace fair::mq {

// Names one message for good. A publisher's restart begins a new epoch, whose numbers count from 0.
struct Position {
    uint64_t stream, epoch, number;
};

struct Notice {
    enum class Kind : uint32_t {
        joined = FMQ_NOTICE_JOINED,
        left = FMQ_NOTICE_LEFT,
        gap = FMQ_NOTICE_GAP,
        restart = FMQ_NOTICE_RESTART,
        replaying = FMQ_NOTICE_REPLAYING,
        live = FMQ_NOTICE_LIVE,
        overflow = FMQ_NOTICE_OVERFLOW,
    };

    Kind kind;
    uint32_t peer;
    Position position;
    uint64_t count; // The messages of a gap, or the notices of an overflow.
};

// Sets a property that FairMQ lacks, such as "sequence", on an open channel that has yet to bind or connect.
void SetChannelProperty(Channel &channel, const std::string &key, const std::string &value);

// `@` in front of the address binds, and `+` connects. Otherwise the channel's method applies.
void Attach(Channel &channel, const std::string &address);
// Undoes a bind or a connect, and returns how many queued messages could not be delivered.
uint64_t Detach(Channel &channel, const std::string &address);

// Empty after the timeout, or on a state change.
std::optional<Notice> NextNotice(Channel &channel, int timeoutMs = -1);
std::string GetPeerName(const Channel &channel, uint32_t peer);
// "dropped", or one such as "gaps", "lost" or "repeats".
uint64_t GetFigure(const Channel &channel, const std::string &name);

// The id of the peer that it was received from, or 0.
uint32_t GetSource(const Message &message);
// Empty unless the channel is sequenced.
std::optional<Position> GetPosition(const Message &message);
// For a channel with sequence=keep or sequence=ids.
void SetPosition(Message &message, const Position &position);
uint64_t StreamId(const std::string &name);

} // namespace fair::mq
