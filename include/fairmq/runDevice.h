// The main function of a device. Include it in one file of the program, and define the two functions below.

#pragma once

#include <fairmq/DeviceRunner.h>

void addCustomOptions(boost::program_options::options_description &options);
std::unique_ptr<fair::mq::Device> getDevice(fair::mq::ProgOptions &config);

int main(int argc, char *argv[]) {
    return fair::mq::DeviceRunner::Main(argc, argv, addCustomOptions, getDevice);
}
