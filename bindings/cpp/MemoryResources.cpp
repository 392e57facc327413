// A memory resource whose allocations are messages.

#include <fairmq/MemoryResourceTools.h>

#include <algorithm>

namespace fair::mq {

ChannelResource::ChannelResource(TransportFactory *transport) : factory(transport) {
    if (!transport) {
        throw std::runtime_error("a ChannelResource needs a transport, and got null");
    }
}

ChannelResource::~ChannelResource() = default;

MessagePtr ChannelResource::getMessage(void *data) {
    auto entry = messageMap.extract(data);
    return entry ? std::move(entry.mapped()) : nullptr;
}

void *ChannelResource::setMessage(MessagePtr message) {
    void *const data = message->GetData();
    return messageMap.insert_or_assign(data, std::move(message)).first->first;
}

size_t ChannelResource::getNumberOfMessages() const noexcept {
    return messageMap.size();
}
TransportFactory *ChannelResource::getTransportFactory() noexcept {
    return factory;
}

// An empty message has no address, and each allocation needs one of its own.
void *ChannelResource::do_allocate(size_t size, size_t alignment) {
    return setMessage(factory->CreateMessage(std::max<size_t>(size, 1), Alignment{alignment}));
}

void ChannelResource::do_deallocate(void *data, size_t, size_t) {
    messageMap.erase(data);
}
bool ChannelResource::do_is_equal(const pmr::memory_resource &resource) const noexcept {
    return &resource == this;
}

MessagePtr detail::MessageOf(const void *data, size_t size, pmr::memory_resource *source, MemoryResource *target) {
    auto *const own = dynamic_cast<MemoryResource *>(source);
    target = target ? target : own;
    if (!target) {
        throw std::runtime_error(
            "getMessage(): the container does not use a transport's memory resource; name one as the target");
    }
    // A short string, for one, lies in no message.
    if (MessagePtr message = own && own->is_equal(*target) ? own->getMessage(const_cast<void *>(data)) : nullptr) {
        message->SetUsedSize(size);
        return message;
    }
    MessagePtr copy = target->getTransportFactory()->CreateMessage(size);
    std::copy_n(static_cast<const byte *>(data), size, static_cast<byte *>(copy->GetData()));
    return copy;
}

} // namespace fair::mq
