// The base class of plugins, and the macro that makes one loadable.

#pragma once

#include <fairmq/PluginServices.h>
#include <fairmq/tools/Version.h>

#include <boost/dll/alias.hpp>
#include <boost/optional.hpp>
#include <boost/program_options.hpp>

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>

namespace fair::mq {

// Its functions are those of `PluginServices`, with the plugin's name as the controller or subscriber.
class Plugin {
  public:
    using ProgOptions = boost::optional<boost::program_options::options_description>;
    using Version = tools::Version;
    using DeviceState = State;
    using DeviceStateTransition = Transition;

    Plugin(std::string name, Version version, std::string maintainer, std::string homepage, PluginServices *services);
    Plugin(const Plugin &) = delete;
    Plugin &operator=(const Plugin &) = delete;
    virtual ~Plugin();

    // For `REGISTER_FAIRMQ_PLUGIN`, if the plugin has no options.
    static ProgOptions NoProgramOptions();

    const std::string &GetName() const;
    Version GetVersion() const;
    const std::string &GetMaintainer() const;
    const std::string &GetHomepage() const;

    // Plugins are equal if their names and versions are.
    friend bool operator==(const Plugin &left, const Plugin &right);
    friend bool operator!=(const Plugin &left, const Plugin &right);
    friend std::ostream &operator<<(std::ostream &out, const Plugin &plugin);

    static DeviceState ToDeviceState(const std::string &name);
    static DeviceStateTransition ToDeviceStateTransition(const std::string &name);
    static std::string ToStr(DeviceState state);
    static std::string ToStr(DeviceStateTransition transition);

    void TakeDeviceControl();
    void StealDeviceControl();
    void ReleaseDeviceControl();
    bool ChangeDeviceState(DeviceStateTransition next);
    DeviceState GetCurrentDeviceState() const;
    void SubscribeToDeviceStateChange(std::function<void(DeviceState)> callback);
    void UnsubscribeFromDeviceStateChange();
    unsigned long GetNumberOfConnectedPeers(const std::string &channelName, int index = 0);

    int PropertyExists(const std::string &key) const;
    std::vector<std::string> GetPropertyKeys() const;
    std::unordered_map<std::string, int> GetChannelInfo() const;

    template <typename T> T GetProperty(const std::string &key) const { return fServices->GetProperty<T>(key); }
    template <typename T> T GetProperty(const std::string &key, const T &ifNotFound) const {
        return fServices->GetProperty<T>(key, ifNotFound);
    }
    std::string GetPropertyAsString(const std::string &key) const;
    std::string GetPropertyAsString(const std::string &key, const std::string &ifNotFound) const;
    Properties GetProperties(const std::string &pattern) const;
    Properties GetPropertiesStartingWith(const std::string &prefix) const;
    std::map<std::string, std::string> GetPropertiesAsString(const std::string &pattern) const;
    std::map<std::string, std::string> GetPropertiesAsStringStartingWith(const std::string &prefix) const;

    template <typename T> void SetProperty(const std::string &key, T value) {
        fServices->SetProperty(key, std::move(value));
    }
    template <typename T> bool UpdateProperty(const std::string &key, T value) {
        return fServices->UpdateProperty(key, std::move(value));
    }
    void SetProperties(const Properties &properties);
    bool UpdateProperties(const Properties &properties);
    void DeleteProperty(const std::string &key);

    template <typename T> void SubscribeToPropertyChange(std::function<void(const std::string &, T)> callback) {
        fServices->SubscribeToPropertyChange<T>(fName, std::move(callback));
    }
    template <typename T> void UnsubscribeFromPropertyChange() { fServices->UnsubscribeFromPropertyChange<T>(fName); }
    void SubscribeToPropertyChangeAsString(std::function<void(const std::string &, std::string)> callback);
    void UnsubscribeFromPropertyChangeAsString();

    void CycleLogConsoleSeverityUp();
    void CycleLogConsoleSeverityDown();
    void CycleLogVerbosityUp();
    void CycleLogVerbosityDown();

  private:
    const std::string fName;
    const Version fVersion;
    const std::string fMaintainer;
    const std::string fHomepage;
    PluginServices *fServices;
};

} // namespace fair::mq

// Exports the two symbols that `PluginManager` looks for, whatever the default visibility.
//
// `name` is a bare word. `options` is a function that returns `Plugin::ProgOptions`.
#define REGISTER_FAIRMQ_PLUGIN(Class, name, version, maintainer, homepage, options)                                    \
    static std::unique_ptr<::fair::mq::Plugin> Make_##name##_Plugin(::fair::mq::PluginServices *services) {            \
        return std::make_unique<Class>(std::string(#name), version, std::string(maintainer), std::string(homepage),    \
                                       services);                                                                      \
    }                                                                                                                  \
    BOOST_DLL_ALIAS(Make_##name##_Plugin, make_##name##_plugin)                                                        \
    BOOST_DLL_ALIAS(Make_##name##_Plugin, libfmq_1_has_##name##_plugin)                                                \
    BOOST_DLL_ALIAS(options, get_##name##_plugin_progoptions)
