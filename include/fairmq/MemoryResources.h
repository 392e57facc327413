// Memory resources that let a pmr container keep its elements in a message.

#pragma once

#include <fairmq/Message.h>
#include <fairmq/Version.h>

#include <boost/container/container_fwd.hpp>
#include <boost/container/flat_map.hpp>
#if FAIRMQ_VERSION_MINOR < 10
#include <boost/container/pmr/memory_resource.hpp>
#include <boost/container/pmr/monotonic_buffer_resource.hpp>
#include <boost/container/pmr/polymorphic_allocator.hpp>
#endif

#include <cstring>
#include <memory_resource>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace fair::mq {

#if FAIRMQ_VERSION_MINOR < 10
namespace pmr = boost::container::pmr;
#else
namespace pmr = std::pmr;
#endif

using byte = unsigned char;

class MemoryResource : public pmr::memory_resource {
  public:
    // Gives up the message that starts at `data`, or returns null if the resource has none there.
    virtual MessagePtr getMessage(void *data) = 0;
    // Keeps a message as if it had been allocated here, and returns its data.
    virtual void *setMessage(MessagePtr message) = 0;
    virtual size_t getNumberOfMessages() const noexcept = 0;
    virtual TransportFactory *getTransportFactory() noexcept = 0;
};

// Makes one message for each allocation. One thread at a time may use it.
class ChannelResource : public MemoryResource {
  public:
    ChannelResource(TransportFactory *transport);
    ~ChannelResource() override;

    MessagePtr getMessage(void *data) override;
    void *setMessage(MessagePtr message) override;
    size_t getNumberOfMessages() const noexcept override;
    TransportFactory *getTransportFactory() noexcept override;

  protected:
    void *do_allocate(size_t size, size_t alignment) override;
    void do_deallocate(void *data, size_t size, size_t alignment) override;
    bool do_is_equal(const pmr::memory_resource &resource) const noexcept override;

    TransportFactory *factory;
    std::unordered_map<void *, MessagePtr> messageMap;
};

} // namespace fair::mq
