// A site's plugin that takes control, takes the device to RUNNING, and reads a property with its C++ type.

#include <fairmq/Plugin.h>

#include <map>

namespace {

using fair::mq::State;
using fair::mq::Transition;

struct Captain : fair::mq::Plugin {
    Captain(const std::string &name, Version version, const std::string &maintainer, const std::string &homepage,
            fair::mq::PluginServices *services)
        : Plugin(name, version, maintainer, homepage, services) {
        TakeDeviceControl();
        SubscribeToDeviceStateChange([this](State state) {
            if (auto step = fWayUp.extract(state)) {
                ChangeDeviceState(step.mapped());
            }
        });
        SubscribeToPropertyChange<float>(
            [](const std::string &key, float value) { LOG(info) << "the float " << key << " is " << value; });
    }

    ~Captain() override {
        UnsubscribeFromDeviceStateChange();
        UnsubscribeFromPropertyChange<float>();
    }

    std::map<State, Transition> fWayUp{
        {State::Idle, Transition::InitDevice},      {State::InitializingDevice, Transition::CompleteInit},
        {State::Initialized, Transition::Bind},     {State::Bound, Transition::Connect},
        {State::DeviceReady, Transition::InitTask}, {State::Ready, Transition::Run}};
};

} // namespace

REGISTER_FAIRMQ_PLUGIN(Captain, captain, (fair::mq::Plugin::Version{1, 0, 0}), "", "",
                       fair::mq::Plugin::NoProgramOptions)
