// Turns the calls that the cases make to fmq.h into calls of FairMQ's classes.
//
// The linker sends each call of a function to the one here with the same name behind a prefix, so a case needs no
// second text. A handle stands for a C++ object, its twin. C++ has no error codes, so there a case checks only an
// error's text.

#include <fairmq/Channel.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/shmem/Common.h>
#include <fairmq/shmem/Monitor.h>
#include <fmq.h>

#include <pthread.h>

#include <future>
#include <mutex>
#include <unordered_map>
#include <utility>

extern "C" {
#include "harness.h"

void __real_test_register(test_case *test);
void __real_test_check_eq(const char *file, int line, const char *what, int64_t actual, int64_t expected);
fmq_result __real_fmq_message_new_empty(fmq_message **out);
fmq_result __real_fmq_channel_set(fmq_channel *channel, const char *key, const char *value);
void __real_fmq_message_free(fmq_message *message);
void __real_fmq_parts_free(fmq_parts *parts);
}

using namespace fair::mq;

namespace {

thread_local bool hasJustFailed;

// For an exception, `false` or TransferCode::error.
fmq_result Failed() {
    hasJustFailed = true;
    return FMQ_ERROR_CALLBACK;
}

std::mutex twinsLock;
[[maybe_unused]] const int lockedOverFork =
    pthread_atfork([] { twinsLock.lock(); }, [] { twinsLock.unlock(); }, [] { twinsLock.unlock(); });

// Never destroyed, since cases free handles during exit.
template <typename Twin> std::unordered_map<const void *, Twin> &Twins() {
    static auto *twins = new std::unordered_map<const void *, Twin>;
    return *twins;
}

template <typename Twin> Twin &TwinOf(const void *handle) {
    const std::lock_guard held(twinsLock);
    return Twins<Twin>()[handle];
}

template <typename Twin> void Destroy(const void *handle) {
    std::unique_lock held(twinsLock);
    const auto node = Twins<Twin>().extract(handle);
    held.unlock();
}

// A channel may keep the factory alive after the case has freed it.
struct Factory {
    std::shared_ptr<TransportFactory> owned;
    std::weak_ptr<TransportFactory> known;
};

struct Part {
    MessagePtr message; // Null while the handle has held nothing.
    bool hasMore;
};

using PartList = std::vector<fmq_message *>;

std::shared_ptr<TransportFactory> FactoryOf(const fmq_transport *transport) {
    auto factory = TwinOf<Factory>(transport).known.lock();
    CHECK(factory);
    return factory;
}

Channel &ChannelOf(const fmq_channel *channel) {
    CHECK(TwinOf<Channel>(channel).Handle());
    return TwinOf<Channel>(channel);
}

MessagePtr &MessageOf(const fmq_message *message) {
    return TwinOf<Part>(message).message;
}

MessagePtr &MessageOf(const fmq_message *message, TransportFactory &factory) {
    MessagePtr &twin = MessageOf(message);
    return twin ? twin : twin = factory.CreateMessage();
}

fmq_message *HandleFor(MessagePtr message, bool hasMore = false) {
    fmq_message *handle;
    CHECK_OK(__real_fmq_message_new_empty(&handle));
    TwinOf<Part>(handle) = {std::move(message), hasMore};
    return handle;
}

// Only `Exception` may be thrown, and it must have the library's text.
template <typename Exception, typename Work> fmq_result Catching(Work work) {
    try {
        work();
        return FMQ_OK;
    } catch (const Exception &thrown) {
        CHECK_TEXT(thrown.what(), fmq_last_error());
        return Failed();
    }
}

fmq_result ResultOf(int64_t transferred) {
    switch (static_cast<TransferCode>(transferred)) {
    case TransferCode::timeout:
        return FMQ_TIMEOUT;
    case TransferCode::interrupted:
        return FMQ_INTERRUPTED;
    case TransferCode::error:
        return Failed();
    default:
        return FMQ_OK;
    }
}

// FairMQ's allocations take no timeout, and end when their transport is interrupted.
fmq_result Allocate(MessagePtr &into, TransportFactory &factory, size_t size, size_t alignment, int32_t timeoutMs) {
    std::promise<void> done;
    std::future<bool> hasTimedOut;
    if (timeoutMs >= 0) {
        hasTimedOut = std::async(std::launch::async, [&, ended = done.get_future()] {
            const bool isLate = ended.wait_for(std::chrono::milliseconds(timeoutMs)) != std::future_status::ready;
            return isLate && (factory.Interrupt(), true);
        });
    }
    bool isInterrupted = false;
    into.reset();
    const fmq_result result = Catching<MessageBadAlloc>([&] {
        try {
            into = factory.CreateMessage(size, Alignment{alignment});
        } catch (const MessageAllocInterrupted &) {
            isInterrupted = true;
        }
    });
    done.set_value();
    if (hasTimedOut.valid() && hasTimedOut.get()) {
        factory.Resume();
        return isInterrupted ? FMQ_TIMEOUT : result;
    }
    return isInterrupted ? FMQ_INTERRUPTED : result;
}

} // namespace

extern "C" {

void __wrap_test_register(test_case *test) {
    if (test->labels && strstr(test->labels, "faults")) {
        __real_test_register(test);
    }
}

void __wrap_test_check_eq(const char *file, int line, const char *what, int64_t actual, int64_t expected) {
    const bool isFailure = std::exchange(hasJustFailed, false) && actual == FMQ_ERROR_CALLBACK;
    const bool expectsError = expected >= FMQ_ERROR_INVALID && expected <= FMQ_ERROR_SYSTEM;
    __real_test_check_eq(file, line, what, isFailure && expectsError ? expected : actual, expected);
}

// ---- Transports and sessions

fmq_result __wrap_fmq_transport_new(const char *kind, const fmq_config *config, fmq_transport **out) {
    ProgOptions options;
    if (config) {
        CHECK_OK(fmq_config_merge(options.Handle(), config));
    }
    return Catching<TransportError>([&] {
        auto factory = TransportFactory::CreateTransportFactory(kind, options.GetPropertyAsString("id", ""), &options);
        TwinOf<Factory>(*out = factory->Handle()) = {factory, factory};
    });
}

fmq_result __wrap_fmq_transport_interrupt(fmq_transport *transport) {
    return FactoryOf(transport)->Interrupt(), FMQ_OK;
}

void __wrap_fmq_transport_free(fmq_transport *transport) {
    TwinOf<Factory>(transport).owned.reset();
}

fmq_result __wrap_fmq_session_free_memory(uint64_t shmid, uint16_t segment, uint64_t *out) {
    return *out = shmem::Monitor::GetFreeMemory(shmem::ShmId{shmem::makeShmIdStr(shmid)}, segment), FMQ_OK;
}

fmq_result __wrap_fmq_session_reset(uint64_t shmid) {
    return shmem::Monitor::ResetContent(shmem::ShmId{shmem::makeShmIdStr(shmid)}), FMQ_OK;
}

// ---- Channels

fmq_result __wrap_fmq_channel_new(const fmq_transport *transport, const char *name, const char *type,
                                  fmq_channel **out) {
    return Catching<SocketError>([&] {
        Channel channel(name, type, FactoryOf(transport));
        *out = channel.Handle();
        TwinOf<Channel>(*out) = std::move(channel);
    });
}

fmq_result __wrap_fmq_channel_set(fmq_channel *channel, const char *key, const char *value) {
    static const std::unordered_map<std::string, void (Socket::*)(int)> setters{
        {"linger", &Socket::SetLinger}, {"sndBufSize", &Socket::SetSndBufSize}, {"rcvBufSize", &Socket::SetRcvBufSize}};
    if (setters.count(key) == 0) {
        return __real_fmq_channel_set(channel, key, value);
    }
    return (ChannelOf(channel).GetSocket().*setters.at(key))(std::stoi(value)), FMQ_OK;
}

fmq_result __wrap_fmq_channel_bind(fmq_channel *channel, const char *address) {
    return ChannelOf(channel).Bind(address) ? FMQ_OK : Failed();
}

fmq_result __wrap_fmq_channel_connect(fmq_channel *channel, const char *address) {
    return ChannelOf(channel).Connect(address) ? FMQ_OK : Failed();
}

size_t __wrap_fmq_channel_peer_count(const fmq_channel *channel) {
    return ChannelOf(channel).GetNumberOfConnectedPeers();
}

fmq_result __wrap_fmq_channel_send(fmq_channel *handle, fmq_message *message, int32_t timeoutMs) {
    Channel &channel = ChannelOf(handle);
    return ResultOf(channel.Send(MessageOf(message, *channel.Transport()), timeoutMs));
}

fmq_result __wrap_fmq_channel_receive(fmq_channel *handle, fmq_message *message, int32_t timeoutMs) {
    Channel &channel = ChannelOf(handle);
    const fmq_result result = ResultOf(channel.Receive(MessageOf(message, *channel.Transport()), timeoutMs));
    int hasMore = 0;
    size_t size = sizeof hasMore;
    channel.GetSocket().GetOption("rcv-more", &hasMore, &size);
    TwinOf<Part>(message).hasMore = hasMore;
    return result;
}

fmq_result __wrap_fmq_channel_send_parts(fmq_channel *handle, fmq_message *const *messages, size_t count,
                                         int32_t timeoutMs) {
    Channel &channel = ChannelOf(handle);
    Parts parts;
    parts.fParts.resize(count);
    for (size_t at = 0; at < count && messages[at]; at++) {
        parts.At(at) = std::move(MessageOf(messages[at], *channel.Transport()));
    }
    const fmq_result result = ResultOf(channel.Send(parts, timeoutMs));
    for (size_t at = 0; at < count && messages[at]; at++) {
        MessageOf(messages[at]) = std::move(parts.At(at));
    }
    return result;
}

fmq_result __wrap_fmq_channel_receive_parts(fmq_channel *channel, fmq_parts *handle, int32_t timeoutMs) {
    PartList &list = TwinOf<PartList>(handle);
    std::for_each(list.begin(), list.end(), fmq_message_free);
    list.clear();
    Parts parts;
    const fmq_result result = ResultOf(ChannelOf(channel).Receive(parts, timeoutMs));
    for (MessagePtr &part : parts) {
        list.push_back(HandleFor(std::move(part), list.size() + 1 < parts.fParts.size()));
    }
    return result;
}

void __wrap_fmq_channel_free(fmq_channel *channel) {
    Destroy<Channel>(channel);
}

size_t __wrap_fmq_parts_count(const fmq_parts *parts) {
    return TwinOf<PartList>(parts).size();
}

fmq_message *const *__wrap_fmq_parts_messages(const fmq_parts *parts) {
    return TwinOf<PartList>(parts).data();
}

void __wrap_fmq_parts_free(fmq_parts *parts) {
    std::for_each(TwinOf<PartList>(parts).begin(), TwinOf<PartList>(parts).end(), fmq_message_free);
    Destroy<PartList>(parts);
    __real_fmq_parts_free(parts);
}

// ---- Messages

fmq_result __wrap_fmq_message_new_empty(fmq_message **out) {
    return *out = HandleFor(nullptr), FMQ_OK;
}

fmq_result __wrap_fmq_message_new(const fmq_transport *transport, size_t size, fmq_message **out) {
    return Catching<MessageError>([&] { *out = HandleFor(FactoryOf(transport)->CreateMessage(size)); });
}

fmq_result __wrap_fmq_message_new_from(const fmq_transport *transport, const void *data, size_t size,
                                       fmq_message **out) {
    const std::string bytes(static_cast<const char *>(data), size);
    return *out = HandleFor(FactoryOf(transport)->NewSimpleMessage(bytes)), FMQ_OK;
}

fmq_result __wrap_fmq_message_allocate(fmq_message *message, const fmq_transport *transport, size_t size,
                                       size_t alignment, int32_t timeoutMs) {
    return Allocate(MessageOf(message), *FactoryOf(transport), size, alignment, timeoutMs);
}

fmq_result __wrap_fmq_message_share(fmq_message *message, const fmq_message *source) {
    return MessageOf(message, *MessageOf(source)->GetTransport())->Copy(*MessageOf(source)), FMQ_OK;
}

fmq_result __wrap_fmq_message_move(fmq_message *message, fmq_message *source) {
    return MessageOf(message) = std::move(MessageOf(source)), FMQ_OK;
}

fmq_result __wrap_fmq_message_clear(fmq_message *message) {
    return MessageOf(message)->Rebuild(), FMQ_OK;
}

fmq_result __wrap_fmq_message_shrink(fmq_message *message, size_t size) {
    return MessageOf(message)->SetUsedSize(size) ? FMQ_OK : Failed();
}

void *__wrap_fmq_message_data(const fmq_message *message) {
    return MessageOf(message) ? MessageOf(message)->GetData() : nullptr;
}

size_t __wrap_fmq_message_size(const fmq_message *message) {
    return MessageOf(message) ? MessageOf(message)->GetSize() : 0;
}

size_t __wrap_fmq_message_reference_count(const fmq_message *message) {
    return MessageOf(message) ? MessageOf(message)->GetRefCount() : 0;
}

bool __wrap_fmq_message_has_more(const fmq_message *message) {
    return TwinOf<Part>(message).hasMore;
}

void __wrap_fmq_message_free(fmq_message *message) {
    Destroy<Part>(message);
    __real_fmq_message_free(message);
}

// ---- Regions

fmq_result __wrap_fmq_region_new(const fmq_transport *transport, size_t size, const fmq_config *options,
                                 fmq_acknowledge_fn acknowledge, void *user, fmq_region **out) {
    RegionConfig config;
    if (uint64_t id; options && fmq_config_get_uint(options, "id", &id) == FMQ_OK) {
        config.id = id;
    }
    if (bool removes; options && fmq_config_get_bool(options, "removeOnDestruction", &removes) == FMQ_OK) {
        config.removeOnDestruction = removes;
    }
    const RegionCallback each = [=](void *data, size_t bytes, void *hint) {
        const fmq_block block{data, bytes, hint};
        acknowledge ? acknowledge(&block, 1, user) : void();
    };
    return Catching<TransportError>([&] {
        UnmanagedRegionPtr region = FactoryOf(transport)->CreateUnmanagedRegion(size, each, config);
        *out = region->Handle();
        TwinOf<UnmanagedRegionPtr>(*out) = std::move(region);
    });
}

fmq_result __wrap_fmq_message_new_block(const fmq_region *handle, void *data, size_t size, void *hint,
                                        fmq_message **out) {
    UnmanagedRegionPtr &region = TwinOf<UnmanagedRegionPtr>(handle);
    return Catching<TransportError>(
        [&] { *out = HandleFor(region->GetTransport()->CreateMessage(region, data, size, hint)); });
}

void __wrap_fmq_region_free(fmq_region *region) {
    Destroy<UnmanagedRegionPtr>(region);
}

} // extern "C"
