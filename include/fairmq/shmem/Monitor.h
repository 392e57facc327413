// Looking at a shmem session from outside, resetting it and removing it.

#pragma once

#include <fairlogger/Logger.h>
#include <fairmq/UnmanagedRegion.h>

#include <atomic>
#include <chrono>
#include <stdexcept>
#include <string>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fair::mq::shmem {

// A session by its name, as for --session.
struct SessionId {
    explicit operator std::string() const { return sessionId; }

    std::string sessionId;
};

// A session by what makeShmIdStr() gives.
struct ShmId {
    explicit operator std::string() const { return shmId; }

    std::string shmId;
};

struct SegmentConfig {
    uint16_t id;
    uint64_t size;
    std::string allocationAlgorithm; // Has no effect.
};

// Only its static functions exist, since no session needs a monitor to run. An unfit shmid throws SharedMemoryError.
class Monitor {
  public:
    struct MonitorError : std::runtime_error {
        using runtime_error::runtime_error;
    };

    // The start of the session's file names, and whether they are gone.
    using Removed = std::vector<std::pair<std::string, bool>>;

    Monitor() = delete;

    // Throws MonitorError if there is no such segment.
    static unsigned long GetFreeMemory(const ShmId &session, uint16_t segment);
    static bool SegmentIsPresent(const ShmId &session, uint16_t segment);
    static bool RegionIsPresent(const ShmId &session, uint16_t region);

    // Frees each unread message; a live receiver drops its own at its next call. Segments and regions stay as they
    // are, so the lists of them are not needed.
    static void ResetContent(const ShmId &session, bool verbose = true);
    static void ResetContent(const ShmId &session, const std::vector<SegmentConfig> &,
                             const std::vector<RegionConfig> &, bool verbose = true) {
        ResetContent(session, verbose);
    }

    // Removes the session's files, even if it is in use. Its processes then keep what they have mapped.
    static Removed Cleanup(const ShmId &session, bool verbose = true);
    static Removed CleanupFull(const ShmId &session, bool verbose = true) { return Cleanup(session, verbose); }

    // The same by a session's name.
    static unsigned long GetFreeMemory(const SessionId &name, uint16_t segment) {
        return GetFreeMemory(IdOf(name), segment);
    }
    static bool SegmentIsPresent(const SessionId &name, uint16_t segment) {
        return SegmentIsPresent(IdOf(name), segment);
    }
    static bool RegionIsPresent(const SessionId &name, uint16_t region) { return RegionIsPresent(IdOf(name), region); }
    static void ResetContent(const SessionId &name, bool verbose = true) { ResetContent(IdOf(name), verbose); }
    static void ResetContent(const SessionId &name, const std::vector<SegmentConfig> &,
                             const std::vector<RegionConfig> &, bool verbose = true) {
        ResetContent(name, verbose);
    }
    static Removed Cleanup(const SessionId &name, bool verbose = true) { return Cleanup(IdOf(name), verbose); }
    static Removed CleanupFull(const SessionId &name, bool verbose = true) { return Cleanup(name, verbose); }

  private:
    static ShmId IdOf(const SessionId &name);
};

} // namespace fair::mq::shmem
