// A plugin that reads and changes the options of fairmq-bsampler.

#include <fairmq/Plugin.h>

namespace {

struct Site : fair::mq::Plugin {
    Site(const std::string &name, Version version, const std::string &maintainer, const std::string &homepage,
         fair::mq::PluginServices *services)
        : Plugin(name, version, maintainer, homepage, services) {
        SetProperty<std::string>("out-channel", "renamed");
        SetProperty<size_t>("msg-size", 2 * GetProperty<size_t>("msg-size"));
    }
};

} // namespace

REGISTER_FAIRMQ_PLUGIN(Site, site, (fair::mq::Plugin::Version{1, 0, 0}), "", "", fair::mq::Plugin::NoProgramOptions)
