// The command line, and the parsers of channel descriptions.

#include "fixtures.h"

#include <fairmq/JSONParser.h>
#include <fairmq/PluginManager.h>
#include <fairmq/SuboptParser.h>

#include <boost/property_tree/ptree.hpp>

#include <fstream>

using namespace fair::mq;
namespace po = boost::program_options;

namespace {

// With the options that a DeviceRunner has.
struct DeviceOptions : ProgOptions {
    DeviceOptions() {
        PluginManager plugins;
        plugins.LoadPlugins({"s:config", "s:control"});
        plugins.ForEachPluginProgOptions([this](const po::options_description &it) { AddToCmdLineOptions(it); });
    }

    void Parse(std::vector<std::string> words) {
        words.insert(words.begin(), "program");
        ParseAll(words, true);
    }
};

std::string Listing(const Properties &properties) {
    std::string listing;
    for (const auto &[key, value] : properties) {
        const auto [text, type] = PropertyHelper::GetPropertyInfo(value);
        listing += key + " " + type + " " + text + "\n";
    }
    return listing;
}

Properties FromJson(const std::string &channel, const char *id = "sink1") {
    std::ofstream("t.json") << R"({"fairMQOptions": {"devices": [{"id": "sink1", "channels": [)" << channel << "]}]}}";
    return JSONParser("t.json", id);
}

const std::string kClean = "name=data,type=pull,method=bind,address=ipc://a,address=ipc://b,rcvBufSize=50";

} // namespace

CASE(a_program_keeps_its_own_options_that_fairmq_lacks, ONCE) {
    ProgOptions config;
    po::options_description own;
    own.add_options()("directory", po::value<std::string>(), "Where the files go.");
    own.add_options()("peer-timeout", po::value<std::string>()->default_value("500ms"), "For a reply.");
    config.AddToCmdLineOptions(own);
    PluginManager plugins;
    plugins.LoadPlugins({"s:config"});
    plugins.ForEachPluginProgOptions([&](const po::options_description &it) { config.AddToCmdLineOptions(it); });
    config.ParseAll({"program", "--directory", "output", "--fmq-directory", "names"}, false);
    CHECK(config.GetProperty<std::string>("directory") == "output");
    CHECK(config.GetProperty<std::string>("fmq-directory") == "names");
    CHECK(config.GetProperty<std::string>("peer-timeout") == "500ms");
    CHECK_EQ(config.GetProperty<int>("fmq-peer-timeout"), 10);
    CHECK(TransportFactory::CreateTransportFactory("zeromq", "id", &config));
}

CASE(common_options_have_fairmq_s_types, ONCE) {
    DeviceOptions config;
    config.Parse({"--shmid", "77", "--shm-segment-size", "2GiB", "--rate=0.5", "--shm-monitor", "no"});
    CHECK_EQ(config.GetProperty<uint64_t>("shmid"), 77);
    CHECK_EQ(config.GetProperty<size_t>("shm-segment-size"), 1UL << 31);
    CHECK(config.GetProperty<float>("rate") == 0.5F);
    CHECK(!config.GetProperty<bool>("shm-monitor"));
    CHECK_EQ(config.GetProperty<uint16_t>("shm-segment-id"), 0);
    CHECK_EQ(config.GetProperty<int>("catch-signals"), 1);
    CHECK(config.GetProperty<std::string>("control") == "dynamic");
    CHECK_EQ(config.Count("mq-config") + config.Count("help") + config.Count("print-channels"), 0);
    CHECK(fmq_config_is_given(config.Handle(), "shm-segment-size"));
    CHECK(!fmq_config_is_given(config.Handle(), "shm-throw-bad-alloc"));
}

CASE(a_wrong_value_names_its_option, ONCE) {
    DeviceOptions config;
    CHECK_THROWS(config.Parse({"--shm-segment-size", "lots"}), po::error, "--shm-segment-size: \"lots\"");
    CHECK_THROWS(config.Parse({"--shm-segment-id", "70000"}), po::error, "--shm-segment-id");
    CHECK_THROWS(config.Parse({"--shmid=-1"}), po::error, "--shmid");
    CHECK_THROWS(config.Parse({"--id"}), po::error, "--id");
    CHECK_THROWS(config.ParseAll({"program", "--what"}, false), po::unknown_option, "--what");
}

CASE(the_slips_of_start_scripts_are_taken, ONCE) {
    DeviceOptions config;
    config.Parse({"--session", "--transport", "shmem", "--id", "a", "--sess", "x", "--id", "b", "--channel-config",
                  "one", "two", "--channel-config", "three"});
    CHECK(config.GetProperty<std::string>("session") == "--transport");
    CHECK(config.GetProperty<std::string>("transport") == "zeromq");
    CHECK(config.GetProperty<std::string>("id") == "b");
    CHECK_EQ(config.GetProperty<std::vector<std::string>>("channel-config").size(), 3);
}

CASE(a_program_s_own_options_are_boost_s, ONCE) {
    int notified = 0;
    po::options_description own;
    own.add_options()("links,l", po::value<std::vector<short>>(), "")("dry", po::bool_switch(), "");
    own.add_options()("run", po::value<int>(&notified)->required(), "");
    ProgOptions config;
    config.AddToCmdLineOptions(own);
    config.ParseAll({"program", "-l", "1", "-l2"}, false);
    CHECK(config.GetProperty<std::vector<short>>("links") == std::vector<short>({1, 2}));
    CHECK(!config.GetProperty<bool>("dry"));
    CHECK_THROWS(config.Notify(), po::required_option, "--run");

    config.ParseAll({"program", "--run", "9", "--dry"}, false);
    config.Notify();
    CHECK_EQ(notified, 9);
    CHECK_EQ(config.Count("links"), 0);
}

CASE(each_form_of_a_channel_gives_the_same_properties, ONCE) {
    const std::string clean = Listing(SuboptParser({kClean}, "sink1"));
    CHECK_CONTAINS(clean.c_str(), "chans.data.1.address string ipc://b\nchans.data.1.autoBind bool true\n");
    CHECK_CONTAINS(clean.c_str(), "chans.data.0.rcvBufSize int 50\n");
    const auto check = [&](const Properties &parsed) { CHECK_TEXT(Listing(parsed).c_str(), clean.c_str()); };
    check(SuboptParser({"data:type=PULL, method=Bind, address=ipc://a, address=ipc://b, rcvbufsize=50"}, ""));
    check(FromJson(R"({"name": "data", "type": "pull", "method": "bind", "rcvBufSize": "50", // slow
                       "address": "ipc://a", "address": "ipc://b",})"));

    boost::property_tree::ptree channel, device, file, socket;
    for (const char *address : {"ipc://a", "ipc://b"}) {
        socket.put("address", address);
        channel.put_child("sockets", channel.get_child("sockets", {})).push_back({"", socket});
    }
    Properties parsed;
    helper::SubChannelParser(channel, parsed, "data", {{"type", "pull"}, {"method", "bind"}, {"rcvBufSize", 50}});
    check(parsed);

    channel.put("name", "data");
    channel.put("type", "pull");
    channel.put("method", "bind");
    channel.put("rcvBufSize", 50);
    device.put("key", "the \"sink\"");
    device.put_child("channels", {}).push_back({"", channel});
    file.put_child("fairMQOptions.devices", {}).push_back({"", device});
    check(PtreeParser(file, "the \"sink\""));
}

CASE(what_a_parser_fills_in_does_not_count_as_given, ONCE) {
    ProgOptions config;
    const auto isGiven = [&](const char *key) { return fmq_config_is_given(config.Handle(), key); };
    config.SetProperties(SuboptParser({"a:type=push", "b:type=push,linger=9"}, ""));
    CHECK(!isGiven("chans.a.0.linger") && !isGiven("chans.a.0.autoBind") && isGiven("chans.b.0.linger"));
    config.SetProperties({{"chans.a.0.autoBind", true}});
    config.SetProperties(config.GetPropertiesStartingWith("chans."));
    CHECK(!isGiven("chans.a.0.linger") && isGiven("chans.a.0.autoBind"));
}

CASE(a_wrong_description_throws_with_the_cause, ONCE) {
    CHECK_THROWS(SuboptParser({kClean + ",adress=x"}, ""), ParserError, "did you mean \"address\"?");
    CHECK_THROWS(SuboptParser({"name"}, ""), ParserError, "name needs a value");
    CHECK_THROWS(SuboptParser({kClean, kClean}, ""), ParserError, "described twice");
    CHECK_THROWS(FromJson(R"({"name": "data", "rcvBufSize": "10k"})"), ParserError, "t.json:1: rcvBufSize");
    CHECK_THROWS(FromJson("", "sink2"), ParserError, "\"sink1\"");
    CHECK_THROWS(JSONParser("absent.json", "sink1"), ParserError, "absent.json");
}
