// Sends the height of each waveform of the channel "input" to the channel "output", as a 16-bit number.

#include <fairmq/Device.h>
#include <fairmq/runDevice.h>

#include <algorithm>

struct Peaks : fair::mq::Device {
    Peaks() { OnData("input", &Peaks::HandleWaveform); }

    bool HandleWaveform(fair::mq::MessagePtr &waveform, int) {
        const auto *samples = static_cast<const int16_t *>(waveform->GetData());
        const size_t count = waveform->GetSize() / sizeof *samples;
        auto height = NewSimpleMessage(count > 0 ? *std::max_element(samples, samples + count) : int16_t{0});
        return Send(height, "output") >= 0;
    }
};

void addCustomOptions(boost::program_options::options_description &) {}

std::unique_ptr<fair::mq::Device> getDevice(fair::mq::ProgOptions &) {
    return std::make_unique<Peaks>();
}
