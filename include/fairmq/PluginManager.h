// Finds, loads and owns a device's plugins.

#pragma once

#include <fairmq/Plugin.h>
#include <fairmq/PluginServices.h>
#include <fairmq/Version.h>
#include <fairmq/tools/Strings.h>

#include <boost/dll/import.hpp>
#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <boost/optional.hpp>
#include <boost/program_options.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// Code for FairMQ 1.4 may have an `fs` of its own, and later code may lean on this one.
#if FAIRMQ_VERSION_MINOR >= 5
namespace fs = std::filesystem;
#endif

namespace fair::mq {

// A plugin's library stays loaded until the process ends.
class PluginManager {
  public:
    using PluginFactory = std::unique_ptr<Plugin>(PluginServices &);

    struct BadSearchPath : std::invalid_argument {
        using std::invalid_argument::invalid_argument;
    };
    struct PluginNotFound : std::runtime_error {
        using std::runtime_error::runtime_error;
    };
    struct PluginLoadError : std::runtime_error {
        using std::runtime_error::runtime_error;
    };
    struct PluginInstantiationError : std::runtime_error {
        using std::runtime_error::runtime_error;
    };
    struct ProgramOptionsParseError : std::runtime_error {
        using std::runtime_error::runtime_error;
    };

    PluginManager();
    // Takes the search paths of `-S` from a command line, and loads the plugins of `-P`.
    PluginManager(const std::vector<std::string> &words);
    PluginManager(const PluginManager &) = delete;
    PluginManager &operator=(const PluginManager &) = delete;
    ~PluginManager();

    // Describes `-S` and `-P`.
    static boost::program_options::options_description ProgramOptions();
    static const std::string &LibPrefix();

    // A search path may be missing, but not empty or a file.
    void SetSearchPaths(const std::vector<std::filesystem::path> &paths);
    void AppendSearchPath(const std::filesystem::path &path);
    void PrependSearchPath(const std::filesystem::path &path);
    const std::vector<std::filesystem::path> &SearchPaths() const;

    // The same three, for the paths of Boost.Filesystem that FairMQ 1.4 took.
    template <typename Path, typename = decltype(&Path::generic_path)>
    void SetSearchPaths(const std::vector<Path> &paths) {
        SetSearchPaths({});
        for (const Path &path : paths) {
            AppendSearchPath(path);
        }
    }
    template <typename Path, typename = decltype(&Path::generic_path)> void AppendSearchPath(const Path &path) {
        AppendSearchPath(path.string());
    }
    template <typename Path, typename = decltype(&Path::generic_path)> void PrependSearchPath(const Path &path) {
        PrependSearchPath(path.string());
    }

    // The first `libfairmq-plugin-<name>.so` or `libFairMQPlugin_<name>.so` in the search paths.
    std::filesystem::path SearchPluginFile(const std::string &name) const;

    // `name` or `d:name` is in the search paths, or else where the dynamic linker looks. `p:name` is in a library
    // that the program links, and `s:name` is built in, or exported by the program. Each is loaded once.
    void LoadPlugin(const std::string &name);
    void LoadPlugins(const std::vector<std::string> &names);

    void EmplacePluginServices(ProgOptions &config, Device &device);

    // Makes the plugins, in the order in which they were loaded. Call `EmplacePluginServices` first.
    void InstantiatePlugins();

    void ForEachPlugin(std::function<void(Plugin &)> visit);
    void ForEachPluginProgOptions(std::function<void(boost::program_options::options_description)> visit) const;
    void WaitForPluginsToReleaseDeviceControl();

  private:
    struct Loaded;

    void *OpenLibrary(const std::string &name) const;
    PluginServices &Services() const;

    std::vector<std::filesystem::path> fSearchPaths;
    std::unique_ptr<PluginServices> fServices;
    std::vector<Loaded> fLoaded;
};

} // namespace fair::mq
