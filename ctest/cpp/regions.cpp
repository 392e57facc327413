// Regions, their events, and what a keeper process does with <fairmq/shmem/>.

#include "fixtures.h"

#include <fairmq/Error.h>
#include <fairmq/shmem/Segment.h>
#include <fairmq/shmem/UnmanagedRegion.h>

using namespace fair::mq;
using shmem::Monitor;

namespace {

shmem::ShmId OwnSession() {
    return {shmem::makeShmIdStr(uint64_t{test_shmid()})};
}

void SendBlocks(Link &link, UnmanagedRegionPtr &region, size_t count) {
    for (size_t block = 0; block < count; block++) {
        char *const data = static_cast<char *>(region->GetData()) + block * 100;
        pattern_fill(data, 100, block);
        auto message = link.sender.NewMessage(region, data, 100, new size_t(block));
        CHECK_EQ(link.sender.Send(message), 100);
        CHECK_EQ(link.receiver.Receive(message), 100);
        CHECK(pattern_matches(message->GetData(), 100, block));
    }
}

// The hint owns memory, so a second acknowledgement would be a double free.
size_t TakeHint(void *hint) {
    return *std::unique_ptr<size_t>(static_cast<size_t *>(hint));
}

} // namespace

CASE(each_block_is_acknowledged_once, EACH_TRANSPORT) {
    Link link;
    std::atomic<size_t> each = 0, bulk = 0;
    auto first =
        link.sender.NewUnmanagedRegion(MIB, [&](void *, size_t size, void *hint) { each += size + TakeHint(hint); });
    auto second = link.sender.NewUnmanagedRegion(
        MIB,
        [&](const std::vector<RegionBlock> &blocks) {
            for (const RegionBlock &block : blocks)
                bulk += block.size + TakeHint(block.hint);
        },
        RegionConfig{false, true});
    SendBlocks(link, first, 100);
    SendBlocks(link, second, 100);
    CHECK_EVENTUALLY(each == 14950 && bulk == 14950);

    char outside[8];
    CHECK_THROWS(link.sender.NewMessage(first, outside, sizeof outside), TransportError, "region");
    first->SetLinger(5);
    CHECK(first->GetLinger() == 5 && first->GetSize() == MIB && first->GetId() != second->GetId());
}

CASE(a_throwing_region_callback_loses_no_other_block, EACH_TRANSPORT) {
    LogLines lines;
    Link link;
    std::atomic<size_t> calls = 0;
    auto region = link.transport->CreateUnmanagedRegion(MIB, [&](void *, size_t, void *hint) {
        ++calls;
        throw RuntimeError("block ", TakeHint(hint));
    });
    SendBlocks(link, region, 5);
    CHECK_EVENTUALLY(calls == 5 && lines.Has("ERROR: the region callback threw: block 4"));
}

CASE(region_events_tell_of_creation_and_destruction, EACH_TRANSPORT) {
    const auto transport = OpenTransport();
    std::atomic<int> created = 0, destroyed = 0;
    transport->SubscribeToRegionEvents([&](RegionInfo info) {
        if (!info.managed && info.flags == 42)
            ++(info.event == RegionEvent::created ? created : destroyed);
    });
    CHECK(transport->SubscribedToRegionEvents());
    auto region = transport->CreateUnmanagedRegion(MIB, int64_t{42});
    CHECK_EVENTUALLY(created == 1);
    const auto listed = transport->GetRegionInfo();
    CHECK(std::any_of(listed.begin(), listed.end(),
                      [&](const RegionInfo &info) { return info.ptr == region->GetData(); }));
    region.reset();
    CHECK_EVENTUALLY(destroyed == 1);
    transport->UnsubscribeFromRegionEvents();
    CHECK(!transport->SubscribedToRegionEvents());
}

CASE(shmids_are_those_of_fairmq, ONCE) {
    // The first four bytes of the SHA-256 of "abc".
    CHECK_STRING(shmem::makeShmIdStr("bc", "a"), "ba7816bf");
    CHECK_STRING(shmem::makeShmIdStr("run"), shmem::makeShmIdStr("run", std::to_string(geteuid())));
    CHECK_STRING(shmem::makeShmIdStr(uint64_t{26}), "0000001a");
    CHECK_THROWS(Monitor::Cleanup(shmem::ShmId{"my-session"}), shmem::SharedMemoryError, "not a shmid");
}

CASE(the_monitor_sees_free_memory_and_resets, SHMEM_ONLY) {
    CHECK_THROWS(Monitor::GetFreeMemory(OwnSession(), 0), Monitor::MonitorError, OwnSession().shmId.c_str());
    Link link;
    const unsigned long idle = Monitor::GetFreeMemory(OwnSession(), 0);
    auto message = link.transport->CreateMessage(4 * MIB);
    CHECK_EQ(link.sender.Send(message), 4 * MIB);
    CHECK(Monitor::GetFreeMemory(OwnSession(), 0) <= idle - 4 * MIB);
    Monitor::ResetContent(OwnSession());
    CHECK_EQ(link.receiver.Receive(message, 0), TransferCode::timeout);
    CHECK_EQ(Monitor::GetFreeMemory(OwnSession(), 0), idle);
    CHECK(Monitor::SegmentIsPresent(OwnSession(), 0) && !Monitor::SegmentIsPresent(OwnSession(), 1));
}

CASE(a_keeper_prepares_memory_for_the_devices, SHMEM_ONLY) {
    shmem::UnmanagedRegion kept(OwnSession().shmId, 7, 4096);
    kept.Lock();
    std::strcpy(static_cast<char *>(kept.GetData()), "from the keeper");
    CHECK(Monitor::RegionIsPresent(OwnSession(), 7) && !Monitor::SegmentIsPresent(OwnSession(), 0));
    {
        shmem::Segment segment(OwnSession().shmId, 0, MIB, shmem::rbTreeBestFit);
        segment.Lock();
        static_cast<char *>(segment.GetData())[MIB / 2] = 1;
        segment.Zero();
        CHECK(segment.GetSize() == MIB && static_cast<char *>(segment.GetData())[MIB / 2] == 0);
    }

    const auto device = [](void *) {
        const auto transport = OpenTransport();
        CHECK_THROWS(transport->CreateMessage(2 * MIB), MessageBadAlloc, "1048576");
        RegionConfig config;
        config.id = 7;
        config.removeOnDestruction = false;
        const auto region = transport->CreateUnmanagedRegion(4096, RegionCallback(), config);
        CHECK_TEXT(static_cast<char *>(region->GetData()), "from the keeper");
    };
    child_join(child_start(device, nullptr));
    CHECK(Monitor::RegionIsPresent(OwnSession(), 7) && Monitor::SegmentIsPresent(OwnSession(), 0));

    CHECK(Monitor::Cleanup(OwnSession()).at(0).second);
    CHECK(test_shm_file_count() == 0 && !Monitor::RegionIsPresent(OwnSession(), 7));
}

CASE(a_transport_for_regions_refuses_all_else, SHMEM_ONLY) {
    ProgOptions options;
    options.SetProperty<uint64_t>("shmid", test_shmid());
    options.SetProperty("shm-regions-only", true);
    const auto transport = TransportFactory::CreateTransportFactory("shmem", "keeper", &options);
    CHECK_THROWS(transport->CreateMessage(1), MessageBadAlloc, "of 0 bytes");
    CHECK_EQ(transport->CreateMessage(0)->GetSize(), 0);
    CHECK_THROWS(Channel("data", "push", transport), SocketError, "shm-regions-only");
}
