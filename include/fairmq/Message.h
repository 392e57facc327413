// A message: some bytes that a channel can send without copying them.

#pragma once

#include <fairmq/FwdDecls.h>
#include <fairmq/Transports.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>

namespace fair::mq {

using FreeFn = void(void *data, void *hint);
using MessagePtr = std::unique_ptr<Message>;

struct Alignment {
    size_t alignment;
    explicit operator size_t() const { return alignment; }
};

struct MessageError : std::runtime_error {
    using runtime_error::runtime_error;
};

struct MessageBadAlloc : std::runtime_error {
    using runtime_error::runtime_error;
};

// A state change ended a wait for memory. A device that lets this escape ends its run as usual.
struct MessageAllocInterrupted : MessageBadAlloc {
    using MessageBadAlloc::MessageBadAlloc;
};

struct RefCountBadAlloc : std::runtime_error {
    using runtime_error::runtime_error;
};

// Made by a TransportFactory. One thread at a time may use it.
//
// Once it has been sent it has no data. As in FairMQ, its size is then 0 on zeromq, and still what it was on shmem.
class Message final {
  public:
    // Moves the contents of a handle, such as one that was lent to a callback, into a new message.
    static MessagePtr Take(fmq_message *source, TransportFactory &transport);

    Message(const Message &) = delete;
    Message &operator=(const Message &) = delete;
    ~Message() {
        if (!fIsBlank) {
            Rebuild();
        }
    }
    // Keeps the memory and the handle for the thread's next message.
    static void operator delete(void *message) noexcept;

    // Each releases what the message held, and then does what the like CreateMessage() does.
    void Rebuild();
    void Rebuild(Alignment alignment);
    void Rebuild(size_t size);
    void Rebuild(size_t size, Alignment alignment);
    void Rebuild(void *data, size_t size, FreeFn *release, void *hint = nullptr);

    void *GetData() const noexcept { return fData; }
    size_t GetSize() const noexcept { return fSize; }
    // Cuts the message down in place. It cannot grow: then the result is false.
    bool SetUsedSize(size_t size, Alignment alignment = Alignment{0});

    // Makes this message share the bytes of `source`. Neither may be written to while they do.
    void Copy(const Message &source);
    // How many messages share these bytes, in queues and other processes too.
    uint16_t GetRefCount() const noexcept;

    Transport GetType() const noexcept { return fType; }
    TransportFactory *GetTransport() const noexcept { return fTransport; }
    void SetTransport(TransportFactory *transport) noexcept { fTransport = transport; }

    const fmq_message *Handle() const noexcept { return OwnHandle(); }

  private:
    friend class Socket;
    friend class TransportFactory;

    Message(TransportFactory *transport, Transport type) noexcept : fTransport(transport), fType(type) {}

    struct Slot;
    struct Spares {
        Slot *top;
        unsigned room; // Stays 0 until the thread's end is sure to free them.
    };

    // Unlike a plain thread_local, this costs no call to reach.
    __attribute__((tls_model("initial-exec"), visibility("default"))) static __thread Spares fSpares;

    static MessagePtr New(TransportFactory *transport, Transport type);
    // `fill` gets the new message's handle. If it fails, it leaves that empty, and `fail` throws.
    template <auto fail, typename Fill> static MessagePtr Filled(TransportFactory *transport, Fill fill);
    static Slot *TakeSlot();
    static Slot *NewSlot();
    static void FreeSlot(Slot *slot) noexcept;
    // They lie beside the message, in its slot.
    fmq_message *OwnHandle() const noexcept;
    inline const fmq_contents &Contents() const noexcept;

    void Allocate(size_t size, size_t alignment);
    // With what the handle has now.
    inline void NoteFilled() noexcept;
    // Returns how many bytes went.
    size_t NoteSent(Transport over) noexcept {
        const size_t size = fIsSent ? 0 : fSize;
        fSize = over == Transport::SHM ? size : 0;
        fData = nullptr;
        fIsSent = true;
        fIsBlank = !fIsAligned;
        return size;
    }

    TransportFactory *fTransport;
    void *fData = nullptr;
    size_t fSize = 0;
    Transport fType;
    bool fIsSent = false;
    bool fIsBlank = true; // The handle is as good as new.
    bool fIsAligned = false;
};

// Room for a Message, with a handle that outlives it.
struct Message::Slot {
    alignas(Message) unsigned char storage[sizeof(Message)];
    fmq_message *handle;
    const fmq_contents *contents;
    Slot *next;
};

inline fmq_message *Message::OwnHandle() const noexcept {
    return reinterpret_cast<const Slot *>(this)->handle;
}

inline Message::Slot *Message::TakeSlot() {
    Slot *slot = fSpares.top;
    if (!slot) {
        return NewSlot();
    }
    fSpares = {slot->next, fSpares.room + 1};
    return slot;
}

inline MessagePtr Message::New(TransportFactory *transport, Transport type) {
    return MessagePtr(::new (TakeSlot()->storage) Message(transport, type));
}

inline void Message::operator delete(void *message) noexcept {
    auto *slot = static_cast<Slot *>(message);
    if (fSpares.room == 0) {
        return FreeSlot(slot);
    }
    slot->next = fSpares.top;
    fSpares = {slot, fSpares.room - 1};
}

} // namespace fair::mq

using fairmq_free_fn = fair::mq::FreeFn;
using FairMQMessagePtr = fair::mq::MessagePtr;
