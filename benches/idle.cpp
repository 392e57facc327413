// idle.c, on FairMQ's interface.

#include <fairmq/Device.h>
#include <fairmq/runDevice.h>

struct Idle : fair::mq::Device {
    Idle() {
        OnData("data", [](fair::mq::MessagePtr &, int) { return true; });
    }
};

void addCustomOptions(boost::program_options::options_description &) {}

std::unique_ptr<fair::mq::Device> getDevice(fair::mq::ProgOptions &) {
    return std::make_unique<Idle>();
}
