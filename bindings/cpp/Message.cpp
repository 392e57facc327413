// Messages, the calls that make them, and each thread's spare ones.

#include "Calls.h"
#include "MessageContents.h"

#include <fairmq/Message.h>
#include <fairmq/TransportFactory.h>

#include <cstdlib>
#include <limits>

namespace fair::mq {
namespace {

constexpr unsigned MaxSpares = 16384; // Enough for the parts of a large message.

[[noreturn]] void Throw(fmq_result result) {
    switch (result) {
    case FMQ_INTERRUPTED:
        throw MessageAllocInterrupted(fmq_last_error());
    case FMQ_TIMEOUT:
    case FMQ_ERROR_NO_MEMORY:
    case FMQ_ERROR_LIMIT:
        throw MessageBadAlloc(fmq_last_error());
    default:
        throw MessageError(fmq_last_error());
    }
}

[[noreturn]] void ThrowTransportError(fmq_result) {
    throw TransportError(fmq_last_error());
}

void Require(fmq_result result) {
    if (result != FMQ_OK) {
        Throw(result);
    }
}

fmq_transport *HandleOf(const TransportFactory *transport) {
    return transport ? transport->Handle() : nullptr;
}

} // namespace

__thread Message::Spares Message::fSpares;

Message::Slot *Message::NewSlot() {
    auto slot = std::make_unique<Slot>();
    Require(fmq_message_new_empty(&slot->handle));
    slot->contents = fmq_message_contents(slot->handle);
    return slot.release();
}

// Frees a slot that found no room, and makes room the first time.
void Message::FreeSlot(Slot *slot) noexcept {
    thread_local struct Lease {
        Lease() { fSpares.room = MaxSpares; }
        ~Lease() {
            fSpares.room = 0;
            while (Slot *spare = fSpares.top) {
                fSpares.top = spare->next;
                FreeSlot(spare);
            }
        }
    } lease;
    fmq_message_free(slot->handle);
    delete slot;
}

// The message is made last, so that each of its fields is written once: a sender's speed is set by its stores.
template <auto fail, typename Fill> inline MessagePtr Message::Filled(TransportFactory *transport, Fill fill) {
    Slot *slot = TakeSlot();
    if (const fmq_result result = fill(slot->handle)) {
        operator delete(slot);
        fail(result);
    }
    MessagePtr message(::new (slot->storage) Message(transport, transport->GetType()));
    message->NoteFilled();
    return message;
}

MessagePtr Message::Take(fmq_message *source, TransportFactory &transport) {
    return Filled<Throw>(&transport, [=](fmq_message *handle) { return fmq_message_move(handle, source); });
}

inline void Message::Allocate(size_t size, size_t alignment) {
    const auto result = fmq_message_allocate(OwnHandle(), HandleOf(fTransport), size, alignment, FMQ_WAIT_FOREVER);
    NoteFilled();
    fIsAligned = alignment != 0;
    Require(result);
}

void Message::Rebuild() {
    fData = nullptr;
    fSize = 0;
    fIsAligned = false;
    fIsBlank = true;
    fmq_message_clear(OwnHandle());
}

void Message::Rebuild(Alignment alignment) {
    Allocate(0, alignment.alignment);
}
void Message::Rebuild(size_t size) {
    Allocate(size, 0);
}
void Message::Rebuild(size_t size, Alignment alignment) {
    Allocate(size, alignment.alignment);
}

void Message::Rebuild(void *data, size_t size, FreeFn *release, void *hint) {
    if (fType == Transport::SHM) {
        // The bytes are copied at once, so `release` can run here, where an exception from it reaches the caller.
        Require(fmq_message_wrap(OwnHandle(), HandleOf(fTransport), data, size, nullptr, nullptr));
        NoteFilled();
        return release ? release(data, hint) : std::free(data);
    }
    Require(fmq_message_wrap(OwnHandle(), HandleOf(fTransport), data, size, release, hint));
    NoteFilled();
}

bool Message::SetUsedSize(size_t size, Alignment) {
    if (!detail::Succeeded(fmq_message_shrink(OwnHandle(), size))) {
        return false;
    }
    fData = fmq_message_data(OwnHandle());
    fSize = size;
    return true;
}

void Message::Copy(const Message &source) {
    Require(fmq_message_share(OwnHandle(), source.OwnHandle()));
    NoteFilled();
    fIsAligned = source.fIsAligned;
}

uint16_t Message::GetRefCount() const noexcept {
    return std::min<size_t>(fmq_message_reference_count(OwnHandle()), std::numeric_limits<uint16_t>::max());
}

MessagePtr TransportFactory::CreateMessage(Alignment alignment) {
    return CreateMessage(0, alignment);
}
MessagePtr TransportFactory::CreateMessage(size_t size) {
    return Message::Filled<Throw>(
        this, [&](fmq_message *handle) { return fmq_message_allocate(handle, fHandle, size, 0, FMQ_WAIT_FOREVER); });
}

MessagePtr TransportFactory::CreateMessage(size_t size, Alignment alignment) {
    MessagePtr message = CreateMessage();
    message->Allocate(size, alignment.alignment);
    return message;
}

MessagePtr TransportFactory::CreateMessage(void *data, size_t size, FreeFn *release, void *hint) {
    MessagePtr message = CreateMessage();
    message->Rebuild(data, size, release, hint);
    return message;
}

MessagePtr TransportFactory::CreateMessage(UnmanagedRegionPtr &region, void *data, size_t size, void *hint) {
    return Message::Filled<ThrowTransportError>(this, [&](fmq_message *handle) {
        return fmq_message_wrap_block(handle, region ? region->Handle() : nullptr, data, size, hint);
    });
}

MessagePtr TransportFactory::CopyOf(const void *data, size_t size) {
    MessagePtr message = CreateMessage(size);
    std::copy_n(static_cast<const char *>(data), size, static_cast<char *>(message->GetData()));
    return message;
}

} // namespace fair::mq
