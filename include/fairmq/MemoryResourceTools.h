// From a pmr container to a message.

#pragma once

#include <fairmq/MemoryResources.h>
#include <fairmq/TransportFactory.h>

namespace fair::mq {

using BytePmrAllocator = pmr::polymorphic_allocator<byte>;

namespace detail {
MessagePtr MessageOf(const void *data, size_t size, pmr::memory_resource *source, MemoryResource *target);
}

// Consumes a contiguous container, and returns its elements as a message.
//
// Nothing is copied if they lie in a message of `target`, which by default is the container's own resource.
template <typename Container> MessagePtr getMessage(Container &&container, MemoryResource *target = nullptr) {
    const auto consumed = std::move(container);
    return detail::MessageOf(consumed.data(), consumed.size() * sizeof(*consumed.data()),
                             consumed.get_allocator().resource(), target);
}

} // namespace fair::mq
