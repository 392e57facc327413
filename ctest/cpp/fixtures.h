// The harness for C++. A case is written as in harness.h, and its name must differ from those of the other files.
//
// This header is precompiled, so it also holds the heavy headers that several files use.

#ifndef FIXTURES_H
#define FIXTURES_H

#include <fairlogger/Logger.h>
#include <fairmq/Channel.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/Tools.h>
#include <fmq.h>

#include <atomic>
#include <thread>

extern "C" {
#include "channels.h"
}

// The statement must throw that type, whose text must hold `part`.
#define CHECK_THROWS(statement, Exception, part)                                                                       \
    do {                                                                                                               \
        try {                                                                                                          \
            statement;                                                                                                 \
            FAIL("%s did not throw", #statement);                                                                      \
        } catch (const Exception &thrown) {                                                                            \
            CHECK_CONTAINS(thrown.what(), part);                                                                       \
        }                                                                                                              \
    } while (false)

#define CHECK_STRING(actual, expected) CHECK_TEXT(std::string(actual).c_str(), std::string(expected).c_str())

// Of the case's kind unless another is given, in the case's session, with a segment of 16 MiB.
inline std::shared_ptr<fair::mq::TransportFactory> OpenTransport(const std::string &kind = test_kind()) {
    fair::mq::ProgOptions options;
    options.SetProperty<std::string>("session", test_session());
    options.SetProperty<uint64_t>("shmid", test_shmid());
    options.SetProperty<size_t>("shm-segment-size", 16 * MIB);
    return fair::mq::TransportFactory::CreateTransportFactory(kind, "tester", &options);
}

// Two channels of one transport, each of which has the other as its peer.
struct Link {
    explicit Link(const std::string &kind = test_kind(), const char *senderType = "push",
                  const char *receiverType = "pull")
        : transport(OpenTransport(kind)), sender("out", senderType, transport),
          receiver("in", receiverType, transport) {
        const std::string address = test_address(fair::mq::tools::Uuid().substr(0, 8).c_str());
        CHECK(receiver.Bind(address) && sender.Connect(address));
        CHECK_EVENTUALLY(sender.GetNumberOfConnectedPeers() == 1 && receiver.GetNumberOfConnectedPeers() == 1);
        sender.UpdateSndTimeout(PATIENCE_MS);
        receiver.UpdateRcvTimeout(PATIENCE_MS);
    }

    std::shared_ptr<fair::mq::TransportFactory> transport;
    fair::mq::Channel sender, receiver;
};

inline std::string TextOf(const fair::mq::Message &message) {
    return {static_cast<const char *>(message.GetData()), message.GetSize()};
}

inline void SendText(fair::mq::Channel &channel, const std::string &text) {
    auto message = channel.NewSimpleMessage(text);
    CHECK_EQ(channel.Send(message, PATIENCE_MS), text.size());
}

inline std::string ReceiveText(fair::mq::Channel &channel) {
    auto message = channel.NewMessage();
    CHECK(channel.Receive(message, PATIENCE_MS) >= 0);
    return TextOf(*message);
}

// Collects the lines of both the program and libfmq through a custom sink, while it lives.
class LogLines {
  public:
    explicit LogLines(fair::Severity threshold = fair::Severity::info) {
        fair::Logger::AddCustomSink("test", threshold, [this](const std::string &text, const fair::LogMetaData &about) {
            const std::lock_guard held(fLock);
            fText += std::string(about.severity_name) + ": " + text + '\n';
        });
    }
    ~LogLines() { fair::Logger::RemoveCustomSink("test"); }

    // Each line is "LEVEL: text".
    std::string Text() const {
        const std::lock_guard held(fLock);
        return fText;
    }
    bool Has(const std::string &part) const { return Text().find(part) != std::string::npos; }

  private:
    mutable std::mutex fLock;
    std::string fText;
};

#endif
