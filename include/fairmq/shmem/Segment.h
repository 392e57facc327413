// A segment that a keeper process creates ahead of the devices.

#pragma once

#include <fairmq/Transports.h>
#include <fairmq/shmem/Common.h>
#include <fairmq/shmem/Monitor.h>

#include <memory>
#include <string>

namespace fair::mq::shmem {

// The choice has no effect: libfmq has one allocator.
inline constexpr struct RBTreeBestFit {
} rbTreeBestFit;
inline constexpr struct SimpleSeqFit {
} simpleSeqFit;

// The segment outlives this object, until Monitor::Cleanup(). Failures throw TransportError.
class Segment {
  public:
    // Opens the segment, or creates it.
    Segment(const std::string &shmid, uint16_t id, size_t size, RBTreeBestFit);
    Segment(const std::string &shmid, uint16_t id, size_t size, SimpleSeqFit)
        : Segment(shmid, id, size, rbTreeBestFit) {}

    void *GetData() const { return fInfo.ptr; }
    size_t GetSize() const { return fInfo.size; }
    size_t GetFreeMemory() const { return Monitor::GetFreeMemory(fSession, fInfo.id); }

    // Keeps its pages in RAM while this object lives.
    void Lock();
    // Zeroes the memory that no message uses.
    void Zero();

  private:
    ShmId fSession;
    RegionInfo fInfo;
    std::shared_ptr<TransportFactory> fMember, fLocker;
};

} // namespace fair::mq::shmem
