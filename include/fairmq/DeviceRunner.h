// The whole life of a device's program: plugins, the command line, the log options and the state machine.

#pragma once

#include <fairmq/Device.h>
#include <fairmq/EventManager.h>
#include <fairmq/PluginManager.h>
#include <fairmq/ProgOptions.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace fair::mq {

class DeviceRunner {
  public:
    // `printLogo` logs a line with the version.
    DeviceRunner(int argc, char *const *argv, bool printLogo = true);
    ~DeviceRunner();

    // `Hook` is a type of the namespace `hooks`. Each has one callback, which a later one replaces.
    template <typename Hook> void AddHook(std::function<void(DeviceRunner &)> callback) {
        fHooks.Subscribe<Hook>({}, std::move(callback));
    }
    template <typename Hook> void RemoveHook() { fHooks.Unsubscribe<Hook>({}); }

    // Returns the exit status. If the device ends in ERROR, it throws the cause.
    int Run();
    // Like `Run`, but logs an exception and returns 1.
    int RunWithExceptionHandlers();

    // Applies the log options. False if it has answered `--help` or `--print-options`, and the program should end.
    static bool HandleGeneralOptions(const ProgOptions &config, bool printLogo = true);

    // In between, the log follows changes of its options' properties.
    void SubscribeForConfigChange();
    void UnsubscribeFromConfigChange();

    // The `main` of runDevice.h and runFairMQDevice.h.
    static int Main(int argc, char *const *argv, void (*addOptions)(boost::program_options::options_description &),
                    std::unique_ptr<Device> (*makeDevice)(ProgOptions &));

    std::vector<std::string> fRawCmdLineArgs;
    ProgOptions fConfig;
    std::unique_ptr<Device> fDevice;
    PluginManager fPluginManager;
    const bool fPrintLogo;

  private:
    EventManager fHooks;
};

// In the order in which `DeviceRunner::Run` calls them. The last must set `fDevice`.
namespace hooks {
struct LoadPlugins : Event<DeviceRunner &> {};
struct SetCustomCmdLineOptions : Event<DeviceRunner &> {};
struct ModifyRawCmdLineArgs : Event<DeviceRunner &> {};
struct InstantiateDevice : Event<DeviceRunner &> {};
} // namespace hooks
} // namespace fair::mq
