// Loading plugins, and the two that are built in: "config" and "control".

#include <fairmq/PluginManager.h>

#include "Calls.h"
#include "CommandLine.h"
#include "LibraryOptions.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

namespace fair::mq {

using namespace detail;
namespace po = boost::program_options;
using Path = std::filesystem::path;

struct PluginManager::Loaded {
    std::string name;
    Plugin::ProgOptions options;
    std::function<PluginFactory> make;
    std::unique_ptr<Plugin> instance;
};

namespace {

class BuiltInPlugin : public Plugin {
  protected:
    BuiltInPlugin(const char *name, PluginServices &services)
        : Plugin(name, {FAIRMQ_VERSION_MAJOR, FAIRMQ_VERSION_MINOR, FAIRMQ_VERSION_PATCH}, "libfmq", "", &services) {}
};

// Turns --channel-config or --mq-config into chans.* properties, at each initialisation.
class ConfigPlugin final : public BuiltInPlugin {
  public:
    ConfigPlugin(PluginServices &services, mq::ProgOptions &config) : BuiltInPlugin("config", services) {
        SubscribeToDeviceStateChange([&config](State state) {
            if (state == State::InitializingDevice) {
                Check(fmq_config_load_channels(config.Handle()));
            }
        });
    }

    ~ConfigPlugin() override { UnsubscribeFromDeviceStateChange(); }
};

// The library's controller, which follows --control and --catch-signals.
class ControlPlugin final : public BuiltInPlugin {
  public:
    ControlPlugin(PluginServices &services, mq::ProgOptions &config, Device &device)
        : BuiltInPlugin("control", services) {
        // The controller reads the device's properties, which need not be the plugins'.
        if (device.GetConfig() != &config) {
            device.GetConfig()->SetProperties(config.GetProperties("control|catch-signals"));
        }
        Check(fmq_controller_start(device.DeviceHandle(), &fController));
    }

    ~ControlPlugin() override { fmq_controller_free(fController); }

  private:
    fmq_controller *fController = nullptr;
};

std::array<std::string, 2> FileNames(const std::string &name) {
    return {"lib" + PluginManager::LibPrefix() + name + ".so", "libFairMQPlugin_" + name + ".so"};
}

const Path &Checked(const Path &path) {
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::status(path, ignored);
    if (path.empty() || (exists(status) && !is_directory(status))) {
        throw PluginManager::BadSearchPath("the plugin search path \"" + path.string() + "\" is not a directory");
    }
    return path;
}

// `REGISTER_FAIRMQ_PLUGIN` exports a variable that points to the function.
template <typename Function> Function *FindAlias(void *library, const std::string &name, const std::string &symbol) {
    void *alias = dlsym(library, symbol.c_str());
    if (alias == nullptr) {
        throw PluginManager::PluginLoadError("cannot load plugin \"" + name + "\": there is no symbol " + symbol +
                                             "; use that name in REGISTER_FAIRMQ_PLUGIN, and if the plugin is "
                                             "part of the program, link that with -rdynamic");
    }
    return reinterpret_cast<Function *>(*static_cast<void **>(alias));
}

std::vector<std::string> ListOf(const po::variables_map &values, const char *option) {
    return values.count(option) > 0 ? values[option].as<std::vector<std::string>>() : std::vector<std::string>();
}

} // namespace

PluginManager::PluginManager() = default;

PluginManager::PluginManager(const std::vector<std::string> &words) {
    po::variables_map values;
    try {
        const po::options_description options = ProgramOptions();
        po::store(SplitCommandLine(words, options, true), values);
    } catch (const po::error &error) {
        throw ProgramOptionsParseError(error.what());
    }
    std::vector<std::string> paths = ListOf(values, "plugin-search-path");
    std::stable_partition(paths.begin(), paths.end(), [](const std::string &path) { return path[0] != '>'; });
    for (const std::string &path : paths) {
        if (path[0] == '<') {
            PrependSearchPath(path.substr(1));
        } else {
            AppendSearchPath(path.substr(path[0] == '>' ? 1 : 0));
        }
    }
    LoadPlugins(ListOf(values, "plugin"));
}

PluginManager::~PluginManager() {
    while (!fLoaded.empty()) {
        fLoaded.pop_back();
    }
}

po::options_description PluginManager::ProgramOptions() {
    po::options_description options("Plugins");
    options.add_options()("plugin-search-path,S", po::value<std::vector<std::string>>()->multitoken(),
                          "Directories to look in before those of the dynamic linker. <DIR goes first, and >DIR last.");
    options.add_options()("plugin,P", po::value<std::vector<std::string>>(),
                          "Load libfairmq-plugin-NAME.so, or as p:NAME a plugin that is linked in. May be repeated.");
    return options;
}

const std::string &PluginManager::LibPrefix() {
    static const std::string prefix = "fairmq-plugin-";
    return prefix;
}

void PluginManager::SetSearchPaths(const std::vector<Path> &paths) {
    std::for_each(paths.begin(), paths.end(), Checked);
    fSearchPaths = paths;
}

void PluginManager::AppendSearchPath(const Path &path) {
    fSearchPaths.push_back(Checked(path));
}

void PluginManager::PrependSearchPath(const Path &path) {
    fSearchPaths.insert(fSearchPaths.begin(), Checked(path));
}

const std::vector<Path> &PluginManager::SearchPaths() const {
    return fSearchPaths;
}

Path PluginManager::SearchPluginFile(const std::string &name) const {
    for (const Path &directory : fSearchPaths) {
        for (const std::string &file : FileNames(name)) {
            if (std::error_code ignored; exists(directory / file, ignored)) {
                return directory / file;
            }
        }
    }
    throw PluginNotFound("no " + FileNames(name).front() + " is in the search paths (-S): [" +
                         PropertyHelper::ConvertPropertyToString(fSearchPaths) + "]");
}

void *PluginManager::OpenLibrary(const std::string &name) const {
    std::string causes;
    std::vector<std::string> candidates;
    try {
        candidates.push_back(SearchPluginFile(name));
    } catch (const PluginNotFound &notFound) {
        causes = std::string("; ") + notFound.what();
    }
    const auto files = FileNames(name);
    candidates.insert(candidates.end(), files.begin(), files.end());
    for (const std::string &candidate : candidates) {
        // Lazy and global, since plugins may use one another's symbols.
        if (void *library = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_GLOBAL)) {
            return library;
        }
        causes += std::string("; ") + dlerror();
    }
    throw PluginLoadError("cannot load plugin \"" + name + "\"" + causes);
}

void PluginManager::LoadPlugin(const std::string &prefixedName) {
    const std::string prefix = prefixedName.substr(0, 2);
    const bool isInProgram = prefix == "s:" || prefix == "p:";
    const std::string name = prefixedName.substr(isInProgram || prefix == "d:" ? 2 : 0);
    if (std::any_of(fLoaded.begin(), fLoaded.end(), [&](const Loaded &it) { return it.name == name; })) {
        return;
    }
    Loaded plugin{name, {}, {}, {}};
    if (prefixedName == "s:config") {
        plugin.options.emplace(LibraryOptions(OptionGroup::Config));
        plugin.make = [](PluginServices &it) { return std::make_unique<ConfigPlugin>(it, it.fConfig); };
    } else if (prefixedName == "s:control") {
        plugin.options.emplace(LibraryOptions(OptionGroup::Control));
        plugin.make = [](PluginServices &it) { return std::make_unique<ControlPlugin>(it, it.fConfig, it.fDevice); };
    } else {
        void *library = isInProgram ? RTLD_DEFAULT : OpenLibrary(name);
        auto *make = FindAlias<std::unique_ptr<Plugin>(PluginServices *)>(library, name, "make_" + name + "_plugin");
        if (dlsym(library, ("libfmq_1_has_" + name + "_plugin").c_str()) == nullptr) {
            throw PluginLoadError("cannot load plugin \"" + name +
                                  "\": it was built against FairMQ; rebuild it against libfmq");
        }
        if (const auto options =
                FindAlias<Plugin::ProgOptions()>(library, name, "get_" + name + "_plugin_progoptions")()) {
            plugin.options.emplace(*options);
        }
        plugin.make = [make](PluginServices &it) {
            // It may tell the peers where a channel was bound, so a busy port may move.
            Check(fmq_device_set_addresses_published(it.fDevice.DeviceHandle(), true));
            return make(&it);
        };
    }
    fLoaded.push_back(std::move(plugin));
}

void PluginManager::LoadPlugins(const std::vector<std::string> &names) {
    for (const std::string &name : names) {
        LoadPlugin(name);
    }
}

void PluginManager::EmplacePluginServices(ProgOptions &config, Device &device) {
    fServices = std::make_unique<PluginServices>(config, device);
}

PluginServices &PluginManager::Services() const {
    if (!fServices) {
        throw std::logic_error("the plugins have no device; call EmplacePluginServices first");
    }
    return *fServices;
}

void PluginManager::InstantiatePlugins() {
    for (Loaded &plugin : fLoaded) {
        try {
            if (!plugin.instance) {
                plugin.instance = plugin.make(Services());
            }
        } catch (const std::exception &error) {
            throw PluginInstantiationError("cannot start plugin \"" + plugin.name + "\": " + error.what());
        }
    }
}

void PluginManager::ForEachPlugin(std::function<void(Plugin &)> visit) {
    for (const Loaded &plugin : fLoaded) {
        if (plugin.instance) {
            visit(*plugin.instance);
        }
    }
}

void PluginManager::ForEachPluginProgOptions(std::function<void(po::options_description)> visit) const {
    for (const Loaded &plugin : fLoaded) {
        if (plugin.options) {
            visit(*plugin.options);
        }
    }
}

void PluginManager::WaitForPluginsToReleaseDeviceControl() {
    Services().WaitForReleaseDeviceControl();
}

} // namespace fair::mq
