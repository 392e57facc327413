// Messages, the calls that make them, and each thread's spare ones.

#include "Calls.h"

#include <fairmq/Message.h>
#include <fairmq/TransportFactory.h>

#include <cstdlib>
#include <limits>

namespace fair::mq {
namespace {

// Room for a Message, with a handle that outlives it.
struct Slot {
    alignas(Message) unsigned char storage[sizeof(Message)];
    fmq_message *handle;
    Slot *next;
};

constexpr unsigned MaxSpares = 1024;

struct Spares {
    Slot *top;
    unsigned room; // Stays 0 until the thread's end is sure to free them.
};

// The default model would cost a call for each access.
__attribute__((tls_model("initial-exec"))) thread_local Spares spares;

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

void Require(fmq_result result) {
    if (result != FMQ_OK) {
        Throw(result);
    }
}

__attribute__((noinline)) Slot *NewSlot() {
    auto slot = std::make_unique<Slot>();
    Require(fmq_message_new_empty(&slot->handle));
    return slot.release();
}

// Frees a slot that found no room, and makes room the first time.
__attribute__((noinline)) void FreeSlot(Slot *slot) noexcept {
    thread_local struct Lease {
        Lease() { spares.room = MaxSpares; }
        ~Lease() {
            spares.room = 0;
            while (Slot *spare = spares.top) {
                spares.top = spare->next;
                FreeSlot(spare);
            }
        }
    } lease;
    fmq_message_free(slot->handle);
    delete slot;
}

fmq_transport *HandleOf(const TransportFactory *transport) {
    return transport ? transport->Handle() : nullptr;
}

} // namespace

inline MessagePtr Message::New(TransportFactory &transport) {
    Slot *slot = spares.top;
    if (slot) {
        spares = {slot->next, spares.room + 1};
    } else {
        slot = NewSlot();
    }
    return MessagePtr(::new (slot->storage) Message(slot->handle, &transport, transport.GetType()));
}

void Message::operator delete(void *message) noexcept {
    auto *slot = static_cast<Slot *>(message);
    if (spares.room == 0) {
        return FreeSlot(slot);
    }
    slot->next = spares.top;
    spares = {slot, spares.room - 1};
}

MessagePtr Message::Take(fmq_message *source, TransportFactory &transport) {
    MessagePtr message = New(transport);
    Require(fmq_message_move(message->fHandle, source));
    message->NoteFilled(fmq_message_size(message->fHandle));
    return message;
}

inline void Message::Allocate(size_t size, size_t alignment) {
    NoteFilled(0);
    fIsAligned = alignment != 0;
    Require(fmq_message_allocate(fHandle, HandleOf(fTransport), size, alignment, FMQ_WAIT_FOREVER));
    fSize = size;
}

void Message::Rebuild() noexcept {
    fIsAligned = false;
    NoteSent();
    fmq_message_clear(fHandle);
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
    if (!release && fType == Transport::SHM) {
        release = [](void *buffer, void *) { std::free(buffer); };
    }
    Require(fmq_message_wrap(fHandle, HandleOf(fTransport), data, size, release, hint));
    NoteFilled(size);
}

void *Message::GetData() const noexcept {
    return fmq_message_data(fHandle);
}

bool Message::SetUsedSize(size_t size, Alignment) {
    if (!detail::Succeeded(fmq_message_shrink(fHandle, size))) {
        return false;
    }
    fSize = size;
    return true;
}

void Message::Copy(const Message &source) {
    Require(fmq_message_share(fHandle, source.fHandle));
    NoteFilled(source.fSize);
    fIsAligned = source.fIsAligned;
}

uint16_t Message::GetRefCount() const noexcept {
    return std::min<size_t>(fmq_message_reference_count(fHandle), std::numeric_limits<uint16_t>::max());
}

MessagePtr TransportFactory::CreateMessage() {
    return Message::New(*this);
}
MessagePtr TransportFactory::CreateMessage(Alignment alignment) {
    return CreateMessage(0, alignment);
}
MessagePtr TransportFactory::CreateMessage(size_t size) {
    return CreateMessage(size, Alignment{0});
}

MessagePtr TransportFactory::CreateMessage(size_t size, Alignment alignment) {
    MessagePtr message = Message::New(*this);
    message->Allocate(size, alignment.alignment);
    return message;
}

MessagePtr TransportFactory::CreateMessage(void *data, size_t size, FreeFn *release, void *hint) {
    MessagePtr message = Message::New(*this);
    message->Rebuild(data, size, release, hint);
    return message;
}

MessagePtr TransportFactory::CreateMessage(UnmanagedRegionPtr &region, void *data, size_t size, void *hint) {
    MessagePtr message = Message::New(*this);
    detail::Check<TransportError>(
        fmq_message_wrap_block(message->fHandle, region ? region->Handle() : nullptr, data, size, hint));
    message->NoteFilled(size);
    return message;
}

MessagePtr TransportFactory::CopyOf(const void *data, size_t size) {
    MessagePtr message = CreateMessage(size);
    std::copy_n(static_cast<const char *>(data), size, static_cast<char *>(message->GetData()));
    return message;
}

} // namespace fair::mq
