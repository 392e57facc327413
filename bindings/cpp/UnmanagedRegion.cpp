// Regions, the calls that make them, and their events.

#include "Calls.h"

#include <fairmq/TransportFactory.h>
#include <fairmq/UnmanagedRegion.h>

#include <algorithm>

namespace fair::mq {
namespace {

static_assert(static_cast<int>(RegionEvent::destroyed) == FMQ_REGION_DESTROYED &&
              static_cast<int>(RegionEvent::local_only) == FMQ_REGION_LOCAL_ONLY);

void Report(uint32_t event, bool managed, uint16_t id, void *data, size_t size, int64_t flags, void *user) {
    detail::LoggingFailure("region event callback", [&] {
        // A copy, since the callback may end its own subscription.
        const auto callback = *static_cast<std::shared_ptr<RegionEventCallback> *>(user);
        (*callback)({managed, id, data, size, flags, static_cast<RegionEvent>(event)});
    });
}

RegionConfig WithFile(RegionConfig config, const std::string &path, int flags) {
    config.path = path;
    config.creationFlags = flags;
    return config;
}

void Describe(const RegionConfig &config, fmq_config *options) {
    fmq_config_set_bool(options, "lock", config.lock);
    fmq_config_set_bool(options, "zero", config.zero);
    fmq_config_set_bool(options, "removeOnDestruction", config.removeOnDestruction);
    fmq_config_set_int(options, "creationFlags", config.creationFlags);
    fmq_config_set_int(options, "userFlags", config.userFlags);
    fmq_config_set_uint(options, "linger", config.linger);
    detail::Check<TransportError>(fmq_config_set_string(options, "path", config.path.c_str()));
    if (config.id) {
        fmq_config_set_uint(options, "id", *config.id);
    }
}

} // namespace

std::ostream &operator<<(std::ostream &stream, const RegionEvent &event) {
    return stream << (event == RegionEvent::created     ? "created"
                      : event == RegionEvent::destroyed ? "destroyed"
                                                        : "local_only");
}

UnmanagedRegion::UnmanagedRegion(TransportFactory &transport, size_t size, RegionCallback each, RegionBulkCallback bulk,
                                 const RegionConfig &config)
    : fTransport(&transport), fType(transport.GetType()), fEach(std::move(each)), fBulk(std::move(bulk)) {
    const auto acknowledge = [](const fmq_block *blocks, size_t count, void *user) {
        auto &self = *static_cast<UnmanagedRegion *>(user);
        if (self.fEach) {
            for (const fmq_block *block = blocks; block != blocks + count; ++block) {
                detail::LoggingFailure("region callback", [&] { self.fEach(block->data, block->size, block->hint); });
            }
            return;
        }
        detail::LoggingFailure("region callback", [&] {
            self.fBlocks.resize(count, RegionBlock(nullptr, 0, nullptr));
            std::transform(blocks, blocks + count, self.fBlocks.begin(),
                           [](const fmq_block &block) { return RegionBlock(block.data, block.size, block.hint); });
            self.fBulk(self.fBlocks);
        });
    };
    const detail::Arguments options;
    Describe(config, options);
    detail::Check<TransportError>(
        fmq_region_new(transport.Handle(), size, options, fEach || fBulk ? +acknowledge : nullptr, this, &fHandle));
}

UnmanagedRegion::~UnmanagedRegion() {
    fmq_region_free(fHandle);
}
void *UnmanagedRegion::GetData() const {
    return fmq_region_data(fHandle);
}
size_t UnmanagedRegion::GetSize() const {
    return fmq_region_size(fHandle);
}
uint16_t UnmanagedRegion::GetId() const {
    return fmq_region_id(fHandle);
}
uint32_t UnmanagedRegion::GetLinger() const {
    return fmq_region_linger(fHandle);
}
void UnmanagedRegion::SetLinger(uint32_t milliseconds) {
    detail::Check<TransportError>(fmq_region_set_linger(fHandle, milliseconds));
}

UnmanagedRegionPtr TransportFactory::CreateUnmanagedRegion(size_t size, RegionCallback acknowledge,
                                                           RegionConfig config) {
    return UnmanagedRegionPtr(new UnmanagedRegion(*this, size, std::move(acknowledge), nullptr, config));
}

UnmanagedRegionPtr TransportFactory::CreateUnmanagedRegion(size_t size, RegionBulkCallback acknowledge,
                                                           RegionConfig config) {
    return UnmanagedRegionPtr(new UnmanagedRegion(*this, size, nullptr, std::move(acknowledge), config));
}

UnmanagedRegionPtr TransportFactory::CreateUnmanagedRegion(size_t size, RegionCallback acknowledge,
                                                           const std::string &path, int flags, RegionConfig config) {
    return CreateUnmanagedRegion(size, std::move(acknowledge), WithFile(config, path, flags));
}

UnmanagedRegionPtr TransportFactory::CreateUnmanagedRegion(size_t size, RegionBulkCallback acknowledge,
                                                           const std::string &path, int flags, RegionConfig config) {
    return CreateUnmanagedRegion(size, std::move(acknowledge), WithFile(config, path, flags));
}

UnmanagedRegionPtr TransportFactory::CreateUnmanagedRegion(size_t size, int64_t userFlags, RegionCallback acknowledge,
                                                           const std::string &path, int flags, RegionConfig config) {
    config.userFlags = userFlags;
    return CreateUnmanagedRegion(size, std::move(acknowledge), path, flags, config);
}

UnmanagedRegionPtr TransportFactory::CreateUnmanagedRegion(size_t size, int64_t userFlags,
                                                           RegionBulkCallback acknowledge, const std::string &path,
                                                           int flags, RegionConfig config) {
    config.userFlags = userFlags;
    return CreateUnmanagedRegion(size, std::move(acknowledge), path, flags, config);
}

std::vector<RegionInfo> TransportFactory::GetRegionInfo() {
    std::vector<RegionInfo> found;
    auto collect = std::make_shared<RegionEventCallback>([&](RegionInfo info) { found.push_back(info); });
    detail::Check<TransportError>(fmq_transport_list_regions(fHandle, Report, &collect));
    return found;
}

void TransportFactory::SubscribeToRegionEvents(RegionEventCallback callback) {
    UnsubscribeFromRegionEvents();
    fRegionSubscriber = std::make_shared<RegionEventCallback>(std::move(callback));
    detail::Check<TransportError>(fmq_transport_subscribe_regions(fHandle, Report, &fRegionSubscriber));
}

void TransportFactory::UnsubscribeFromRegionEvents() {
    if (fRegionSubscriber) {
        fmq_transport_unsubscribe_regions(fHandle);
        fRegionSubscriber.reset();
    }
}

bool TransportFactory::SubscribedToRegionEvents() {
    return fmq_transport_has_region_subscription(fHandle);
}

} // namespace fair::mq
