// Regions: memory that the caller manages, whose blocks are sent without a copy.

#pragma once

#include <fairmq/FwdDecls.h>
#include <fairmq/TransportEnum.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace fair::mq {

enum class RegionEvent : int { created, destroyed, local_only };

std::ostream &operator<<(std::ostream &stream, const RegionEvent &event);

// Describes a region or, if `managed`, a segment.
struct RegionInfo {
    RegionInfo() = default;
    RegionInfo(bool isSegment, uint64_t number, void *start, size_t bytes, int64_t userFlags, RegionEvent cause)
        : managed{isSegment}, id{number}, ptr{start}, size{bytes}, flags{userFlags}, event{cause} {}

    bool managed{true};
    uint64_t id{};
    void *ptr{};
    size_t size{};
    int64_t flags{};
    RegionEvent event{RegionEvent::created};
};

// A block as it was given to CreateMessage().
struct RegionBlock {
    RegionBlock(void *start, size_t bytes, void *tag) : ptr{start}, size{bytes}, hint{tag} {}

    void *ptr;
    size_t size;
    void *hint;
};

struct RegionConfig {
    RegionConfig() = default;
    RegionConfig(bool lockPages, bool zeroPages) : lock{lockPages}, zero{zeroPages} {}

    bool lock{};
    bool zero{};
    bool removeOnDestruction{true};
    int creationFlags{};               // For mmap.
    int64_t userFlags{};               // Come back in RegionInfo::flags.
    uint64_t size{};                   // Read only by fair::mq::shmem.
    uint64_t rcSegmentSize{100000000}; // Has no effect: blocks can always be shared.
    std::string path;                  // A folder for the region's file, such as a hugetlbfs mount.
    std::optional<uint16_t> id;
    uint32_t linger{100}; // How many milliseconds the destructor waits for blocks that are still out.
};

// These run on a thread of the library. An exception that leaves one is logged.
using RegionCallback = std::function<void(void *data, size_t size, void *hint)>;
using RegionBulkCallback = std::function<void(const std::vector<RegionBlock> &blocks)>;
using RegionEventCallback = std::function<void(RegionInfo info)>;

// Each block is acknowledged exactly once, when its last holder lets go or dies.
class UnmanagedRegion final {
  public:
    UnmanagedRegion(const UnmanagedRegion &) = delete;
    UnmanagedRegion &operator=(const UnmanagedRegion &) = delete;
    ~UnmanagedRegion();

    void *GetData() const;
    size_t GetSize() const;
    uint16_t GetId() const;
    uint32_t GetLinger() const;
    void SetLinger(uint32_t milliseconds);

    Transport GetType() const noexcept { return fType; }
    TransportFactory *GetTransport() const noexcept { return fTransport; }
    void SetTransport(TransportFactory *transport) noexcept { fTransport = transport; }

    fmq_region *Handle() const noexcept { return fHandle; }

  private:
    friend class TransportFactory;

    UnmanagedRegion(TransportFactory &transport, size_t size, RegionCallback each, RegionBulkCallback bulk,
                    const RegionConfig &config);

    TransportFactory *fTransport;
    Transport fType;
    RegionCallback fEach;
    RegionBulkCallback fBulk;
    std::vector<RegionBlock> fBlocks; // The argument of fBulk, kept for its capacity.
    fmq_region *fHandle = nullptr;
};

using UnmanagedRegionPtr = std::unique_ptr<UnmanagedRegion>;

} // namespace fair::mq

using FairMQRegionBulkCallback = fair::mq::RegionBulkCallback;
using FairMQRegionCallback = fair::mq::RegionCallback;
using FairMQRegionEvent = fair::mq::RegionEvent;
using FairMQRegionEventCallback = fair::mq::RegionEventCallback;
using FairMQUnmanagedRegionPtr = fair::mq::UnmanagedRegionPtr;
