// Waiting on several channels at once.

#pragma once

#include <fairmq/FwdDecls.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace fair::mq {

struct PollerError : std::runtime_error {
    using runtime_error::runtime_error;
};

// Watches each channel for all that its socket type can do. The channels may be of any mix of transports.
class Poller final {
  public:
    Poller(const Poller &) = delete;
    Poller &operator=(const Poller &) = delete;
    ~Poller();

    // Returns when a channel is ready, the time is up or a state change is pending. Negative waits without limit.
    void Poll(int timeoutMs);

    // What the last Poll() found, by a channel's position in the whole poller.
    bool CheckInput(int position);
    bool CheckOutput(int position);
    // The same by name and sub-channel, for a poller that was made from names.
    bool CheckInput(const std::string &name, int index);
    bool CheckOutput(const std::string &name, int index);

  private:
    friend class TransportFactory;

    struct Span {
        int first;
        int count;
    };

    Poller();
    void Add(const Channel &channel);
    int Position(const std::string &name, int index) const;

    fmq_poller *fHandle = nullptr;
    std::unordered_map<std::string, Span> fSpans;
};

using PollerPtr = std::unique_ptr<Poller>;

} // namespace fair::mq

using FairMQPollerPtr = fair::mq::PollerPtr;
