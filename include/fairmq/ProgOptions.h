// A program's properties, and the command line that fills them. The properties live in an fmq_config.

#pragma once

#include <fairlogger/Logger.h>
#include <fairmq/Channel.h>
#include <fairmq/EventManager.h>
#include <fairmq/ProgOptionsFwd.h>
#include <fairmq/Properties.h>
#include <fairmq/tools/Strings.h>

#include <boost/program_options.hpp>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

struct fmq_config;

namespace fair::mq {

struct PropertyNotFoundError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Any thread may use the properties. Types are exact: reading one as another type throws `boost::bad_any_cast`.
class ProgOptions {
  public:
    ProgOptions();
    ProgOptions(const ProgOptions &) = delete;
    ProgOptions &operator=(const ProgOptions &) = delete;
    virtual ~ProgOptions();

    // The same properties, for fmq.h. They are lent for as long as this object exists.
    fmq_config *Handle() const { return fHandle; }

    void AddToCmdLineOptions(boost::program_options::options_description options, bool visible = true);
    boost::program_options::options_description &GetCmdLineOptions();

    // Replaces all properties by those of a command line, whose first word is the program. No subscriber is told.
    void ParseAll(const std::vector<std::string> &words, bool allowUnregistered);
    void ParseAll(int argc, const char *const *argv, bool allowUnregistered = true);

    // Checks required options, and runs the options' notifiers.
    void Notify();

    int Count(const std::string &key) const;
    std::vector<std::string> GetPropertyKeys() const;

    // The number of sub-channels of each channel.
    std::unordered_map<std::string, int> GetChannelInfo() const;

    // Throws `PropertyNotFoundError` for a missing key.
    template <typename T> T GetProperty(const std::string &key) const { return boost::any_cast<T>(Require(key)); }
    template <typename T> T GetProperty(const std::string &key, const T &ifNotFound) const {
        const std::optional<Property> found = Find(key);
        return found ? boost::any_cast<T>(*found) : ifNotFound;
    }
    std::string GetPropertyAsString(const std::string &key) const;
    std::string GetPropertyAsString(const std::string &key, const std::string &ifNotFound) const;

    // These two answer a missing key with a warning and an empty value.
    template <typename T> T GetValue(const std::string &key) const {
        const std::optional<Property> found = FindOrWarn(key);
        return found ? boost::any_cast<T>(*found) : T();
    }
    std::string GetStringValue(const std::string &key) const;

    // `pattern` is a regular expression for the whole key.
    Properties GetProperties(const std::string &pattern) const;
    Properties GetPropertiesStartingWith(const std::string &prefix) const;
    std::map<std::string, std::string> GetPropertiesAsString(const std::string &pattern) const;
    std::map<std::string, std::string> GetPropertiesAsStringStartingWith(const std::string &prefix) const;

    // A view that follows later changes. Do not read it while another thread sets a property.
    const boost::program_options::variables_map &GetVarMap() const;

    template <typename T> void SetProperty(const std::string &key, T value) { Set(key, Property(std::move(value))); }
    template <typename T> int SetValue(const std::string &key, T value) {
        SetProperty(key, std::move(value));
        return 0;
    }
    void SetProperties(const Properties &properties);

    // These change nothing, and return false, unless every key exists.
    template <typename T> bool UpdateProperty(const std::string &key, T value) {
        return Update(key, Property(std::move(value)));
    }
    bool UpdateProperties(const Properties &properties);

    void DeleteProperty(const std::string &key);

    // Describes one more sub-channel of `name` in `chans.*` properties. No subscriber is told.
    void AddChannel(const std::string &name, const Channel &channel);

    // `callback` hears of each property of type `T` that is set, on the thread that sets it, with no lock held.
    template <typename T>
    void Subscribe(const std::string &subscriber, std::function<void(std::string, T)> callback) const {
        Watch(subscriber, typeid(T), [callback](const std::string &key, const Property &value) {
            callback(key, boost::any_cast<std::decay_t<T>>(value));
        });
    }
    template <typename T> void Unsubscribe(const std::string &subscriber) const { Unwatch(subscriber, typeid(T)); }

    // Like `Subscribe`, with the text of a property of any type.
    void SubscribeAsString(const std::string &subscriber, std::function<void(std::string, std::string)> callback) const;
    void UnsubscribeAsString(const std::string &subscriber) const;

    void PrintHelp() const;
    // Logs every property, at severity debug.
    void PrintOptions() const;
    // Prints a line `name:value:type:help` for each option.
    void PrintOptionsRaw() const;

  private:
    friend class DeviceRunner;
    struct CommandLine;
    struct View;

    std::optional<Property> Find(const std::string &key) const;
    std::optional<Property> FindOrWarn(const std::string &key) const;
    Property Require(const std::string &key) const;
    void Set(const std::string &key, Property value);
    bool Update(const std::string &key, Property value);
    void Watch(const std::string &subscriber, const std::type_info &type,
               std::function<void(const std::string &, const Property &)> callback) const;
    void Unwatch(const std::string &subscriber, const std::type_info &type) const;
    void WarnOfIgnoredWords() const;

    std::unique_ptr<CommandLine> fCommandLine;
    std::shared_ptr<View> fView;
    fmq_config *fHandle = nullptr;
};

} // namespace fair::mq
