// The peer in C++, on FairMQ's interface: see CMakeLists.txt and exchange.sh.

#include <fairmq/Channel.h>
#include <fairmq/ProgOptions.h>

#include <iostream>

namespace {

constexpr int kPatienceMs = 20000;

using Contents = std::vector<std::string>;

void Require(bool condition, const char *cause) {
    if (!condition)
        throw std::runtime_error(cause);
}

std::vector<Contents> Messages() {
    size_t n = 0;
    auto part = [&n](size_t size) {
        std::string bytes(size, 0);
        for (size_t i = 0; i < size; i++)
            bytes[i] = static_cast<char>((i + n) % 251);
        n++;
        return bytes;
    };
    return {{part(0)}, {part(1)}, {part(63)}, {part(1048579)}, {part(8), part(0), part(4096)}};
}

void Send(fair::mq::Channel &channel, const Contents &contents) {
    fair::mq::Parts parts;
    for (const std::string &bytes : contents) {
        auto part = channel.NewMessage(bytes.size());
        bytes.copy(static_cast<char *>(part->GetData()), bytes.size());
        parts.AddPart(std::move(part));
    }
    Require(channel.Send(parts, kPatienceMs) >= 0, "cannot send");
}

Contents Receive(fair::mq::Channel &channel) {
    fair::mq::Parts parts;
    Require(channel.Receive(parts, kPatienceMs) >= 0, "nothing came");
    Contents contents;
    for (const auto &part : parts)
        contents.emplace_back(std::string_view(static_cast<const char *>(part->GetData()), part->GetSize()));
    return contents;
}

} // namespace

int main(int argc, char **argv) try {
    Require(argc == 4, "usage: send|receive <transport> <session>");
    const std::string role = argv[1], session = argv[3];
    fair::mq::ProgOptions options;
    options.SetProperty("session", session);
    fair::mq::Channel channel("peer", "pair",
                              fair::mq::TransportFactory::CreateTransportFactory(argv[2], role, &options));
    if (role == "send") {
        Require(channel.Connect("ipc://@" + session), "cannot connect");
        for (const Contents &contents : Messages())
            Send(channel, contents);
        Receive(channel);
    } else {
        Require(channel.Bind("ipc://@" + session), "cannot bind");
        for (const Contents &contents : Messages())
            Require(Receive(channel) == contents, "wrong bytes");
        Send(channel, {""});
    }
} catch (const std::exception &failure) {
    std::cerr << "peer in C++: " << failure.what() << '\n';
    return EXIT_FAILURE;
}
