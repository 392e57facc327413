// The public part of <fairmq/shmem/>: shmids, the monitor's functions, and the segments and regions of a keeper.

#include "../Calls.h"
#include "../OpenTransport.h"

#include <fairmq/TransportFactory.h>
#include <fairmq/shmem/Segment.h>
#include <fairmq/shmem/UnmanagedRegion.h>

#include <charconv>
#include <cstring>
#include <iomanip>

namespace fair::mq::shmem {
namespace {

uint64_t NumberOf(const ShmId &session) {
    uint64_t shmid = 0;
    const char *const first = session.shmId.data(), *const last = first + session.shmId.size();
    if (const auto parsed = std::from_chars(first, last, shmid, 16); parsed.ec != std::errc() || parsed.ptr != last) {
        throw SharedMemoryError('"' + session.shmId + "\" is not a shmid; get one from makeShmIdStr()");
    }
    return shmid;
}

bool Exists(fmq_result lookup) {
    return lookup != FMQ_ERROR_NOT_FOUND && detail::Succeeded(lookup);
}

// Joins a session as a member that leaves the files in place, with one more flag set if that is given.
std::shared_ptr<TransportFactory> Keep(const ShmId &session, const char *flag, const RegionInfo &segment = {}) {
    const detail::Arguments options;
    fmq_config_set_uint(options, "shmid", NumberOf(session));
    fmq_config_set_uint(options, "shm-segment-id", segment.id);
    if (segment.size != 0) {
        fmq_config_set_uint(options, "shm-segment-size", segment.size);
    }
    fmq_config_set_bool(options, "shm-no-cleanup", true);
    if (flag) {
        fmq_config_set_bool(options, flag, true);
    }
    return detail::OpenTransport("shmem", "keeper", options);
}

RegionConfig WithId(uint16_t id) {
    RegionConfig config;
    config.id = id;
    return config;
}

} // namespace

uint64_t makeShmIdUint64(const std::string &session) {
    uint64_t shmid = 0;
    detail::Check<SharedMemoryError>(fmq_session_id(session.c_str(), &shmid));
    return shmid;
}

std::string makeShmIdStr(const std::string &session, const std::string &user) {
    uint64_t shmid = 0;
    detail::Check<SharedMemoryError>(fmq_session_id_of_user(session.c_str(), user.c_str(), &shmid));
    return makeShmIdStr(shmid);
}

std::string makeShmIdStr(const std::string &session) {
    return makeShmIdStr(makeShmIdUint64(session));
}
std::string makeShmIdStr(uint64_t shmid) {
    return tools::ToString(std::hex, std::setw(8), std::setfill('0'), shmid);
}

ShmId Monitor::IdOf(const SessionId &name) {
    return {makeShmIdStr(name.sessionId)};
}

unsigned long Monitor::GetFreeMemory(const ShmId &session, uint16_t segment) {
    uint64_t bytes = 0;
    detail::Check<MonitorError>(fmq_session_free_memory(NumberOf(session), segment, &bytes));
    return bytes;
}

bool Monitor::SegmentIsPresent(const ShmId &session, uint16_t segment) {
    uint64_t bytes = 0;
    return Exists(fmq_session_free_memory(NumberOf(session), segment, &bytes));
}

bool Monitor::RegionIsPresent(const ShmId &session, uint16_t region) {
    uint64_t bytes = 0;
    return Exists(fmq_session_region_size(NumberOf(session), region, &bytes));
}

void Monitor::ResetContent(const ShmId &session, bool verbose) {
    const bool isReset = detail::Succeeded(fmq_session_reset(NumberOf(session)));
    LOG_IF(info, isReset && verbose) << "session " << session.shmId << " holds no unread messages now";
}

Monitor::Removed Monitor::Cleanup(const ShmId &session, bool verbose) {
    const bool isRemoved = detail::Succeeded(fmq_session_remove(NumberOf(session), true));
    LOG_IF(info, isRemoved && verbose) << "session " << session.shmId << " has no files now";
    return {{"fmq_" + session.shmId, isRemoved}};
}

Segment::Segment(const std::string &shmid, uint16_t id, size_t size, RBTreeBestFit)
    : fSession{shmid}, fInfo(true, id, nullptr, size, 0, RegionEvent::created),
      fMember(Keep(fSession, nullptr, fInfo)) {
    for (const RegionInfo &info : fMember->GetRegionInfo()) {
        if (info.managed && info.id == id) {
            fInfo = info;
        }
    }
}

void Segment::Lock() {
    fLocker = Keep(fSession, "shm-mlock-segment", fInfo);
}
void Segment::Zero() {
    Keep(fSession, "shm-zero-segment", fInfo);
}

UnmanagedRegion::UnmanagedRegion(const std::string &shmid, uint16_t id, uint64_t size)
    : UnmanagedRegion(shmid, size, WithId(id)) {}

UnmanagedRegion::UnmanagedRegion(const std::string &shmid, uint64_t size, bool controlling, RegionConfig config)
    : fIsRemoved(controlling && config.removeOnDestruction) {
    if (!config.id) {
        throw TransportError("a kept region needs an id, by which the devices find it; set RegionConfig::id");
    }
    if (!controlling || size == 0) {
        detail::Check<TransportError>(fmq_session_region_size(NumberOf({shmid}), *config.id, &size));
    }
    config.removeOnDestruction = fIsRemoved;
    fMember = Keep({shmid}, "shm-regions-only");
    fRegion = fMember->CreateUnmanagedRegion(size, RegionCallback(), config);
}

void UnmanagedRegion::Lock() {
    if (mlock(GetData(), GetSize()) != 0) {
        throw TransportError(
            tools::ToString("cannot lock region ", fRegion->GetId(), ": ", std::strerror(errno), "; raise ulimit -l"));
    }
}

void UnmanagedRegion::Zero() {
    std::memset(GetData(), 0, GetSize());
}

} // namespace fair::mq::shmem
