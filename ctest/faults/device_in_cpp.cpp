// The device of device.h, in C++.

#include <fairmq/Device.h>
#include <fairmq/DeviceRunner.h>

#include <iostream>

extern "C" {
#include "device.h"
}

namespace {

class Subject : public fair::mq::Device {
  protected:
    void Bind() override { WaitIfAsked("Bind"); }
    void Connect() override { WaitIfAsked("Connect"); }
    void InitTask() override { WaitIfAsked("InitTask"); }
    void PreRun() override { WaitIfAsked("PreRun"); }
    void ResetTask() override { WaitIfAsked("ResetTask"); }
    void Reset() override { WaitIfAsked("Reset"); }

    void Run() override {
        const auto task = fConfig->GetProperty<std::string>("task");
        if (task == "report") {
            Report();
        } else if (task == "recover" && fRuns++ == 0) {
            WaitFor(std::chrono::hours(1));
        } else if (task == "flood") {
            auto message = NewMessage(FLOOD_SIZE);
            for (size_t sent = 0; Send(message, "data") >= 0; sent++) {
                std::cout << (sent == 0 ? "has sent one\n" : "") << std::flush;
                message = NewMessage(FLOOD_SIZE);
            }
        } else {
            for (auto message = NewMessage(); Receive(message, "data") >= 0;) {
                const std::string text(static_cast<char *>(message->GetData()), message->GetSize());
                std::cout << "got " + text + '\n' << std::flush;
            }
        }
    }

  private:
    void WaitIfAsked(const std::string &stage) {
        if (fConfig->GetProperty<std::string>("wait-in") == stage) {
            std::cout << "asleep\n" << std::flush;
            WaitFor(std::chrono::hours(1));
        }
    }

    void Report() {
        std::ostringstream line;
        line << std::boolalpha << "report: segment=" << fConfig->GetProperty<size_t>("shm-segment-size");
        for (const fair::mq::Channel &data : GetChannels()["data"]) {
            line << " | " << data.GetType() << ' ' << data.GetMethod() << ' ' << data.GetAddress() << ' '
                 << data.Transport()->GetType() << " rcvBufSize=" << data.GetRcvBufSize()
                 << " autoBind=" << data.GetAutoBind();
        }
        std::cout << line.str() + " .\n" << std::flush;
    }

    unsigned fRuns = 0;
};

void AddOptions(boost::program_options::options_description &options) {
    using boost::program_options::value;
    options.add_options()("task", value<std::string>()->default_value("report"), "What to do.");
    options.add_options()("wait-in", value<std::string>()->default_value(""), "Where to wait.");
}

} // namespace

int device_main(int argc, char **argv) {
    const auto make = [](fair::mq::ProgOptions &) -> std::unique_ptr<fair::mq::Device> {
        return std::make_unique<Subject>();
    };
    return fair::mq::DeviceRunner::Main(argc, argv, AddOptions, make);
}
