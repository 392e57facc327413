// Reading, setting and following properties. CommandLine.cpp has the rest of ProgOptions.

#include "Calls.h"
#include "Catcher.h"
#include "LibraryOptions.h"
#include "ProgOptionsState.h"
#include "PropertyStore.h"

#include <boost/regex.hpp>

namespace fair::mq {

using namespace detail;

namespace {

using Watcher = std::function<void(const std::string &, const Property &)>;

// The number puts it before the user's subscribers, who may read the view.
constexpr const char *kViewSubscriber = "-1 fairmq.view";

thread_local int tQuietScopes = 0;

std::string TextOf(const Property &property) {
    return PropertyHelper::GetPropertyInfo(property).first;
}

std::map<std::string, std::string> TextsOf(const Properties &properties) {
    std::map<std::string, std::string> texts;
    for (const auto &[key, value] : properties) {
        texts.emplace_hint(texts.end(), key, TextOf(value));
    }
    return texts;
}

// Subscribers of one type are told before those of texts, which the leading numbers see to.
std::string TypedName(const std::string &subscriber, const std::type_info &type) {
    return std::string("1 ") + type.name() + " " + subscriber;
}

std::string TextName(const std::string &subscriber) {
    return "2 " + subscriber;
}

void AddWatcher(fmq_config *config, const std::string &name, Watcher watcher) {
    const auto tell = [](const char *key, const fmq_config *change, void *user) {
        Guarded([&] {
            if (tQuietScopes == 0) {
                (*static_cast<Watcher *>(user))(key, *Load(change, key));
            }
            return FMQ_OK;
        });
    };
    Check(fmq_config_subscribe(config, name.c_str(), tell, new Watcher(std::move(watcher)), Delete<Watcher>));
}

// The parsers fill in every key of a sub-channel, and a C++ map cannot say which of them were given.
bool IsFilledIn(const Properties &properties, const std::string &key, const Property &value) {
    const size_t end = key.rfind('.') + 1;
    if (key.rfind("chans.", 0) != 0 || properties.count(key.substr(0, end) + "portRangeMax") == 0) {
        return false;
    }
    const std::string setting = key.substr(end) + "=" + TextOf(value);
    return setting == "linger=" + TextOf(Channel::DefaultLinger) ||
           setting == "autoBind=" + TextOf(Channel::DefaultAutoBind);
}

// Calls `fmq_config_merge` or `fmq_config_update`, and passes on what a subscriber throws.
bool Apply(fmq_result (*apply)(fmq_config *, const fmq_config *), fmq_config *config, const Properties &properties) {
    const OwnedConfig changes = NewConfig();
    for (const auto &[key, value] : properties) {
        Store(changes.get(), key, value);
        if (IsFilledIn(properties, key, value) && !fmq_config_is_given(config, key.c_str())) {
            Check(fmq_config_mark_default(changes.get(), key.c_str()));
        }
    }
    const Catcher catcher;
    const fmq_result result = apply(config, changes.get());
    catcher.Rethrow();
    if (result == FMQ_ERROR_NOT_FOUND) {
        LOG(debug) << fmq_last_error();
        return false;
    }
    Check(result);
    return true;
}

} // namespace

Quiet::Quiet() {
    ++tQuietScopes;
}

Quiet::~Quiet() {
    --tQuietScopes;
}

void ProgOptions::View::Refresh(const fmq_config *config, const std::string &prefix) {
    const std::lock_guard lock(mutex);
    if (!map) {
        return;
    }
    const OwnedConfig now = Snapshot(config, prefix);
    for (auto entry = map->lower_bound(prefix); entry != map->end() && entry->first.rfind(prefix, 0) == 0;) {
        const bool exists = fmq_config_type(now.get(), entry->first.c_str()) != FMQ_TYPE_NONE;
        entry = exists ? std::next(entry) : map->erase(entry);
    }
    for (const auto &[key, value] : LoadAll(now.get())) {
        const bool isDefault = !fmq_config_is_given(now.get(), key.c_str());
        map->insert_or_assign(key, boost::program_options::variable_value(value, isDefault));
    }
}

ProgOptions::ProgOptions() : fCommandLine(std::make_unique<CommandLine>()), fView(std::make_shared<View>()) {
    OwnedConfig config = NewConfig();
    fHandle = config.get();
    AddToCmdLineOptions(LibraryOptions(OptionGroup::General));
    ParseAll({}, false);
    config.release();
}

ProgOptions::~ProgOptions() {
    fmq_config_free(fHandle);
}

std::optional<Property> ProgOptions::Find(const std::string &key) const {
    return Load(Snapshot(fHandle, key).get(), key);
}

std::optional<Property> ProgOptions::FindOrWarn(const std::string &key) const {
    std::optional<Property> found = Find(key);
    if (!found) {
        LOG(warn) << "there is no property \"" << key << "\"; using an empty value";
    }
    return found;
}

Property ProgOptions::Require(const std::string &key) const {
    if (std::optional<Property> found = Find(key)) {
        return std::move(*found);
    }
    throw PropertyNotFoundError("there is no property \"" + key + "\"");
}

int ProgOptions::Count(const std::string &key) const {
    return fmq_config_type(fHandle, key.c_str()) != FMQ_TYPE_NONE;
}

std::vector<std::string> ProgOptions::GetPropertyKeys() const {
    return Keys(fHandle);
}

std::unordered_map<std::string, int> ProgOptions::GetChannelInfo() const {
    using Counts = std::unordered_map<std::string, int>;
    const auto add = [](const char *name, size_t count, void *counts) {
        Guarded([&] {
            static_cast<Counts *>(counts)->emplace(name, count);
            return FMQ_OK;
        });
    };
    Counts counts;
    const Catcher catcher;
    Check(fmq_config_list_channels(fHandle, add, &counts));
    catcher.Rethrow();
    return counts;
}

std::string ProgOptions::GetPropertyAsString(const std::string &key) const {
    return TextOf(Require(key));
}

std::string ProgOptions::GetPropertyAsString(const std::string &key, const std::string &ifNotFound) const {
    const std::optional<Property> found = Find(key);
    return found ? TextOf(*found) : ifNotFound;
}

std::string ProgOptions::GetStringValue(const std::string &key) const {
    return TextOf(FindOrWarn(key).value_or(std::string()));
}

Properties ProgOptions::GetProperties(const std::string &pattern) const {
    const boost::regex wanted(pattern);
    const OwnedConfig now = Snapshot(fHandle, "");
    Properties found;
    for (const std::string &key : Keys(now.get())) {
        if (boost::regex_match(key, wanted)) {
            found.emplace_hint(found.end(), key, *Load(now.get(), key));
        }
    }
    if (found.empty()) {
        LOG(warn) << "no property matches \"" << pattern << "\"";
    }
    return found;
}

Properties ProgOptions::GetPropertiesStartingWith(const std::string &prefix) const {
    return LoadAll(Snapshot(fHandle, prefix).get());
}

std::map<std::string, std::string> ProgOptions::GetPropertiesAsString(const std::string &pattern) const {
    return TextsOf(GetProperties(pattern));
}

std::map<std::string, std::string> ProgOptions::GetPropertiesAsStringStartingWith(const std::string &prefix) const {
    return TextsOf(GetPropertiesStartingWith(prefix));
}

const boost::program_options::variables_map &ProgOptions::GetVarMap() const {
    const std::lock_guard lock(fView->mutex);
    if (!fView->map) {
        using Follower = std::pair<std::shared_ptr<View>, const fmq_config *>;
        const auto follow = [](const char *key, const fmq_config *, void *user) {
            Guarded([&] {
                const auto &[view, config] = *static_cast<Follower *>(user);
                view->Refresh(config, key);
                return FMQ_OK;
            });
        };
        Check(fmq_config_subscribe(fHandle, kViewSubscriber, follow, new Follower(fView, fHandle), Delete<Follower>));
        fView->map.emplace();
        fView->Refresh(fHandle, "");
    }
    return *fView->map;
}

void ProgOptions::Set(const std::string &key, Property value) {
    const Catcher catcher;
    Store(fHandle, key, std::move(value));
    catcher.Rethrow();
}

bool ProgOptions::Update(const std::string &key, Property value) {
    return UpdateProperties({{key, std::move(value)}});
}

void ProgOptions::SetProperties(const Properties &properties) {
    Apply(fmq_config_merge, fHandle, properties);
}

bool ProgOptions::UpdateProperties(const Properties &properties) {
    return Apply(fmq_config_update, fHandle, properties);
}

void ProgOptions::DeleteProperty(const std::string &key) {
    Check(fmq_config_delete(fHandle, key.c_str()));
    fView->Refresh(fHandle, key);
}

void ProgOptions::AddChannel(const std::string &name, const Channel &channel) {
    const OwnedConfig settings = NewConfig();
    channel.Describe(settings.get());
    const Quiet quiet;
    Check<Channel::ChannelConfigurationError>(fmq_config_add_channel(fHandle, name.c_str(), settings.get()));
}

void ProgOptions::Watch(const std::string &subscriber, const std::type_info &type, Watcher callback) const {
    AddWatcher(fHandle, TypedName(subscriber, type), [&type, callback](const std::string &key, const Property &value) {
        if (value.type() == type) {
            callback(key, value);
        }
    });
}

void ProgOptions::Unwatch(const std::string &subscriber, const std::type_info &type) const {
    Check(fmq_config_unsubscribe(fHandle, TypedName(subscriber, type).c_str()));
}

void ProgOptions::SubscribeAsString(const std::string &subscriber,
                                    std::function<void(std::string, std::string)> callback) const {
    AddWatcher(fHandle, TextName(subscriber),
               [callback](const std::string &key, const Property &value) { callback(key, TextOf(value)); });
}

void ProgOptions::UnsubscribeAsString(const std::string &subscriber) const {
    Check(fmq_config_unsubscribe(fHandle, TextName(subscriber).c_str()));
}

} // namespace fair::mq
