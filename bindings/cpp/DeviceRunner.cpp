// The steps from a command line to an exit status. The log options go through fair::Logger, which may be the site's.

#include <fairmq/DeviceRunner.h>

#include <unistd.h>

#include <cstdlib>
#include <iostream>

namespace fair::mq {
namespace {

namespace po = boost::program_options;

constexpr const char *kSubscriber = "device-runner";

void ApplyLogOption(const ProgOptions &config, const std::string &key, const std::string &value) {
    if (value.empty()) {
        return;
    }
    if (key == "severity") {
        Logger::SetConsoleSeverity(value);
    } else if (key == "file-severity") {
        Logger::SetFileSeverity(value);
    } else if (key == "verbosity") {
        Logger::SetVerbosity(value);
    } else if (key == "color") {
        const bool isGiven = fmq_config_is_given(config.Handle(), "color");
        Logger::SetConsoleColor(value == "true" && (isGiven || isatty(STDOUT_FILENO) != 0));
    } else if (key == "log-to-file") {
        Logger::InitFileSink(config.GetPropertyAsString("file-severity", "debug"), value);
    }
}

void ApplyLogOptions(const ProgOptions &config) {
    for (const char *key : {"verbosity", "color", "severity", "log-to-file"}) {
        ApplyLogOption(config, key, config.GetPropertyAsString(key, ""));
    }
    if (!config.GetPropertyAsString("log-to-file", "").empty()) {
        Logger::SetConsoleSeverity(Severity::nolog);
    } else if (const char *severity = std::getenv("FAIRMQ_SEVERITY")) {
        ApplyLogOption(config, "severity", severity);
    }
}

int StatusOf(const std::function<int()> &run) {
    try {
        return run();
    } catch (const std::exception &error) {
        LOG(error) << error.what();
    } catch (...) {
        LOG(error) << "the device threw something that is no std::exception";
    }
    return EXIT_FAILURE;
}

} // namespace

DeviceRunner::DeviceRunner(int argc, char *const *argv, bool printLogo)
    : fRawCmdLineArgs(argv, argv + argc), fPluginManager(fRawCmdLineArgs), fPrintLogo(printLogo) {}

DeviceRunner::~DeviceRunner() = default;

bool DeviceRunner::HandleGeneralOptions(const ProgOptions &config, bool printLogo) {
    if (config.Count("help") > 0) {
        config.PrintHelp();
        return false;
    }
    if (config.Count("print-options") > 0) {
        config.PrintOptionsRaw();
        return false;
    }
    if (config.Count("print-channels") > 0 || config.Count("version") > 0) {
        // Their answers need the device, whose own lines must not come in between.
        Logger::SetConsoleSeverity(Severity::nolog);
        return true;
    }
    ApplyLogOptions(config);
    if (printLogo) {
        LOG(info) << "libfmq " << fmq_version() << ", as FairMQ " FAIRMQ_VERSION;
    }
    config.WarnOfIgnoredWords();
    return true;
}

void DeviceRunner::SubscribeForConfigChange() {
    fConfig.SubscribeAsString(
        kSubscriber, [this](const std::string &key, const std::string &value) { ApplyLogOption(fConfig, key, value); });
}

void DeviceRunner::UnsubscribeFromConfigChange() {
    fConfig.UnsubscribeAsString(kSubscriber);
}

int DeviceRunner::Run() {
    // "control" comes last, so that any other plugin can take control first.
    fPluginManager.LoadPlugin("s:config");
    fHooks.Emit<hooks::LoadPlugins>(*this);
    fPluginManager.LoadPlugin("s:control");

    fHooks.Emit<hooks::SetCustomCmdLineOptions>(*this);
    fPluginManager.ForEachPluginProgOptions(
        [this](const po::options_description &it) { fConfig.AddToCmdLineOptions(it); });
    fConfig.AddToCmdLineOptions(PluginManager::ProgramOptions());
    fHooks.Emit<hooks::ModifyRawCmdLineArgs>(*this);
    fConfig.ParseAll(fRawCmdLineArgs, true);
    if (!HandleGeneralOptions(fConfig, fPrintLogo)) {
        return EXIT_SUCCESS;
    }
    fConfig.Notify();
    SubscribeForConfigChange();

    fHooks.Emit<hooks::InstantiateDevice>(*this);
    if (!fDevice) {
        LOG(error) << "there is no device to run; getDevice(), or the hook InstantiateDevice, must make one";
        return EXIT_FAILURE;
    }
    fDevice->SetRawCmdLineArgs(fRawCmdLineArgs);
    fDevice->RegisterChannelEndpoints();
    if (fConfig.Count("print-channels") > 0) {
        fDevice->PrintRegisteredChannels();
        return EXIT_SUCCESS;
    }
    if (fConfig.Count("version") > 0) {
        std::cout << "FairMQ version: " FAIRMQ_GIT_VERSION "\nUser device version: " << fDevice->GetVersion()
                  << "\nlibfmq " << fmq_version() << std::endl;
        return EXIT_SUCCESS;
    }

    fDevice->SetConfig(fConfig);
    fPluginManager.EmplacePluginServices(fConfig, *fDevice);
    fPluginManager.InstantiatePlugins();
    fConfig.PrintOptions();
    fDevice->RunStateMachine();
    fPluginManager.WaitForPluginsToReleaseDeviceControl();
    UnsubscribeFromConfigChange();
    return EXIT_SUCCESS;
}

int DeviceRunner::RunWithExceptionHandlers() {
    return StatusOf([this] { return Run(); });
}

int DeviceRunner::Main(int argc, char *const *argv, void (*addOptions)(po::options_description &),
                       std::unique_ptr<Device> (*makeDevice)(ProgOptions &)) {
    return StatusOf([&] {
        DeviceRunner runner(argc, argv);
        runner.AddHook<hooks::SetCustomCmdLineOptions>([&](DeviceRunner &) {
            po::options_description own("This program");
            addOptions(own);
            runner.fConfig.AddToCmdLineOptions(own);
        });
        runner.AddHook<hooks::InstantiateDevice>([&](DeviceRunner &) { runner.fDevice = makeDevice(runner.fConfig); });
        // The cause is logged before the channels close, which may take a while.
        return runner.RunWithExceptionHandlers();
    });
}

} // namespace fair::mq
