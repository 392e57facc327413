// Transfers and options of a socket.

#include "Calls.h"
#include "MessageContents.h"

#include <fairmq/Socket.h>
#include <fairmq/TransportFactory.h>

#include <boost/container/small_vector.hpp>

namespace fair::mq {
namespace {

// The C ABI gives other negative values a meaning of their own.
int32_t Wait(int timeoutMs) {
    return std::max(timeoutMs, FMQ_WAIT_FOREVER);
}

__attribute__((noinline)) int64_t CodeOf(fmq_result failure) {
    if (failure == FMQ_TIMEOUT || failure == FMQ_INTERRUPTED) {
        return static_cast<int64_t>(failure == FMQ_TIMEOUT ? TransferCode::timeout : TransferCode::interrupted);
    }
    LOG(error) << fmq_last_error();
    return static_cast<int64_t>(TransferCode::error);
}

unsigned long Counter(const fmq_channel *channel, uint32_t counter) {
    uint64_t total = 0;
    detail::Check<SocketError>(fmq_channel_counter(channel, counter, &total));
    return total;
}

// The channel property that an option stands for.
const char *KeyOf(const std::string &option) {
    static constexpr std::pair<std::string_view, const char *> keys[] = {{"linger", "linger"},
                                                                         {"snd-hwm", "sndBufSize"},
                                                                         {"rcv-hwm", "rcvBufSize"},
                                                                         {"snd-size", "sndKernelSize"},
                                                                         {"rcv-size", "rcvKernelSize"}};
    for (const auto &[name, key] : keys) {
        if (name == option) {
            return key;
        }
    }
    throw SocketError("unknown socket option \"" + option +
                      "\"; use linger, snd-hwm, rcv-hwm, snd-size or rcv-size, or read fd, events or rcv-more");
}

bool HoldsInt(const std::string &option, const void *value, size_t size) {
    const bool holds = value && size >= sizeof(int);
    LOG_IF(error, !holds) << "the socket option \"" << option << "\" needs the address and the size of an int";
    return holds;
}

} // namespace

std::string Socket::GetId() const {
    return GetProperty("identity");
}
bool Socket::Bind(const std::string &address) {
    return detail::Succeeded(fmq_channel_bind(fHandle, address.c_str()));
}
bool Socket::Connect(const std::string &address) {
    return detail::Succeeded(fmq_channel_connect(fHandle, address.c_str()));
}

void Socket::Close() noexcept {
    if (fOwnership == Ownership::owned) {
        fmq_channel_free(fHandle);
    } else if (fHandle) {
        fmq_channel_close(fHandle);
    }
    fHandle = nullptr;
}

// A message of another transport may have been copied on the way.
__attribute__((noinline)) int64_t Socket::Refused(MessagePtr *parts, size_t count, int result) {
    for (MessagePtr *part = parts; part != parts + count; ++part) {
        if (*part) {
            (*part)->fData = fmq_message_data((*part)->OwnHandle());
        }
    }
    return CodeOf(static_cast<fmq_result>(result));
}

int64_t Socket::Send(MessagePtr &message, int timeoutMs) {
    if (const auto result = fmq_channel_send(fHandle, message ? message->OwnHandle() : nullptr, Wait(timeoutMs))) {
        return Refused(&message, 1, result);
    }
    return message->NoteSent(fTransport->GetType());
}

int64_t Socket::Send(Parts::container &parts, int timeoutMs) {
    boost::container::small_vector<fmq_message *, 64> handles(parts.size(), boost::container::default_init);
    std::transform(parts.begin(), parts.end(), handles.begin(),
                   [](auto &part) { return part ? part->OwnHandle() : nullptr; });
    if (const auto result = fmq_channel_send_parts(fHandle, handles.data(), handles.size(), Wait(timeoutMs))) {
        return Refused(parts.data(), parts.size(), result);
    }
    size_t size = 0;
    for (auto &part : parts) {
        size += part->NoteSent(fTransport->GetType());
    }
    return size;
}

int64_t Socket::Receive(MessagePtr &message, int timeoutMs) {
    if (!message) {
        message = fTransport->CreateMessage();
    }
    return Fill(*message, timeoutMs);
}

__attribute__((always_inline)) inline int64_t Socket::Fill(Message &message, int timeoutMs) {
    const auto result = fmq_channel_receive(fHandle, message.OwnHandle(), Wait(timeoutMs));
    message.NoteFilled();
    if (result != FMQ_OK) {
        return CodeOf(result);
    }
    message.fTransport = fTransport;
    message.fType = fTransport->GetType();
    fHasMore = message.Contents().has_more;
    return message.fSize;
}

int64_t Socket::Receive(Parts::container &parts, int timeoutMs) {
    int64_t total = 0;
    do {
        MessagePtr part = fTransport->CreateMessage();
        const int64_t size = Fill(*part, timeoutMs);
        if (size < 0) {
            return size;
        }
        total += size;
        if (fHasMore && parts.capacity() == 0) {
            parts.reserve(16); // Spares a usual message the vector's first four steps of growth.
        }
        parts.push_back(std::move(part));
    } while (fHasMore);
    return total;
}

void Socket::SetOption(const std::string &option, const void *value, size_t size) {
    const char *key = KeyOf(option);
    if (HoldsInt(option, value, size)) {
        detail::Succeeded(fmq_channel_set(fHandle, key, std::to_string(*static_cast<const int *>(value)).c_str()));
    }
}

void Socket::GetOption(const std::string &option, void *value, size_t *size) {
    if (!HoldsInt(option, value, size ? *size : 0)) {
        return;
    }
    auto *number = static_cast<int *>(value);
    *size = sizeof(int);
    if (option == "fd") {
        detail::Succeeded(fmq_channel_descriptor(fHandle, number));
    } else if (option == "events") {
        Events(static_cast<uint32_t *>(value));
    } else {
        *number = option == "rcv-more" ? fHasMore : Get(KeyOf(option));
    }
}

int Socket::Events(uint32_t *events) {
    return detail::Succeeded(fmq_channel_events(fHandle, events)) ? 0 : -1;
}

void Socket::Set(const char *key, int value) {
    detail::Check<SocketError>(fmq_channel_set(fHandle, key, std::to_string(value).c_str()));
}
int Socket::Get(const char *key) const {
    return std::stoi(GetProperty(key));
}

std::string Socket::GetProperty(const char *key) const {
    char *text = nullptr;
    detail::Check<SocketError>(fmq_channel_get(fHandle, key, &text));
    return detail::TakeText(text);
}

unsigned long Socket::GetBytesTx() const {
    return Counter(fHandle, FMQ_COUNTER_BYTES_SENT);
}
unsigned long Socket::GetBytesRx() const {
    return Counter(fHandle, FMQ_COUNTER_BYTES_RECEIVED);
}
unsigned long Socket::GetMessagesTx() const {
    return Counter(fHandle, FMQ_COUNTER_MESSAGES_SENT);
}
unsigned long Socket::GetMessagesRx() const {
    return Counter(fHandle, FMQ_COUNTER_MESSAGES_RECEIVED);
}
unsigned long Socket::GetNumberOfConnectedPeers() const {
    return fmq_channel_peer_count(fHandle);
}

} // namespace fair::mq
