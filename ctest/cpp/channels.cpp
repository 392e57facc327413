// Transports, channels, sockets and pollers, with no device around them.

#include "fixtures.h"

#include <fairmq/Streams.h>

#include <poll.h>

using namespace fair::mq;

namespace {

int OptionOf(Channel &channel, const char *option) {
    int value = -7;
    size_t size = sizeof value;
    channel.GetSocket().GetOption(option, &value, &size);
    return value;
}

} // namespace

CASE(unknown_transports_and_socket_types_throw, ONCE) {
    CHECK_THROWS(TransportFactory::CreateTransportFactory("nanomsg"), TransportFactoryError, "nanomsg");
    CHECK_THROWS(TransportType("ofi"), TransportError, "ofi");
    const auto transport = TransportFactory::CreateTransportFactory("zeromq");
    CHECK(!transport->GetId().empty() && transport->GetType() == Transport::ZMQ);
    CHECK_THROWS(Channel("data", "shove", transport), SocketError, "shove");
}

CASE(transfers_return_their_codes, EACH_TRANSPORT) {
    Link link;
    LogLines lines;
    auto message = link.transport->NewSimpleMessage("kept");
    CHECK_EQ(link.receiver.Send(message), TransferCode::error);
    CHECK(lines.Has("ERROR: tester: in: a pull channel cannot send"));
    CHECK_STRING(TextOf(*message), "kept");
    Parts none;
    MessagePtr null;
    CHECK_EQ(link.sender.Send(none), TransferCode::error);
    CHECK_EQ(link.sender.Send(null), TransferCode::error);

    link.receiver.UpdateRcvTimeout(10);
    CHECK_EQ(link.receiver.Receive(message), TransferCode::timeout);
    CHECK_EQ(message->GetSize(), 0);
    link.transport->Interrupt();
    CHECK_EQ(link.receiver.Receive(message, -2), TransferCode::interrupted);
    link.transport->Resume();
    CHECK_EQ(link.receiver.ReceiveAsync(message), TransferCode::timeout);
}

CASE(positions_sources_and_notices_are_additions, EACH_TRANSPORT, .labels = "streams") {
    Link link;
    Channel push("out", "push", link.transport), pull("in", "pull", link.transport);
    SetChannelProperty(push, "sequence", "keep");
    SetChannelProperty(pull, "sequence", "on");
    Attach(push, "@inproc://numbered");
    Attach(pull, "+inproc://numbered");
    MessagePtr message;
    for (const uint64_t number : {3, 6}) {
        message = link.transport->NewSimpleMessage(1);
        CHECK(!GetPosition(*message));
        SetPosition(*message, {StreamId("adc"), 9, number});
        CHECK_EQ(push.Send(message), sizeof(int));
        CHECK_EQ(pull.Receive(message), sizeof(int));
        CHECK_EQ(GetPosition(*message).value().number, number);
    }
    CHECK_EQ(NextNotice(pull).value().peer, GetSource(*message));
    CHECK_STRING(GetPeerName(pull, GetSource(*message)), "tester: out");
    const Notice gap = NextNotice(pull).value();
    CHECK(gap.kind == Notice::Kind::gap && gap.position.number == 4 && gap.count == GetFigure(pull, "lost"));
    CHECK(!NextNotice(pull, 0));
    CHECK_EQ(Detach(pull, "inproc://numbered"), 0);
    CHECK_THROWS(Detach(pull, "inproc://numbered"), SocketError, "not among its addresses");
}

CASE(a_copied_channel_has_settings_and_no_socket, EACH_TRANSPORT) {
    Link link;
    link.sender.UpdateLinger(7);
    const Channel renamed(link.sender, "data[12]");
    Channel copy;
    copy = renamed;
    CHECK(copy.GetPrefix() == "data" && copy.GetIndex() == "12" && copy.GetLinger() == 7);
    CHECK(copy.GetMethod() == "connect" && copy.GetAddress() == link.sender.GetAddress());
    CHECK(copy.GetTransportName() == test_kind() && !copy.Transport() && copy.GetNumberOfConnectedPeers() == 0);
    CHECK_THROWS(SendText(copy, "lost"), SocketError, "data[12]");

    Channel moved = std::move(link.sender);
    SendText(moved, "still open");
    CHECK_STRING(ReceiveText(link.receiver), "still open");
}

CASE(a_channel_reads_its_properties, ONCE) {
    const Properties properties{{"chans.data.1.type", std::string("sub")},
                                {"chans.data.1.rcvBufSize", 5},
                                {"chans.data.1.autoBind", false},
                                {"chans.data.0.sndBufSize", 6}};
    const Channel channel("data", 1, properties);
    CHECK_STRING(tools::ToString(channel), "name: data[1], type: sub, method: unspecified, address: unspecified");
    CHECK(channel.GetRcvBufSize() == 5 && channel.GetSndBufSize() == 1000 && !channel.GetAutoBind());
    CHECK_THROWS(Channel("data", 0, {{"chans.data.0.transport", std::string("post")}}), TransportError, "post");
}

CASE(validation_tells_unfit_from_wrong, ONCE) {
    const auto validate = [](const char *type, const char *method, const char *address) {
        return Channel(type, method, address).Validate();
    };
    using Wrong = Channel::ChannelConfigurationError;
    CHECK(validate("push", "bind", "tcp://*:5000"));
    CHECK(validate("push", "", "@ipc://a,+inproc://b"));
    for (const char *address : {"", "unspecified", "tcp://host", "ipc://", "udp://host:1", "+host"})
        CHECK(!validate("push", "connect", address));
    CHECK_THROWS(validate("", "bind", "ipc://a"), Wrong, "no type");
    CHECK_THROWS(validate("shove", "bind", "ipc://a"), Wrong, "shove");
    CHECK_THROWS(validate("push", "", "ipc://a"), Wrong, "no method");
    CHECK_THROWS(validate("push", "dial", "ipc://a"), Wrong, "dial");

    Channel channel("pull", "bind", "ipc://a");
    CHECK(channel.Validate() && channel.IsValid());
    channel.UpdateName("a.b");
    CHECK(!channel.IsValid() && !channel.Validate());
    channel.UpdateName("a#b[0]");
    channel.UpdateRcvKernelSize(-5);
    CHECK_THROWS(channel.Validate(), Wrong, "rcvKernelSize");
}

CASE(only_bind_endpoint_moves_a_busy_port, EACH_TRANSPORT, .labels = "faults") {
    const auto transport = OpenTransport();
    Channel first("first", "pull", transport), second("second", "pull", transport), sender("out", "push", transport);
    std::string taken = "tcp://127.0.0.1:*";
    CHECK(first.BindEndpoint(taken) && taken.back() != '*');

    std::string wanted = taken;
    CHECK(!second.Bind(wanted));
    second.UpdateAutoBind(false);
    CHECK(!second.BindEndpoint(wanted));
    second.UpdateAutoBind(true);
    CHECK(second.BindEndpoint(wanted) && wanted != taken);
    CHECK(!second.Bind(taken));

    CHECK(sender.ConnectEndpoint(wanted));
    SendText(sender, "moved");
    CHECK_STRING(ReceiveText(second), "moved");
}

CASE(socket_options_are_set_and_read, EACH_TRANSPORT) {
    Channel channel("data", "dealer", OpenTransport());
    channel.UpdateSndBufSize(3);
    channel.UpdateLinger(20);
    channel.Init();
    Socket &socket = channel.GetSocket();
    CHECK_STRING(socket.GetId(), "tester.data.dealer");
    CHECK(socket.GetSndBufSize() == 3 && OptionOf(channel, "snd-hwm") == 3 && socket.GetLinger() == 20);
    const int size = 65536;
    socket.SetOption("rcv-size", &size, sizeof size);
    CHECK_EQ(socket.GetRcvKernelSize(), size);
    CHECK_THROWS(socket.SetRcvBufSize(-1), SocketError, "rcvBufSize");
    CHECK_THROWS(OptionOf(channel, "colour"), SocketError, "colour");
}

CASE(an_event_loop_sleeps_on_the_descriptor, EACH_TRANSPORT) {
    Link link;
    pollfd watched{OptionOf(link.receiver, "fd"), POLLIN, 0};
    std::thread sender([&] {
        for (int burst = 0; burst < 20; burst++, test_sleep_ms(2)) {
            Parts parts(link.transport->CreateMessage(1), link.transport->CreateMessage(2));
            CHECK_EQ(link.sender.Send(parts), 3);
        }
    });
    MessagePtr part;
    for (int count = 0; count < 40;) {
        uint32_t events = 0;
        CHECK_EQ(link.receiver.GetSocket().Events(&events), 0);
        if (events & 1) {
            CHECK_EQ(link.receiver.Receive(part, 0), 1 + count % 2);
            CHECK_EQ(OptionOf(link.receiver, "rcv-more"), ++count % 2);
        } else {
            CHECK_EQ(poll(&watched, 1, PATIENCE_MS), 1);
        }
    }
    sender.join();
}

CASE(a_poller_finds_channels_by_position_and_by_name, ONCE, .labels = "faults") {
    Link shared("shmem"), wired("zeromq"), quiet("zeromq");
    std::unordered_map<std::string, std::vector<Channel>> channels;
    channels["quiet"].push_back(std::move(quiet.receiver));
    channels["data"].push_back(std::move(shared.receiver));
    channels["data"].push_back(std::move(wired.receiver));
    const PollerPtr poller = shared.transport->CreatePoller(channels, {"quiet", "data"});
    poller->Poll(10);
    CHECK(!poller->CheckInput(0) && !poller->CheckInput(1) && !poller->CheckInput(2));

    for (const int index : {0, 1}) {
        SendText(index == 0 ? shared.sender : wired.sender, "ready");
        poller->Poll(PATIENCE_MS);
        CHECK(poller->CheckInput("data", index) && poller->CheckInput(1 + index) && !poller->CheckOutput(1 + index));
        CHECK(!poller->CheckInput("data", 1 - index) && !poller->CheckInput("quiet", 0));
        ReceiveText(channels["data"][index]);
    }
    CHECK_THROWS(poller->CheckInput("quiet", 1), std::out_of_range, "quiet[1]");
    CHECK_THROWS(poller->CheckInput(3), PollerError, "index 3");
    CHECK_THROWS(shared.transport->CreatePoller(channels, {"dat"}), std::out_of_range, "dat");

    const PollerPtr output = wired.transport->CreatePoller(std::vector{&wired.sender});
    output->Poll(PATIENCE_MS);
    CHECK(output->CheckOutput(0));
}
