// Messages, parts and memory resources.

#include "fixtures.h"

#include <fairmq/FairMQMessage.h>
#include <fairmq/MemoryResourceTools.h>
#include <fairmq/shmem/Message.h>

#include <malloc.h>

using namespace fair::mq;

namespace {

void CountRelease(void *, void *count) {
    ++*static_cast<std::atomic<int> *>(count);
}

bool IsAligned(const Message &message, size_t alignment) {
    return reinterpret_cast<uintptr_t>(message.GetData()) % alignment == 0;
}

template <typename T> using PmrVector = std::vector<T, pmr::polymorphic_allocator<T>>;

} // namespace

CASE(a_sent_message_has_no_data_and_can_be_rebuilt, EACH_TRANSPORT) {
    Link link;
    FairMQMessagePtr message = link.transport->CreateMessage(100), received;
    for (const size_t size : {100, 1, 70000}) {
        CHECK_EQ(message->GetSize(), size);
        pattern_fill(message->GetData(), size, size);
        CHECK_EQ(link.sender.Send(message), size);
        CHECK(message->GetSize() == (test_on_shmem() ? size : 0) && message->GetData() == nullptr);
        CHECK_EQ(link.sender.Send(message), 0);
        CHECK_EQ(link.receiver.Receive(received), size);
        CHECK(received->GetSize() == size && pattern_matches(received->GetData(), size, size));
        CHECK_EQ(link.receiver.Receive(received), 0);
        message->Rebuild(size == 100 ? 1 : 70000);
    }
    CHECK(received->GetType() == TransportType(test_kind()) && received->GetTransport() == link.transport.get());
}

CASE(simple_and_static_messages_hold_their_bytes, EACH_TRANSPORT) {
    const auto transport = OpenTransport();
    static const uint32_t word = 0x64636261;
    static const std::string text = "kept";
    CHECK_STRING(TextOf(*transport->NewSimpleMessage("literal")), "literal");
    CHECK_STRING(TextOf(*transport->NewSimpleMessage(std::string("string"))), "string");
    CHECK_STRING(TextOf(*transport->NewSimpleMessage(word)), "abcd");
    CHECK_STRING(TextOf(*transport->NewStaticMessage(word)), "abcd");
    CHECK_STRING(TextOf(*transport->NewStaticMessage(text)), "kept");
    CHECK_STRING(TextOf(*transport->NewStaticMessage(&"pointee!?"[0])), "pointee!");
    CHECK_STRING(TextOf(*transport->NewStaticMessage("literal")), "literal");
    CHECK_EQ(transport->NewSimpleMessage("")->GetSize(), 0);
}

CASE(a_wrapped_buffer_is_released_once, EACH_TRANSPORT) {
    Link link;
    std::atomic<int> releases = 0;
    char buffer[] = "payload";
    auto message = link.sender.NewMessage(buffer, 7, CountRelease, &releases);
    CHECK_EQ(releases, test_on_shmem() ? 1 : 0);
    message->Rebuild(buffer, 3, CountRelease, &releases);
    CHECK_EQ(link.sender.Send(message), 3);
    CHECK_STRING(ReceiveText(link.receiver), "pay");
    CHECK_EVENTUALLY(releases == 2);
}

CASE(copies_share_bytes_and_count_them, EACH_TRANSPORT) {
    const auto transport = OpenTransport();
    auto original = transport->NewSimpleMessage(std::string(1000, 'x')), copy = transport->CreateMessage();
    copy->Copy(*original);
    CHECK(copy->GetData() == original->GetData());
    CHECK_EQ(static_cast<const shmem::Message &>(*original).GetRefCount(), 2);
    CHECK(copy->SetUsedSize(10) && !copy->SetUsedSize(11));
    CHECK(copy->GetSize() == 10 && original->GetSize() == 1000);
    original.reset();
    CHECK_EQ(copy->GetRefCount(), 1);
    CHECK_STRING(TextOf(*copy), "xxxxxxxxxx");
}

CASE(alignment_holds_for_new_and_received_messages, EACH_TRANSPORT) {
    Link link;
    CHECK(IsAligned(*link.transport->CreateMessage(10, Alignment{4096}), 4096));
    auto received = link.transport->CreateMessage(Alignment{4096});
    SendText(link.sender, "some bytes");
    CHECK_EQ(link.receiver.Receive(received), 10);
    CHECK(IsAligned(*received, 4096));
    CHECK_THROWS(link.transport->CreateMessage(10, Alignment{3}), MessageError, "power of two");
}

CASE(a_reused_message_has_nothing_of_the_last_one, SHMEM_ONLY) {
    Link link;
    link.transport->CreateMessage(); // A thread keeps spare messages from its second on.
    auto aligned = link.transport->CreateMessage(8, Alignment{1 << 16}), plain = link.transport->CreateMessage(5000);
    void *const address = plain->GetData();
    CHECK_EQ(link.sender.Send(plain), 5000);
    CHECK_EQ(link.sender.Send(aligned), 8);
    const Message *const place = aligned.get();
    aligned.reset();

    auto next = link.transport->CreateMessage();
    CHECK(next.get() == place && next->GetSize() == 0 && next->GetData() == nullptr);
    CHECK_EQ(link.receiver.Receive(next), 5000);
    CHECK(next->GetData() == address); // A leftover alignment would have forced a copy.
}

CASE(new_messages_do_not_use_the_system_allocator, EACH_TRANSPORT) {
    const auto transport = OpenTransport();
    // The count takes in all threads, and the transport's allocate as they start.
    test_await_idle(0);
    std::vector<MessagePtr> messages(200);
    for (int round = 0; round < 3; round++) {
        const size_t before = mallinfo2().uordblks;
        std::generate(messages.begin(), messages.end(), [&] { return transport->CreateMessage(); });
        CHECK(round < 2 || mallinfo2().uordblks == before);
        std::fill(messages.begin(), messages.end(), nullptr);
    }
}

CASE(messages_outlive_their_thread_and_their_transport, EACH_TRANSPORT) {
    std::vector<MessagePtr> messages;
    std::thread([&] {
        thread_local MessagePtr untilTheThreadEnds;
        const auto transport = OpenTransport();
        untilTheThreadEnds = transport->CreateMessage(1);
        for (int number = 0; number < 3000; number++) {
            transport->CreateMessage(1);
            messages.push_back(transport->NewSimpleMessage(std::to_string(number)));
        }
    }).join();
    CHECK_STRING(TextOf(*messages.back()), "2999");
    std::thread([&] { messages.clear(); }).join();
}

CASE(a_message_that_cannot_fit_throws, SHMEM_ONLY) {
    const auto transport = OpenTransport();
    auto message = transport->CreateMessage(10);
    CHECK_THROWS(transport->CreateMessage(17 * MIB), MessageBadAlloc, "shm-segment-size");
    CHECK_THROWS(message->Rebuild(17 * MIB), MessageBadAlloc, "can never fit");
    CHECK_EQ(message->GetSize(), 0);
}

CASE(parts_arrive_whole_and_are_appended, EACH_TRANSPORT) {
    Link link;
    auto &transport = *link.transport;
    Parts sent(transport.NewSimpleMessage("a"), transport.CreateMessage());
    sent.AddPart(transport.NewSimpleMessage("bc"), Parts(transport.NewSimpleMessage("d")));
    for (int extra = 0; extra < 100; extra++)
        sent.AddPart(transport.CreateMessage(1));
    CHECK_EQ(link.sender.Send(sent), 104);
    CHECK(sent.Size() == 104 && sent[0].GetData() == nullptr);

    FairMQParts received(transport.NewSimpleMessage("earlier"));
    CHECK_EQ(link.receiver.Receive(received), 104);
    CHECK_EQ(received.Size(), 105);
    CHECK_STRING(TextOf(received[0]) + TextOf(received[1]) + TextOf(*received.At(2)) + TextOf(*received.fParts[3]),
                 "earlierabc");
    CHECK_EQ(link.receiver.Receive(received.fParts, 0), TransferCode::timeout);
    CHECK_EQ(received.Size(), 105);
    CHECK(link.sender.GetMessagesTx() == 1 && link.receiver.GetBytesRx() == 104);
}

CASE(a_message_crosses_to_the_other_transport, EACH_TRANSPORT) {
    Link here, there(test_on_shmem() ? "zeromq" : "shmem");
    auto message = here.transport->NewSimpleMessage("across");
    CHECK_EQ(there.sender.Send(message), 6);
    CHECK_EQ(there.receiver.Receive(message), 6);
    CHECK_STRING(TextOf(*message), "across");
    CHECK(message->GetType() == there.transport->GetType());
}

CASE(a_pmr_container_becomes_a_message_without_a_copy, EACH_TRANSPORT) {
    const auto transport = OpenTransport();
    ChannelResource *resource = *transport;
    PmrVector<uint32_t> words(resource);
    for (uint32_t word = 0; word < 100; word++)
        words.push_back(word);
    CHECK_EQ(resource->getNumberOfMessages(), 1);
    const void *const address = words.data();
    const MessagePtr message = getMessage(std::move(words));
    CHECK(message->GetData() == address && message->GetSize() == 400);
    CHECK_EQ(resource->getNumberOfMessages(), 0);
}

CASE(a_container_from_elsewhere_is_copied, EACH_TRANSPORT) {
    const auto transport = OpenTransport(), other = OpenTransport("zeromq");
    const auto copy = getMessage(PmrVector<char>({'a', 'b'}, other->GetMemoryResource()), *transport);
    CHECK(TextOf(*copy) == "ab" && copy->GetTransport() == transport.get());
    CHECK_EQ(other->GetMemoryResource()->getNumberOfMessages(), 0);
    CHECK_STRING(TextOf(*getMessage(PmrVector<char>{'c'}, *transport)), "c");
    CHECK_EQ(getMessage(PmrVector<char>(transport->GetMemoryResource()))->GetSize(), 0);
    CHECK_THROWS(getMessage(PmrVector<char>{'d'}), std::runtime_error, "name one as the target");
}
