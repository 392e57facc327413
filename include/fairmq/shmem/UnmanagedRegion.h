// A region that a keeper process creates ahead of the devices, which then open it by its id.

#pragma once

#include <fairmq/Transports.h>
#include <fairmq/UnmanagedRegion.h>
#include <fairmq/shmem/Common.h>
#include <fairmq/shmem/Monitor.h>

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace fair::mq::shmem {

// Failures throw TransportError.
class UnmanagedRegion {
  public:
    // Each opens the region, or creates it. One that is not `controlling` opens it, and never removes it.
    UnmanagedRegion(const std::string &shmid, uint16_t id, uint64_t size);
    UnmanagedRegion(const std::string &shmid, const RegionConfig &config)
        : UnmanagedRegion(shmid, config.size, config) {}
    UnmanagedRegion(const std::string &shmid, uint64_t size, const RegionConfig &config)
        : UnmanagedRegion(shmid, size, true, config) {}
    UnmanagedRegion(const std::string &shmid, uint64_t size, bool controlling, RegionConfig config);

    void *GetData() const { return fRegion->GetData(); }
    size_t GetSize() const { return fRegion->GetSize(); }
    uint32_t GetLinger() const { return fRegion->GetLinger(); }
    void SetLinger(uint32_t milliseconds) { fRegion->SetLinger(milliseconds); }
    bool RemoveOnDestruction() const { return fIsRemoved; }

    // Keeps its pages in RAM while this object lives.
    void Lock();
    void Zero();

  private:
    std::shared_ptr<TransportFactory> fMember;
    UnmanagedRegionPtr fRegion;
    bool fIsRemoved;
};

} // namespace fair::mq::shmem
