// Control goes to the library's device, and everything else to the Device and the ProgOptions.

#include <fairmq/PluginServices.h>

#include "Calls.h"

namespace fair::mq {

using namespace detail;

State PluginServices::ToDeviceState(const std::string &name) {
    return GetState(name);
}

Transition PluginServices::ToDeviceStateTransition(const std::string &name) {
    return GetTransition(name);
}

std::string PluginServices::ToStr(State state) {
    return GetStateName(state);
}

std::string PluginServices::ToStr(Transition transition) {
    return GetTransitionName(transition);
}

void PluginServices::TakeDeviceControl(const std::string &controller) {
    if (fmq_device_take_control(fDevice.DeviceHandle(), controller.c_str()) != FMQ_OK) {
        throw DeviceControlError(fmq_last_error());
    }
}

void PluginServices::StealDeviceControl(const std::string &controller) {
    Check(fmq_device_steal_control(fDevice.DeviceHandle(), controller.c_str()));
}

void PluginServices::ReleaseDeviceControl(const std::string &controller) {
    Check(fmq_device_release_control(fDevice.DeviceHandle(), controller.c_str()));
}

boost::optional<std::string> PluginServices::GetDeviceController() const {
    char *name = nullptr;
    return fmq_device_controller(fDevice.DeviceHandle(), &name) == FMQ_OK ? boost::make_optional(TakeText(name))
                                                                          : boost::none;
}

void PluginServices::WaitForReleaseDeviceControl() {
    Check(fmq_device_wait_for_release(fDevice.DeviceHandle()));
}

bool PluginServices::ChangeDeviceState(const std::string &controller, Transition next) {
    TakeDeviceControl(controller);
    return fDevice.ChangeState(next);
}

State PluginServices::GetCurrentDeviceState() const {
    return fDevice.GetCurrentState();
}

void PluginServices::SubscribeToDeviceStateChange(const std::string &subscriber, std::function<void(State)> callback) {
    fDevice.SubscribeToStateChange(subscriber, std::move(callback));
}

void PluginServices::UnsubscribeFromDeviceStateChange(const std::string &subscriber) {
    fDevice.UnsubscribeFromStateChange(subscriber);
}

unsigned long PluginServices::GetNumberOfConnectedPeers(const std::string &channelName, int index) {
    return fDevice.GetNumberOfConnectedPeers(channelName, index);
}

bool PluginServices::PropertyExists(const std::string &key) const {
    return fConfig.Count(key) > 0;
}

std::vector<std::string> PluginServices::GetPropertyKeys() const {
    return fConfig.GetPropertyKeys();
}

std::unordered_map<std::string, int> PluginServices::GetChannelInfo() const {
    return fConfig.GetChannelInfo();
}

std::string PluginServices::GetPropertyAsString(const std::string &key) const {
    return fConfig.GetPropertyAsString(key);
}

std::string PluginServices::GetPropertyAsString(const std::string &key, const std::string &ifNotFound) const {
    return fConfig.GetPropertyAsString(key, ifNotFound);
}

Properties PluginServices::GetProperties(const std::string &pattern) const {
    return fConfig.GetProperties(pattern);
}

Properties PluginServices::GetPropertiesStartingWith(const std::string &prefix) const {
    return fConfig.GetPropertiesStartingWith(prefix);
}

std::map<std::string, std::string> PluginServices::GetPropertiesAsString(const std::string &pattern) const {
    return fConfig.GetPropertiesAsString(pattern);
}

std::map<std::string, std::string> PluginServices::GetPropertiesAsStringStartingWith(const std::string &prefix) const {
    return fConfig.GetPropertiesAsStringStartingWith(prefix);
}

void PluginServices::SetProperties(const Properties &properties) {
    fConfig.SetProperties(properties);
}

bool PluginServices::UpdateProperties(const Properties &properties) {
    return fConfig.UpdateProperties(properties);
}

void PluginServices::DeleteProperty(const std::string &key) {
    fConfig.DeleteProperty(key);
}

void PluginServices::SubscribeToPropertyChangeAsString(
    const std::string &subscriber, std::function<void(const std::string &, std::string)> callback) const {
    fConfig.SubscribeAsString(subscriber, std::move(callback));
}

void PluginServices::UnsubscribeFromPropertyChangeAsString(const std::string &subscriber) {
    fConfig.UnsubscribeAsString(subscriber);
}

void PluginServices::CycleLogConsoleSeverityUp() {
    Logger::CycleConsoleSeverityUp();
}

void PluginServices::CycleLogConsoleSeverityDown() {
    Logger::CycleConsoleSeverityDown();
}

void PluginServices::CycleLogVerbosityUp() {
    Logger::CycleVerbosityUp();
}

void PluginServices::CycleLogVerbosityDown() {
    Logger::CycleVerbosityDown();
}

} // namespace fair::mq
