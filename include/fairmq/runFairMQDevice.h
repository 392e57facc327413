// The older form of runDevice.h, whose getDevice returns what `new` made.

#pragma once

#include <fairmq/DeviceRunner.h>

using FairMQDevicePtr = fair::mq::Device *;

void addCustomOptions(boost::program_options::options_description &options);
FairMQDevicePtr getDevice(const fair::mq::ProgOptions &config);

int main(int argc, char *argv[]) {
    return fair::mq::DeviceRunner::Main(argc, argv, addCustomOptions, [](fair::mq::ProgOptions &config) {
        return std::unique_ptr<fair::mq::Device>(getDevice(config));
    });
}
