// The socket behind a channel.

#pragma once

#include <fairmq/Message.h>
#include <fairmq/Parts.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace fair::mq {

// What a transfer returns in place of a number of bytes.
enum class TransferCode : int { success = 0, error = -1, timeout = -2, interrupted = -3 };
using TransferResult = TransferCode;

template <typename T>
struct is_transferrable : std::bool_constant<std::is_same_v<T, MessagePtr> || std::is_same_v<T, Parts> ||
                                             std::is_same_v<T, Parts::container>> {};

struct SocketError : std::runtime_error {
    using runtime_error::runtime_error;
};

// One thread at a time may use it. Any thread may read the counters and the number of peers.
class Socket final {
  public:
    enum class Ownership { owned, lent };

    Socket(fmq_channel *handle, Ownership ownership, TransportFactory *transport) noexcept
        : fHandle(handle), fOwnership(ownership), fTransport(transport) {}
    Socket(const Socket &) = delete;
    Socket &operator=(const Socket &) = delete;
    ~Socket() { Close(); }

    // `id.name.type`, which routers see.
    std::string GetId() const;

    // On failure these log the cause, and return false.
    bool Bind(const std::string &address);
    bool Connect(const std::string &address);
    void Close() noexcept;

    // Each returns the number of bytes, or a TransferCode. A negative timeout waits without limit.
    int64_t Send(MessagePtr &message, int timeoutMs = -1);
    int64_t Send(Parts::container &parts, int timeoutMs = -1);
    int64_t Send(Parts &parts, int timeoutMs = -1) { return Send(parts.fParts, timeoutMs); }
    int64_t Receive(MessagePtr &message, int timeoutMs = -1);
    // These append to what `parts` holds.
    int64_t Receive(Parts::container &parts, int timeoutMs = -1);
    int64_t Receive(Parts &parts, int timeoutMs = -1) { return Receive(parts.fParts, timeoutMs); }

    // Each option is an int: "linger", "snd-hwm", "rcv-hwm", "snd-size" and "rcv-size". "fd", "events" and "rcv-more"
    // can only be read. Any other name throws SocketError.
    void SetOption(const std::string &option, const void *value, size_t size);
    void GetOption(const std::string &option, void *value, size_t *size);
    // Sets bit 1 if a receive would succeed and bit 2 if a send would, and returns 0, or -1 on failure. As in ZeroMQ,
    // "fd" signals an edge: before each sleep on it, go on until this says that nothing more can be done.
    int Events(uint32_t *events);

    // Queue and kernel sizes apply to the links that are made afterwards. A value out of range throws SocketError.
    void SetLinger(int milliseconds) { Set("linger", milliseconds); }
    void SetSndBufSize(int messages) { Set("sndBufSize", messages); }
    void SetRcvBufSize(int messages) { Set("rcvBufSize", messages); }
    void SetSndKernelSize(int bytes) { Set("sndKernelSize", bytes); }
    void SetRcvKernelSize(int bytes) { Set("rcvKernelSize", bytes); }
    int GetLinger() const { return Get("linger"); }
    int GetSndBufSize() const { return Get("sndBufSize"); }
    int GetRcvBufSize() const { return Get("rcvBufSize"); }
    int GetSndKernelSize() const { return Get("sndKernelSize"); }
    int GetRcvKernelSize() const { return Get("rcvKernelSize"); }

    unsigned long GetBytesTx() const;
    unsigned long GetBytesRx() const;
    unsigned long GetMessagesTx() const;
    unsigned long GetMessagesRx() const;
    unsigned long GetNumberOfConnectedPeers() const;

    TransportFactory *GetTransport() const noexcept { return fTransport; }
    void SetTransport(TransportFactory *transport) noexcept { fTransport = transport; }

    fmq_channel *Handle() const noexcept { return fHandle; }

  private:
    friend class Channel;
    friend class Device;

    // Leaves a lent channel to its device, which closes all of them side by side.
    void GiveBack() noexcept { fHandle = fOwnership == Ownership::lent ? nullptr : fHandle; }
    static int64_t Refused(MessagePtr *parts, size_t count, int result);
    int64_t Fill(Message &message, int timeoutMs);
    std::string GetProperty(const char *key) const;
    void Set(const char *key, int value);
    int Get(const char *key) const;

    fmq_channel *fHandle;
    Ownership fOwnership;
    bool fHasMore = false;
    TransportFactory *fTransport;
};

using SocketPtr = std::unique_ptr<Socket>;

} // namespace fair::mq

using FairMQSocketPtr = fair::mq::SocketPtr;
