// The library has the names, defaults and help texts, and reads the values. This file gives each its C++ type.

#include "LibraryOptions.h"

#include "Calls.h"
#include "Catcher.h"
#include "PropertyStore.h"

#include <boost/program_options/value_semantic.hpp>

#include <algorithm>
#include <set>
#include <string_view>

namespace fair::mq::detail {
namespace {

namespace po = boost::program_options;

constexpr const char *kTitles[] = {"General", "Every device", "Control"};

OptionGroup GroupOf(std::string_view name) {
    static const std::set<std::string_view> general{"help",      "version", "severity",    "file-severity",
                                                    "verbosity", "color",   "log-to-file", "print-options"};
    if (name == "control" || name == "catch-signals") {
        return OptionGroup::Control;
    }
    return general.count(name) > 0 ? OptionGroup::General : OptionGroup::Config;
}

// A value of type `T` whose text the library reads, as a `Wide`, so that C and C++ programs take the same words.
template <typename T, typename Wide> class LibraryValue : public po::typed_value<T> {
  public:
    using Getter = fmq_result (*)(const fmq_config *, const char *, Wide *);

    LibraryValue(const char *name, const char *defaultText, Getter get)
        : po::typed_value<T>(nullptr), fFlag(std::string("--") + name), fGet(get) {
        if (defaultText != nullptr) {
            this->default_value(Read(defaultText), defaultText);
        }
    }

    void xparse(boost::any &value, const std::vector<std::string> &words) const override {
        po::validators::check_first_occurrence(value);
        value = Read(po::validators::get_single_string(words));
    }

  private:
    T Read(const std::string &text) const {
        const OwnedConfig config = NewConfig();
        Store(config.get(), fFlag, text);
        Wide value{};
        if (fGet(config.get(), fFlag.c_str(), &value) != FMQ_OK) {
            throw po::error(fmq_last_error());
        }
        if (std::is_integral_v<T> && static_cast<Wide>(static_cast<T>(value)) != value) {
            throw po::invalid_option_value(text);
        }
        return static_cast<T>(value);
    }

    std::string fFlag;
    Getter fGet;
};

// The description that gets it owns it.
po::value_semantic *NewSemantic(const char *name, uint32_t kind, const char *defaultText) {
    switch (kind) {
    case FMQ_OPTION_FLAG:
        return po::value<bool>()->implicit_value(true);
    case FMQ_OPTION_BOOL:
        return new LibraryValue<bool, bool>(name, defaultText, fmq_config_get_bool);
    case FMQ_OPTION_INT32:
        return new LibraryValue<int, int64_t>(name, defaultText, fmq_config_get_int);
    case FMQ_OPTION_INT64:
        return new LibraryValue<int64_t, int64_t>(name, defaultText, fmq_config_get_int);
    case FMQ_OPTION_UINT16:
        return new LibraryValue<uint16_t, uint64_t>(name, defaultText, fmq_config_get_uint);
    case FMQ_OPTION_UINT64:
        return new LibraryValue<uint64_t, uint64_t>(name, defaultText, fmq_config_get_uint);
    case FMQ_OPTION_BYTES:
        return new LibraryValue<size_t, size_t>(name, defaultText, fmq_config_get_bytes);
    case FMQ_OPTION_FLOAT:
        return new LibraryValue<float, double>(name, defaultText, fmq_config_get_float);
    case FMQ_OPTION_LIST:
        return po::value<std::vector<std::string>>()->multitoken()->composing();
    default:
        return defaultText == nullptr ? po::value<std::string>() : po::value<std::string>()->default_value(defaultText);
    }
}

struct Group {
    OptionGroup which;
    po::options_description options;
    std::set<std::string> displaced{}; // These get "fmq-" in front.
};

void AddOption(const char *name, uint32_t kind, const char *defaultText, const char *help, void *user) {
    Guarded([&] {
        auto &[which, options, displaced] = *static_cast<Group *>(user);
        if (GroupOf(name) != which) {
            return FMQ_OK;
        }
        if (const std::string word = name; word == "help" || word == "version") {
            options.add_options()((word + "," + word.front()).c_str(), help);
        } else {
            const std::string flag = displaced.count(word) > 0 ? "fmq-" + word : word;
            options.add_options()(flag.c_str(), NewSemantic(flag.c_str(), kind, defaultText), help);
        }
        return FMQ_OK;
    });
}

po::options_description List(OptionGroup group, std::set<std::string> displaced) {
    Group filled{group, po::options_description(kTitles[static_cast<int>(group)]), std::move(displaced)};
    const Catcher catcher;
    Check(fmq_options_list(AddOption, &filled));
    catcher.Rethrow();
    return filled.options;
}

bool Has(const po::options_description &options, const std::string &name) {
    return std::any_of(options.options().begin(), options.options().end(),
                       [&](const auto &option) { return option->long_name() == name; });
}

} // namespace

po::options_description LibraryOptions(OptionGroup group) {
    return List(group, {});
}

po::options_description MakingWayFor(const po::options_description &present, const po::options_description &added) {
    std::set<std::string> displaced;
    for (const char *name : {"directory", "peer-timeout"}) {
        if (Has(present, name)) {
            displaced.insert(name);
        }
    }
    const bool areTheLibrarys = Has(added, "network-interface");
    return areTheLibrarys && !displaced.empty() ? List(OptionGroup::Config, displaced) : added;
}

void AddBuiltinOptions(const char *device, po::options_description &options) {
    Group filled{OptionGroup::Config, po::options_description()};
    const Catcher catcher;
    Check(fmq_builtin_options(device, AddOption, &filled));
    catcher.Rethrow();
    for (const auto &option : filled.options.options()) {
        options.add(option);
    }
}

} // namespace fair::mq::detail
