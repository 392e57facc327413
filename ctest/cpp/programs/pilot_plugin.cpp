// A plugin as sites build them: with hidden visibility, and not linked to the library.

#include <fairmq/Plugin.h>

namespace {

using fair::mq::State;
using fair::mq::Transition;

// Changes a channel, passes its address on, and with --pilot-steer takes the device to BOUND and back.
class Pilot : public fair::mq::Plugin {
  public:
    Pilot(const std::string &name, Version version, const std::string &maintainer, const std::string &homepage,
          fair::mq::PluginServices *services)
        : Plugin(name, version, maintainer, homepage, services) {
        if (GetProperty<bool>("pilot-refuse", false)) {
            throw std::runtime_error("no licence");
        }
        if (GetProperty<bool>("pilot-steer", false)) {
            TakeDeviceControl();
            SubscribeToDeviceStateChange([this](State state) { Steer(state); });
        }
        SubscribeToPropertyChange<std::string>([this](const std::string &key, const std::string &value) {
            if (key == "chans.data.0.address" && GetCurrentDeviceState() == State::Binding) {
                LOG(info) << "pilot publishes " << value;
            } else if (key == "chans.data.0.type") {
                SetProperty("chans.data.0.rcvBufSize", 5);
            }
        });
    }

    ~Pilot() override {
        UnsubscribeFromDeviceStateChange();
        UnsubscribeFromPropertyChange<std::string>();
    }

  private:
    void Steer(State state) {
        if (state == State::Idle) {
            ChangeDeviceState(std::exchange(fHasStarted, true) ? Transition::End : Transition::InitDevice);
        } else if (state == State::InitializingDevice) {
            ChangeDeviceState(Transition::CompleteInit);
        } else if (state == State::Initialized) {
            ChangeDeviceState(Transition::Bind);
        } else if (state == State::Bound) {
            ChangeDeviceState(Transition::ResetDevice);
        } else if (state == State::Exiting) {
            ReleaseDeviceControl();
        }
    }

    bool fHasStarted = false;
};

fair::mq::Plugin::ProgOptions PilotOptions() {
    boost::program_options::options_description options("Pilot");
    options.add_options()("pilot-steer", boost::program_options::bool_switch(), "Take control.");
    options.add_options()("pilot-refuse", boost::program_options::bool_switch(), "Fail to start.");
    return options;
}

} // namespace

REGISTER_FAIRMQ_PLUGIN(Pilot, pilot, (fair::mq::Plugin::Version{1, 2, 3}), "Readout", "none", PilotOptions)
