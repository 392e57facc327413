// The private parts of Device, and the callbacks that it gives the library.

#pragma once

#include "Catcher.h"

#include <fairmq/Device.h>

#include <map>

namespace fair::mq {

struct Device::DevicePrivate {
    // The data callback of one channel.
    struct Input {
        Device *device;
        InputMsgCallback single;
        InputMultipartCallback multipart;
        // Of each sub-channel, found once for each run.
        std::vector<Socket *> sockets;
        // Empty between calls, and kept for its capacity.
        Parts parts;
    };

    // A sub-channel's settings as the library last had them, so that the program's edits can be told.
    struct Opened {
        std::string name;
        size_t index;
        std::map<std::string, std::string> settings;
    };

    DevicePrivate(Device &owner, tools::Version ownVersion) : device(owner), version(ownVersion) {}

    // Like `Guarded`. A wait for memory that a state change has ended is no failure.
    template <typename Work> static int GuardedStage(const Device &device, Work &&work) noexcept {
        return detail::Guarded([&]() -> int {
            try {
                return work();
            } catch (const MessageAllocInterrupted &) {
                if (!device.NewStatePending()) {
                    throw;
                }
                return FMQ_INTERRUPTED;
            }
        });
    }

    // An `fmq_stage_fn` whose `user` is the Device.
    template <void (Device::*Stage)()> static int Call(fmq_device *, void *user);

    void DescribeAssignedChannels();
    void AdoptChannels();
    void PassOnEdits();
    void RefreshChannels(bool onlyBound);
    void GiveBackChannels();
    void DropChannels();

    // Null if the channel has a callback already.
    Input *AddInput(const std::string &name);
    void PrepareInputs();

    Device &device;
    const tools::Version version;
    std::vector<std::string> words;
    std::map<std::string, std::pair<uint16_t, uint16_t>> endpoints;
    std::map<std::string, Input> inputs;
    std::vector<Opened> opened;
    // The keys of the sub-channels that came from `fChannels` start with these.
    std::vector<std::string> assignedPrefixes;
    std::mutex transportsMutex;
    std::atomic<bool> isInTransitionTo{false};
    bool wantsRateLines = false;
};

} // namespace fair::mq
