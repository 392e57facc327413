// The main function of a built-in device that loads plugins. The library does the work of its run.

#include "Calls.h"
#include "LibraryOptions.h"

#include <fairmq/runDevice.h>

extern "C" const char program_name[];

namespace {

using fair::mq::detail::Check;

struct BuiltinDevice : fair::mq::Device {
    BuiltinDevice() { Check(fmq_builtin_install(program_name, DeviceHandle())); }

    void RegisterChannelEndpoints() override {
        const auto add = [](const char *name, size_t min, size_t max, void *device) noexcept {
            static_cast<BuiltinDevice *>(device)->RegisterChannelEndpoint(name, min, max);
        };
        Check(fmq_builtin_channels(program_name, add, this));
    }
};

} // namespace

void addCustomOptions(boost::program_options::options_description &options) {
    fair::mq::detail::AddBuiltinOptions(program_name, options);
}

std::unique_ptr<fair::mq::Device> getDevice(fair::mq::ProgOptions &) {
    return std::make_unique<BuiltinDevice>();
}
