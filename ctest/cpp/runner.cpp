// A device as a program: its command line, its hooks and its plugins.

#include "fixtures.h"

#include <fairmq/DeviceRunner.h>

#include <fstream>

using namespace fair::mq;

namespace {

const std::string kData = " --channel-config name=data,type=pull,method=bind,address=";

std::string Output() {
    return tools::ToString(std::ifstream("output").rdbuf());
}

pid_t StartProgram(const std::string &arguments) {
    const std::string line = "exec '" OLD_DEVICE "' --id dev " + arguments + " >output 2>&1 </dev/null";
    const char *const words[] = {"/bin/sh", "-c", line.c_str(), nullptr};
    return child_exec(words);
}

// Runs programs/old_device.cpp to its end, and gives what it has written.
std::string RunProgram(const std::string &arguments, int status = 0) {
    if (const int actual = child_wait(StartProgram(arguments)); actual != status) {
        FAIL("exit status %d after\n%s", actual, Output().c_str());
    }
    return Output();
}

#define CHECK_SAYS(text, part) CHECK_CONTAINS(std::string(text).c_str(), std::string(part).c_str())
#define CHECK_OMITS(text, part) CHECK((text).find(part) == std::string::npos)

void InstallPilot(const std::string &directory, const std::string &prefix = "fairmq-plugin-") {
    fs::create_directory(directory);
    fs::create_symlink(PILOT_PLUGIN, directory + "/lib" + prefix + "pilot.so");
}

struct Witness : Plugin {
    using Plugin::Plugin;
};

} // namespace

REGISTER_FAIRMQ_PLUGIN(Witness, witness, (Plugin::Version{0, 1, 0}), "Tests", "none", Plugin::NoProgramOptions)

CASE(a_program_in_the_old_spellings_runs, ONCE) {
    const std::string output = RunProgram("--task count stray --sesion x y --rate 1 --rate 2" + kData + "ipc://data");
    CHECK_SAYS(output, "][INFO] dev has data[0] with 1000\n");
    CHECK_SAYS(output, "][DEBUG] the task is count\n");
    CHECK_SAYS(output, "][STATE] IDLE ---> EXITING\n");
    CHECK_SAYS(output, "][WARN] ignoring unknown option --sesion; did you mean --session?\n");
    CHECK_SAYS(output, "][WARN] ignoring \"stray\"");
    CHECK_SAYS(output, "][WARN] --rate is given twice; using 2 and not 1\n");
    CHECK_OMITS(output, "\"y\"");
    CHECK_OMITS(output, "unseen");
    CHECK_OMITS(output, "\033[");
}

CASE(a_program_answers_questions_and_does_not_run, ONCE) {
    CHECK_STRING(RunProgram("--print-channels"), "data:1:4\n");
    CHECK_SAYS(RunProgram("-v"), "User device version: 3.1.4\n");
    CHECK_SAYS(RunProgram("--print-options"), "\ntask:none:string:What to do.\n");
    CHECK_SAYS(Output(), "\nshmid::<unknown>:");
    CHECK_SAYS(RunProgram("-h"), "--plugin-search-path");
    CHECK_OMITS(Output(), "STATE");
}

CASE(a_program_that_fails_says_why, ONCE) {
    CHECK_SAYS(RunProgram("--task throw", 1), "][ERROR] the crate is off\n");
    CHECK_SAYS(RunProgram("--io-threads many", 1), "--io-threads: \"many\"");
    CHECK_SAYS(RunProgram(kData + "ipc://data,adress=x", 1), "did you mean \"address\"?");
    CHECK_OMITS(Output(), "BINDING");
    CHECK_SAYS(RunProgram("--mq-config absent.json", 1), "absent.json");
}

CASE(a_program_obeys_the_log_options, ONCE) {
    CHECK_SAYS(RunProgram("--color true"), "\033[");
    CHECK_SAYS(RunProgram("--severity debug --verbosity low"), "\n[DEBUG] unseen\n");
    CHECK_SAYS(Output(), "= dev <string> [provided]\n");
    fs::create_directory("logs");
    CHECK_OMITS(RunProgram("--log-to-file logs/run"), "INITIALIZED");
    CHECK_SAYS(tools::ToString(std::ifstream(fs::directory_iterator("logs")->path()).rdbuf()), "READY ---> RUNNING");
}

CASE(a_signal_ends_a_program_in_order, ONCE) {
    const pid_t child = StartProgram("--task wait --control static");
    CHECK_EVENTUALLY(Output().find("the task is wait") != std::string::npos);
    child_signal(child, SIGTERM);
    child_join(child);
    CHECK_SAYS(Output(), "IDLE ---> EXITING");
}

CASE(a_plugin_is_found_under_either_prefix_and_rewrites_a_channel, ONCE) {
    InstallPilot("new");
    InstallPilot("old", "FairMQPlugin_");
    CHECK_SAYS(RunProgram("-S absent new -P pilot" + kData + "ipc://data"), "dev has data[0] with 5\n");
    CHECK_SAYS(RunProgram("-P d:pilot -P pilot -S '>old'" + kData + "ipc://data"), "dev has data[0] with 5\n");
    const char *inherited = getenv("LD_LIBRARY_PATH");
    setenv("LD_LIBRARY_PATH", test_format("%s:%s", test_path("old"), inherited ? inherited : ""), 1);
    CHECK_SAYS(RunProgram("--plugin pilot --help"), "--pilot-steer");
}

CASE(a_plugin_takes_control_from_the_built_in_one, ONCE) {
    InstallPilot("lib");
    CHECK_SAYS(RunProgram("-S lib -P pilot --pilot-steer --control static"), "BOUND ---> RESETTING DEVICE");
    CHECK_OMITS(Output(), "RUNNING");
}

CASE(a_busy_port_moves_only_if_a_plugin_can_pass_it_on, ONCE, .labels = "faults") {
    Channel holder("holder", "pull", OpenTransport("zeromq"));
    std::string address = "tcp://127.0.0.1:*";
    CHECK(holder.BindEndpoint(address));
    CHECK_SAYS(RunProgram(kData + address, 1), address);
    InstallPilot("lib");
    CHECK_SAYS(RunProgram("-S lib -P pilot" + kData + address), "pilot publishes tcp://127.0.0.1:");
    CHECK_OMITS(Output(), "pilot publishes " + address);
}

CASE(a_plugin_that_cannot_start_says_why, ONCE) {
    InstallPilot("lib");
    std::ofstream("lib/libfairmq-plugin-torn.so") << "no library";
    fs::create_symlink(PILOT_PLUGIN, "lib/libfairmq-plugin-renamed.so");
    CHECK_SAYS(RunProgram("-S lib -P absent", 1),
               "no libfairmq-plugin-absent.so is in the search paths (-S): [\"lib\"]");
    CHECK_SAYS(RunProgram("-S lib -P torn", 1), "lib/libfairmq-plugin-torn.so: file too short");
    CHECK_SAYS(RunProgram("-S lib -P renamed", 1), "no symbol make_renamed_plugin");
    CHECK_SAYS(RunProgram("-S lib -P pilot --pilot-refuse", 1), "plugin \"pilot\": no licence");
    CHECK_SAYS(RunProgram("-S output", 1), "\"output\" is not a directory");
}

CASE(search_paths_keep_their_order, ONCE) {
    PluginManager plugins({"program", "-S", ">last", "b", "<a", "c", "--plug", "abbreviated"});
    plugins.PrependSearchPath(boost::filesystem::path("first"));
    CHECK(plugins.SearchPaths() == std::vector<fs::path>({"first", "a", "b", "c", "last"}));
    CHECK_THROWS(plugins.AppendSearchPath(""), PluginManager::BadSearchPath, "directory");
    CHECK_THROWS(plugins.SearchPluginFile("pilot"), PluginManager::PluginNotFound, "pilot");
    CHECK_THROWS(plugins.LoadPlugin("p:pilot"), PluginManager::PluginLoadError, "make_pilot_plugin");
    CHECK_THROWS(PluginManager({"program", "-P"}), PluginManager::ProgramOptionsParseError, "plugin");
}

CASE(hooks_run_in_order_around_the_command_line, ONCE) {
    char program[] = "program", *words[] = {program};
    DeviceRunner runner(1, words, false);
    std::string story;
    runner.AddHook<hooks::InstantiateDevice>([&](DeviceRunner &it) {
        story += "device:" + it.fConfig.GetProperty<std::string>("control") + " ";
        it.fDevice = std::make_unique<Device>();
    });
    runner.AddHook<hooks::ModifyRawCmdLineArgs>([&](DeviceRunner &it) {
        story += "words ";
        it.fRawCmdLineArgs.emplace_back("--control=static");
    });
    runner.AddHook<hooks::SetCustomCmdLineOptions>([&](DeviceRunner &) { story += "options "; });
    runner.AddHook<hooks::LoadPlugins>([&](DeviceRunner &it) {
        it.fPluginManager.LoadPlugins({"s:witness", "p:witness"});
    });
    CHECK_EQ(runner.Run(), 0);
    runner.fPluginManager.ForEachPlugin([&](Plugin &plugin) { story += plugin.GetName() + " "; });
    CHECK_STRING(story, "options words device:static config witness control ");
    CHECK(runner.fDevice->GetCurrentState() == State::Exiting && runner.fDevice->GetConfig() == &runner.fConfig);

    DeviceRunner empty(1, words);
    CHECK_EQ(empty.RunWithExceptionHandlers(), 1);
}

CASE(one_plugin_at_a_time_has_control, ONCE) {
    ProgOptions config;
    Device device;
    PluginServices services(config, device);
    Plugin first("first", {1, 0, 0}, "", "", &services), second("second", {1, 0, 0}, "", "", &services);
    CHECK(first != second && !services.GetDeviceController());
    CHECK(!first.ChangeDeviceState(Transition::Run));
    CHECK_THROWS(second.ChangeDeviceState(Transition::End), PluginServices::DeviceControlError, "\"first\"");
    second.StealDeviceControl();
    first.ReleaseDeviceControl();
    CHECK(services.GetDeviceController() == std::string("second"));
    std::thread releasing([&] { second.ReleaseDeviceControl(); });
    services.WaitForReleaseDeviceControl();
    releasing.join();
    CHECK(!services.GetDeviceController());
}

CASE(the_built_in_controller_follows_the_plugins_properties, ONCE) {
    ProgOptions config;
    config.SetProperties({{"control", "none"}, {"catch-signals", 0}});
    Device device;
    PluginManager plugins;
    plugins.LoadPlugin("s:control");
    plugins.EmplacePluginServices(config, device);
    plugins.InstantiatePlugins();
    CHECK(!device.NewStatePending());
}
