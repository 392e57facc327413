// A program in the spellings of FairMQ 1.4, which leans on the headers that FairMQ's pull in.

#include <FairMQDevice.h>
#include <options/FairMQProgOptions.h>
#include <runFairMQDevice.h>

class Reporter : public FairMQDevice {
  public:
    Reporter() : FairMQDevice({3, 1, 4}) {}

    void RegisterChannelEndpoints() override { RegisterChannelEndpoint("data", 1, 4); }

  protected:
    void InitTask() override {
        for (const FairMQChannel &channel : fChannels["data"]) {
            LOG(info) << fId << " has " << channel.GetChannelName() << " with " << channel.GetRcvBufSize();
        }
    }

    void Run() override {
        const std::string task = fConfig->GetValue<std::string>("task");
        if (task == "throw") {
            throw std::logic_error("the crate is off");
        }
        LOG(debug) << "unseen";
        fConfig->SetValue<std::string>("severity", "debug");
        LOG(debug) << "the task is " << task;
        while (task == "wait" && CheckCurrentState("RUNNING")) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    }
};

void addCustomOptions(boost::program_options::options_description &options) {
    options.add_options()("task", boost::program_options::value<std::string>()->default_value("none"), "What to do.");
}

FairMQDevicePtr getDevice(const FairMQProgOptions &) {
    return new Reporter;
}
