// What a plugin may do with a device: control it, and use its properties.

#pragma once

#include <fairmq/Device.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/Properties.h>
#include <fairmq/States.h>

#include <boost/optional.hpp>
#include <boost/optional/optional_io.hpp>

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

namespace fair::mq {

// Any thread may use it. The functions for properties are those of `ProgOptions`.
class PluginServices {
  public:
    using DeviceState = State;
    using DeviceStateTransition = Transition;

    // Another controller has control.
    struct DeviceControlError : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    PluginServices(ProgOptions &config, Device &device) : fConfig(config), fDevice(device) {}
    PluginServices(const PluginServices &) = delete;
    PluginServices &operator=(const PluginServices &) = delete;

    static DeviceState ToDeviceState(const std::string &name);
    static DeviceStateTransition ToDeviceStateTransition(const std::string &name);
    static std::string ToStr(DeviceState state);
    static std::string ToStr(DeviceStateTransition transition);

    void TakeDeviceControl(const std::string &controller);
    // Takes control even if another has it.
    void StealDeviceControl(const std::string &controller);
    // Does nothing unless `controller` has control.
    void ReleaseDeviceControl(const std::string &controller);
    boost::optional<std::string> GetDeviceController() const;
    void WaitForReleaseDeviceControl();

    // Takes control, and then acts as `Device::ChangeState`.
    bool ChangeDeviceState(const std::string &controller, DeviceStateTransition next);
    DeviceState GetCurrentDeviceState() const;
    void SubscribeToDeviceStateChange(const std::string &subscriber, std::function<void(DeviceState)> callback);
    void UnsubscribeFromDeviceStateChange(const std::string &subscriber);
    unsigned long GetNumberOfConnectedPeers(const std::string &channelName, int index = 0);

    bool PropertyExists(const std::string &key) const;
    std::vector<std::string> GetPropertyKeys() const;
    std::unordered_map<std::string, int> GetChannelInfo() const;

    template <typename T> T GetProperty(const std::string &key) const { return fConfig.GetProperty<T>(key); }
    template <typename T> T GetProperty(const std::string &key, const T &ifNotFound) const {
        return fConfig.GetProperty<T>(key, ifNotFound);
    }
    std::string GetPropertyAsString(const std::string &key) const;
    std::string GetPropertyAsString(const std::string &key, const std::string &ifNotFound) const;
    Properties GetProperties(const std::string &pattern) const;
    Properties GetPropertiesStartingWith(const std::string &prefix) const;
    std::map<std::string, std::string> GetPropertiesAsString(const std::string &pattern) const;
    std::map<std::string, std::string> GetPropertiesAsStringStartingWith(const std::string &prefix) const;

    template <typename T> void SetProperty(const std::string &key, T value) {
        fConfig.SetProperty(key, std::move(value));
    }
    template <typename T> bool UpdateProperty(const std::string &key, T value) {
        return fConfig.UpdateProperty(key, std::move(value));
    }
    void SetProperties(const Properties &properties);
    bool UpdateProperties(const Properties &properties);
    void DeleteProperty(const std::string &key);

    template <typename T>
    void SubscribeToPropertyChange(const std::string &subscriber,
                                   std::function<void(const std::string &, T)> callback) const {
        fConfig.Subscribe<T>(subscriber, std::move(callback));
    }
    template <typename T> void UnsubscribeFromPropertyChange(const std::string &subscriber) {
        fConfig.Unsubscribe<T>(subscriber);
    }
    void SubscribeToPropertyChangeAsString(const std::string &subscriber,
                                           std::function<void(const std::string &, std::string)> callback) const;
    void UnsubscribeFromPropertyChangeAsString(const std::string &subscriber);

    void CycleLogConsoleSeverityUp();
    void CycleLogConsoleSeverityDown();
    void CycleLogVerbosityUp();
    void CycleLogVerbosityDown();

  private:
    friend class PluginManager;

    ProgOptions &fConfig;
    Device &fDevice;
};

} // namespace fair::mq
