// Six C++ types stand for the library's own. A value of any other type is a host value, which keeps its type.

#include "PropertyStore.h"

#include "Calls.h"
#include "Catcher.h"

#include <boost/lexical_cast/try_lexical_convert.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace fair::mq::detail {
namespace {

// "fairmq" in ASCII.
constexpr uint64_t kHostTag = 0x666169726d71;

// The text is made at once, so that the library never runs the user's `operator<<`.
struct HostValue {
    Property value;
    std::string text;
};

void *CloneHost(const void *host) noexcept {
    void *clone = nullptr;
    Guarded([&] {
        clone = new HostValue(*static_cast<const HostValue *>(host));
        return FMQ_OK;
    });
    return clone;
}

size_t PrintHost(const void *host, char *buffer, size_t size) noexcept {
    return std::snprintf(buffer, size, "%s", static_cast<const HostValue *>(host)->text.c_str());
}

template <typename T> bool ParseAs(const Property &like, const char *text, Property &parsed) {
    T number{};
    // Boost would wrap a negative number round.
    if (like.type() != typeid(T) || (std::is_unsigned_v<T> && text[0] == '-') ||
        !boost::conversion::try_lexical_convert(text, number)) {
        return false;
    }
    parsed = number;
    return true;
}

template <typename... T> bool ParseAsOneOf(const Property &like, const char *text, Property &parsed) {
    return (ParseAs<T>(like, text, parsed) || ...);
}

void *ParseHost(const void *like, const char *text) noexcept {
    void *host = nullptr;
    Guarded([&] {
        if (Property parsed;
            ParseAsOneOf<short, unsigned short, unsigned, long, long long, unsigned long long, float, long double>(
                static_cast<const HostValue *>(like)->value, text, parsed)) {
            host = new HostValue{parsed, PropertyHelper::GetPropertyInfo(parsed).first};
        }
        return FMQ_OK;
    });
    return host;
}

bool HasNoZero(const std::string &text) {
    return text.find('\0') == std::string::npos;
}

// False if the value has no native form, as with a text that is not UTF-8.
bool StoreNative(fmq_config *config, const char *key, const Property &value) {
    fmq_result result = FMQ_ERROR_INVALID;
    if (const auto *text = boost::any_cast<std::string>(&value); text && HasNoZero(*text)) {
        result = fmq_config_set_string(config, key, text->c_str());
    } else if (const auto *flag = boost::any_cast<bool>(&value)) {
        result = fmq_config_set_bool(config, key, *flag);
    } else if (const auto *whole = boost::any_cast<int>(&value)) {
        result = fmq_config_set_int(config, key, *whole);
    } else if (const auto *count = boost::any_cast<uint64_t>(&value)) {
        result = fmq_config_set_uint(config, key, *count);
    } else if (const auto *real = boost::any_cast<double>(&value); real && !std::isnan(*real)) {
        result = fmq_config_set_float(config, key, *real);
    } else if (const auto *list = boost::any_cast<std::vector<std::string>>(&value);
               list && std::all_of(list->begin(), list->end(), HasNoZero)) {
        result = fmq_config_set_list(config, key, CStrings(*list).data(), list->size());
    }
    return result == FMQ_OK;
}

template <typename T>
T Read(fmq_result (*get)(const fmq_config *, const char *, T *), const fmq_config *config, const char *key) {
    T value{};
    Check(get(config, key, &value));
    return value;
}

using Lister = fmq_result (*)(const fmq_config *, const char *, fmq_text_fn, void *);

std::vector<std::string> Collect(Lister list, const fmq_config *config, const char *argument) {
    const auto append = [](const char *text, void *texts) {
        Guarded([&] {
            static_cast<std::vector<std::string> *>(texts)->emplace_back(text);
            return FMQ_OK;
        });
    };
    std::vector<std::string> texts;
    const Catcher catcher;
    Check(list(config, argument, append, &texts));
    catcher.Rethrow();
    return texts;
}

} // namespace

OwnedConfig NewConfig() {
    fmq_config *config = nullptr;
    Check(fmq_config_new(&config));
    OwnedConfig owned(config, fmq_config_free);
    Check(fmq_config_parse_host(config, kHostTag, ParseHost));
    return owned;
}

OwnedConfig Snapshot(const fmq_config *config, const std::string &prefix) {
    fmq_config *copy = nullptr;
    Check(fmq_config_copy(config, prefix.c_str(), &copy));
    return {copy, fmq_config_free};
}

std::vector<const char *> CStrings(const std::vector<std::string> &texts) {
    std::vector<const char *> pointers;
    for (const std::string &text : texts) {
        pointers.push_back(text.c_str());
    }
    return pointers;
}

std::vector<std::string> Keys(const fmq_config *config) {
    return Collect(fmq_config_list_keys, config, "");
}

void Store(fmq_config *config, const std::string &key, Property value) {
    if (!StoreNative(config, key.c_str(), value)) {
        std::string text = PropertyHelper::GetPropertyInfo(value).first;
        auto *host = new HostValue{std::move(value), std::move(text)};
        Check(fmq_config_set_host(config, key.c_str(), host, kHostTag, CloneHost, Delete<HostValue>, PrintHost));
    }
}

std::optional<Property> Load(const fmq_config *config, const std::string &name) {
    const char *key = name.c_str();
    switch (fmq_config_type(config, key)) {
    case FMQ_TYPE_NONE:
        return std::nullopt;
    case FMQ_TYPE_BOOL:
        return Property(Read(fmq_config_get_bool, config, key));
    case FMQ_TYPE_INT: {
        const int64_t whole = Read(fmq_config_get_int, config, key);
        return whole == static_cast<int>(whole) ? Property(static_cast<int>(whole)) : Property(whole);
    }
    case FMQ_TYPE_UINT:
        return Property(Read(fmq_config_get_uint, config, key));
    case FMQ_TYPE_FLOAT:
        return Property(Read(fmq_config_get_float, config, key));
    case FMQ_TYPE_LIST:
        return Property(Collect(fmq_config_get_list, config, key));
    case FMQ_TYPE_HOST: {
        const Catcher catcher;
        if (void *clone = nullptr; fmq_config_get_host(config, key, kHostTag, &clone) == FMQ_OK) {
            return std::move(std::unique_ptr<HostValue>(static_cast<HostValue *>(clone))->value);
        }
        catcher.Rethrow();
        break;
    }
    }
    // A text, or a value of some other host.
    return Property(TakeText(Read(fmq_config_get_string, config, key)));
}

Properties LoadAll(const fmq_config *config) {
    Properties properties;
    for (const std::string &key : Keys(config)) {
        properties.emplace_hint(properties.end(), key, *Load(config, key));
    }
    return properties;
}

} // namespace fair::mq::detail
