// Pollers, and the calls that make them.

#include "Calls.h"

#include <fairmq/Channel.h>
#include <fairmq/Poller.h>

namespace fair::mq {
namespace {

bool Found(const fmq_poller *poller, int position, uint32_t event) {
    uint32_t events = 0;
    detail::Check<PollerError>(fmq_poller_events(poller, position, &events));
    return events & event;
}

} // namespace

Poller::Poller() {
    detail::Check<PollerError>(fmq_poller_new(&fHandle));
}
Poller::~Poller() {
    fmq_poller_free(fHandle);
}

void Poller::Add(const Channel &channel) {
    detail::Check<PollerError>(
        fmq_poller_add(fHandle, channel.GetSocket().Handle(), FMQ_EVENT_INPUT | FMQ_EVENT_OUTPUT));
}

void Poller::Poll(int timeoutMs) {
    const fmq_result result = fmq_poller_wait(fHandle, timeoutMs);
    if (result != FMQ_TIMEOUT && result != FMQ_INTERRUPTED) {
        detail::Check<PollerError>(result);
    }
}

bool Poller::CheckInput(int position) {
    return Found(fHandle, position, FMQ_EVENT_INPUT);
}
bool Poller::CheckOutput(int position) {
    return Found(fHandle, position, FMQ_EVENT_OUTPUT);
}
bool Poller::CheckInput(const std::string &name, int index) {
    return CheckInput(Position(name, index));
}
bool Poller::CheckOutput(const std::string &name, int index) {
    return CheckOutput(Position(name, index));
}

int Poller::Position(const std::string &name, int index) const {
    const auto found = fSpans.find(name);
    if (found == fSpans.end() || index < 0 || index >= found->second.count) {
        throw std::out_of_range(tools::ToString("the poller has no channel ", name, '[', index, ']'));
    }
    return found->second.first + index;
}

PollerPtr TransportFactory::CreatePoller(const std::vector<Channel> &channels) const {
    PollerPtr poller(new Poller);
    for (const Channel &channel : channels) {
        poller->Add(channel);
    }
    return poller;
}

PollerPtr TransportFactory::CreatePoller(const std::vector<Channel *> &channels) const {
    PollerPtr poller(new Poller);
    for (const Channel *channel : channels) {
        poller->Add(*channel);
    }
    return poller;
}

PollerPtr TransportFactory::CreatePoller(const std::unordered_map<std::string, std::vector<Channel>> &channels,
                                         const std::vector<std::string> &names) const {
    PollerPtr poller(new Poller);
    int position = 0;
    for (const std::string &name : names) {
        const auto found = channels.find(name);
        if (found == channels.end()) {
            throw std::out_of_range("cannot poll \"" + name + "\": there is no such channel");
        }
        poller->fSpans[name] = {position, static_cast<int>(found->second.size())};
        for (const Channel &channel : found->second) {
            poller->Add(channel);
            ++position;
        }
    }
    return poller;
}

} // namespace fair::mq
