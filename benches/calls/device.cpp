// The source, the sinks and the allocator of calls.py, on FairMQ's interface. It is built once against each library.

#include "job.h"

#include <fairmq/Device.h>
#include <fairmq/runDevice.h>

#include <cmath>
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <thread>

using namespace fair::mq;

namespace {

// Null if the segment is full.
MessagePtr labelled(TransportFactory &transport, size_t size, label text) {
    try {
        MessagePtr message = transport.CreateMessage(size);
        *static_cast<label *>(message->GetData()) = text;
        return message;
    } catch (const MessageBadAlloc &) {
        return nullptr;
    }
}

const label *label_of(const Message &message) {
    return static_cast<const label *>(message.GetData());
}

// It uses the sub-channels of all its channels, in the order of their names.
struct Connected : Device {
    void InitTask() override {
        std::map<std::string, std::vector<Channel> *> sorted;
        for (auto &[name, subChannels] : GetChannels())
            sorted[name] = &subChannels;
        for (const auto &[name, subChannels] : sorted) {
            adopt(name, channels.size());
            for (Channel &channel : *subChannels)
                channels.push_back(&channel);
        }
    }

    virtual void adopt(const std::string &, size_t /* first */) {}

    bool take(MessagePtr &last, size_t parts, size_t index) {
        return tally(label_of(*last), last->GetSize(), parts, index) &&
               (!job.replies || channels[index]->Send(last) >= 0);
    }

    std::vector<Channel *> channels;
};

struct Source : Connected {
    MessagePtr patiently(label text) {
        for (;; std::this_thread::yield())
            if (MessagePtr message = labelled(*Transport(), job.size, text))
                return message;
    }

    bool ConditionalRun() override {
        const label text = next_label();
        Channel &output = *channels[text.stream];
        if (job.parts == 1) {
            MessagePtr message = patiently(text);
            if (output.Send(message) < 0 || !job.replies)
                return true;
            MessagePtr reply = NewMessage();
            return output.Receive(reply) >= 0;
        }
        Parts parts;
        parts.fParts.reserve(job.parts);
        for (int i = 0; i < job.parts; i++)
            parts.AddPart(patiently(text));
        return output.Send(parts) >= 0;
    }
};

struct OnDataSink : Connected {
    void adopt(const std::string &name, size_t first) override {
        if (job.parts == 1)
            OnData(name, [this, first](MessagePtr &message, int index) { return take(message, 1, first + index); });
        else
            OnData(name, [this](Parts &all, int index) { return take(all.At(all.Size() - 1), all.Size(), index); });
    }
};

struct PollingSink : Connected {
    void Run() override {
        const PollerPtr poller = NewPoller(channels);
        while (!NewStatePending()) {
            poller->Poll(100);
            for (size_t i = 0; i < channels.size(); i++) {
                if (!poller->CheckInput(i))
                    continue;
                MessagePtr message = NewMessage();
                if (channels[i]->Receive(message) < 0 || !take(message, 1, i))
                    return;
            }
        }
    }
};

// Each thread holds its share of the bytes. It makes room for each new message by releasing random ones.
struct Allocator : Device {
    double allocations_per_second(unsigned seed) {
        std::minstd_rand random(seed);
        std::uniform_real_distribution<> logarithm(std::log(job.size), std::log(job.largest));
        std::vector<size_t> sizes(1 << 16);
        for (size_t &size : sizes)
            size = std::lround(std::exp(logarithm(random)));

        const size_t share = (size_t(job.held_mib) << 20) / job.threads;
        std::vector<MessagePtr> held;
        size_t bytes = 0;
        const auto release_one = [&] {
            std::swap(held[random() % held.size()], held.back());
            if (label_of(*held.back())->stream != seed || label_of(*held.back())->number != held.back()->GetSize())
                fail("two messages overlap");
            bytes -= held.back()->GetSize();
            held.pop_back();
        };
        const auto allocate_one = [&] {
            const size_t size = sizes[random() % sizes.size()];
            MessagePtr message;
            // A refusal means that no gap is long enough.
            for (size_t limit = share; !message; limit = bytes) {
                while (bytes + size > limit)
                    release_one();
                message = labelled(*Transport(), size, {seed, size});
            }
            bytes += size;
            held.push_back(std::move(message));
        };
        while (bytes + job.largest < share)
            allocate_one();
        // The segment takes its pages and gets its gaps.
        for (size_t left = 4 * held.size(); left > 0; left--)
            allocate_one();
        const double start = now_s();
        uint64_t count = 0;
        for (; count % 64 != 0 || now_s() - start < 1e-3 * job.milliseconds; count++)
            allocate_one();
        return count / (now_s() - start);
    }

    void Run() override {
        std::vector<std::future<double>> threads;
        for (int seed = 1; seed <= job.threads; seed++)
            threads.push_back(std::async(std::launch::async, &Allocator::allocations_per_second, this, seed));
        double rate = 0;
        for (auto &thread : threads)
            rate += thread.get();
        std::cout << "{\"rate\": " << rate << "}" << std::endl;
    }
};

} // namespace

void addCustomOptions(boost::program_options::options_description &) {}

std::unique_ptr<Device> getDevice(ProgOptions &) {
    switch (job.role) {
    case SOURCE:
        return std::make_unique<Source>();
    case ON_DATA:
        return std::make_unique<OnDataSink>();
    case POLLER:
        return std::make_unique<PollingSink>();
    default:
        return std::make_unique<Allocator>();
    }
}
