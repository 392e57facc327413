// A transport, which makes messages, sockets, pollers and regions.

#pragma once

#include <fairmq/MemoryResources.h>
#include <fairmq/Message.h>
#include <fairmq/Poller.h>
#include <fairmq/Socket.h>
#include <fairmq/Transports.h>
#include <fairmq/UnmanagedRegion.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

namespace fair::mq {

struct TransportFactoryError : std::runtime_error {
    using runtime_error::runtime_error;
};

// Any thread may use it, apart from its memory resource.
class TransportFactory final {
  public:
    // `type` is "shmem" or "zeromq". An empty `id` is made up. `config` is read only during the call.
    static std::shared_ptr<TransportFactory> CreateTransportFactory(const std::string &type, const std::string &id = "",
                                                                    const ProgOptions *config = nullptr);

    // Becomes one more owner of a transport, such as one that a device lent.
    TransportFactory(fmq_transport *handle, std::string id);
    TransportFactory(const TransportFactory &) = delete;
    TransportFactory &operator=(const TransportFactory &) = delete;
    ~TransportFactory();

    std::string GetId() const { return fId; }
    Transport GetType() const noexcept { return fType; }
    fmq_transport *Handle() const noexcept { return fHandle; }

    ChannelResource *GetMemoryResource() { return &fResource; }
    operator ChannelResource *() { return GetMemoryResource(); }

    // An empty message. What is received into it keeps to the alignment.
    MessagePtr CreateMessage() { return Message::New(this, fType); }
    MessagePtr CreateMessage(Alignment alignment);
    // Uninitialised bytes. In a full segment these wait, and throw MessageBadAlloc if waiting cannot help.
    MessagePtr CreateMessage(size_t size);
    MessagePtr CreateMessage(size_t size, Alignment alignment);
    // Owns the buffer until it calls `release(data, hint)`. shmem copies it at once. With a null `release`, as in
    // FairMQ, shmem calls free() and zeromq calls nothing.
    MessagePtr CreateMessage(void *data, size_t size, FreeFn *release, void *hint = nullptr);
    // A block of a region, which is acknowledged with `hint`.
    MessagePtr CreateMessage(UnmanagedRegionPtr &region, void *data, size_t size, void *hint = nullptr);

    // A copy of an object's bytes, or of a text without its final zero.
    template <typename T> MessagePtr NewSimpleMessage(const T &object) {
        if constexpr (std::is_trivially_copyable_v<T>) {
            return CopyOf(&object, sizeof(T));
        } else {
            auto *copy = new T(object);
            return CreateMessage(copy, sizeof(T), &SimpleMsgCleanup<T>, copy);
        }
    }
    template <size_t N> MessagePtr NewSimpleMessage(const char (&text)[N]) { return CopyOf(text, strnlen(text, N)); }
    MessagePtr NewSimpleMessage(const std::string &text) { return CopyOf(text.data(), text.size()); }

    // The same bytes in place, which must then outlive the message wherever it goes.
    template <typename T> MessagePtr NewStaticMessage(const T &object) {
        if constexpr (std::is_pointer_v<T>) {
            // As in FairMQ: what it points to, with the size of the pointer.
            return CreateMessage(const_cast<void *>(static_cast<const void *>(object)), sizeof(T), &NoCleanup);
        } else {
            return CreateMessage(const_cast<T *>(&object), sizeof(T), &NoCleanup);
        }
    }
    template <size_t N> MessagePtr NewStaticMessage(const char (&text)[N]) {
        return CreateMessage(const_cast<char *>(text), strnlen(text, N), &NoCleanup);
    }
    MessagePtr NewStaticMessage(const std::string &text) {
        return CreateMessage(const_cast<char *>(text.data()), text.size(), &NoCleanup);
    }

    static void NoCleanup(void *, void *) {}
    template <typename T> static void SimpleMsgCleanup(void *, void *object) { delete static_cast<T *>(object); }

    SocketPtr CreateSocket(const std::string &type, const std::string &name);

    PollerPtr CreatePoller(const std::vector<Channel> &channels) const;
    PollerPtr CreatePoller(const std::vector<Channel *> &channels) const;
    PollerPtr CreatePoller(const std::unordered_map<std::string, std::vector<Channel>> &channels,
                           const std::vector<std::string> &names) const;

    // These throw TransportError on failure.
    UnmanagedRegionPtr CreateUnmanagedRegion(size_t size, RegionCallback acknowledge, RegionConfig config);
    UnmanagedRegionPtr CreateUnmanagedRegion(size_t size, RegionBulkCallback acknowledge, RegionConfig config);
    // The older forms, whose arguments override `config`.
    UnmanagedRegionPtr CreateUnmanagedRegion(size_t size, RegionCallback acknowledge = nullptr,
                                             const std::string &path = "", int flags = 0, RegionConfig config = {});
    UnmanagedRegionPtr CreateUnmanagedRegion(size_t size, RegionBulkCallback acknowledge, const std::string &path = "",
                                             int flags = 0, RegionConfig config = {});
    UnmanagedRegionPtr CreateUnmanagedRegion(size_t size, int64_t userFlags, RegionCallback acknowledge = nullptr,
                                             const std::string &path = "", int flags = 0, RegionConfig config = {});
    UnmanagedRegionPtr CreateUnmanagedRegion(size_t size, int64_t userFlags, RegionBulkCallback acknowledge,
                                             const std::string &path = "", int flags = 0, RegionConfig config = {});

    std::vector<RegionInfo> GetRegionInfo();
    // Reports what exists, and then each change. It replaces any earlier subscription.
    void SubscribeToRegionEvents(RegionEventCallback callback);
    void UnsubscribeFromRegionEvents();
    bool SubscribedToRegionEvents();

    // Ends each wait on this transport with TransferCode::interrupted, until Resume().
    void Interrupt();
    void Resume();
    // Nothing is left to do here, since messages may outlive their transport.
    void Reset() {}

  private:
    MessagePtr CopyOf(const void *data, size_t size);

    fmq_transport *fHandle;
    Transport fType;
    std::string fId;
    ChannelResource fResource{this};
    std::shared_ptr<RegionEventCallback> fRegionSubscriber;
};

} // namespace fair::mq

using FairMQTransportFactoryError = fair::mq::TransportFactoryError;
