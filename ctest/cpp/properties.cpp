// Properties, their subscribers, and the event manager.

#include "fixtures.h"

#include <fairmq/ProgOptions.h>
#include <fairmq/PropertyOutput.h>

using namespace fair::mq;
using namespace std::string_literals;

namespace {

struct Gain {
    int decibels;
};

std::ostream &operator<<(std::ostream &out, const Gain &gain) {
    return out << gain.decibels << " dB";
}

template <typename T> void CheckKept(const T &value, const char *text) {
    ProgOptions config;
    config.SetProperty("key", value);
    CHECK(config.GetProperty<T>("key") == value);
    CHECK_TEXT(config.GetPropertyAsString("key").c_str(), text);
    CHECK_THROWS(config.GetProperty<Gain>("key"), boost::bad_any_cast, "");
}

} // namespace

CASE(a_property_keeps_its_exact_type, ONCE) {
    CheckKept(-7, "-7");
    CheckKept(7L, "7");
    CheckKept(UINT64_MAX, "18446744073709551615");
    CheckKept(uint8_t{200}, "200");
    CheckKept('x', "x");
    CheckKept(0.1F, "0.1");
    CheckKept(0.1 + 0.2, "0.3");
    CheckKept(false, "false");
    CheckKept(" spaced "s, " spaced ");
    CheckKept("Latin-1 \xb5s"s, "Latin-1 \xb5s");
    CheckKept("cut\0here"s, "cut");
    CheckKept(std::vector<std::string>{"a, b", ""}, "a, b, ");
    CheckKept(std::vector<std::string>{}, "");
    CheckKept(std::vector<bool>{true, false}, "true, false");

    ProgOptions config;
    config.SetProperty("nan", std::nan(""));
    CHECK(std::isnan(config.GetProperty<double>("nan")));
}

CASE(a_property_may_be_of_any_type, ONCE) {
    const auto token = std::make_shared<int>(20);
    {
        ProgOptions config;
        config.SetProperty<std::function<int(int)>>("add", [token](int more) { return *token + more; });
        CHECK_EQ(config.GetProperty<std::function<int(int)>>("add")(22), 42);
        config.SetProperties({{"gain", Gain{3}}});
        CHECK(config.GetPropertyAsString("gain") == "[unidentified_type]");
        PropertyHelper::AddType<Gain>("gain");
        CHECK(tools::ToString(config.GetProperties("ga.n").at("gain")) == "3 dB");
        CHECK(PropertyHelper::GetPropertyInfo(Gain{1}).second == "gain");
        CHECK_EQ(token.use_count(), 2);
    }
    CHECK_EQ(token.use_count(), 1);
}

CASE(a_missing_key_throws_or_gives_the_fallback, ONCE) {
    ProgOptions config;
    config.SetValue("runs", 1);
    CHECK_THROWS(config.GetProperty<int>("run"), PropertyNotFoundError, "\"run\"");
    CHECK_EQ(config.GetProperty("run", 5), 5);
    CHECK_EQ(config.GetValue<int>("run"), 0);
    CHECK(config.GetStringValue("run").empty());
    CHECK(!config.UpdateProperties({{"runs", 2}, {"run", 2}}));
    CHECK_EQ(config.GetValue<int>("runs"), 1);
    CHECK(config.UpdateProperty("runs", 3));
    config.DeleteProperty("runs");
    CHECK_EQ(config.Count("runs"), 0);
}

CASE(c_and_cpp_see_the_same_properties, ONCE) {
    ProgOptions config;
    int heard = 0;
    config.Subscribe<int>("test", [&](const std::string &, int value) { heard = value; });
    CHECK_OK(fmq_config_set_int(config.Handle(), "from-c", 12));
    CHECK_EQ(heard, 12);
    CHECK_EQ(config.GetProperty<int>("from-c"), 12);

    uint64_t segment = 0;
    config.SetProperty<uint16_t>("shm-segment-id", 9);
    CHECK_OK(fmq_config_get_uint(config.Handle(), "shm-segment-id", &segment));
    CHECK_EQ(segment, 9);
}

CASE(subscribers_hear_of_their_type_and_may_set_more, ONCE) {
    ProgOptions config;
    std::string story;
    config.SubscribeAsString("test", [&](std::string key, std::string text) { story += key + "~" + text + " "; });
    config.Subscribe<int>("test", [&](const std::string &key, int value) {
        story += key + "=" + std::to_string(value) + " ";
        config.SetProperty("half", value / 2.0);
    });
    config.SetProperty("whole", 3);
    config.SetProperty("long", 4L);
    config.Unsubscribe<int>("test");
    config.SetProperty("whole", 5);
    config.AddChannel("data", Channel("push", "bind", "ipc://data"));
    config.UnsubscribeAsString("test");
    config.SetProperty("whole", 6);
    CHECK_STRING(story, "whole=3 half~1.5 whole~3 long~4 whole~5 ");
}

CASE(a_subscriber_s_exception_reaches_the_setter, ONCE) {
    ProgOptions config;
    config.Subscribe<int>("test", [](const std::string &, int) { throw std::domain_error("too high"); });
    CHECK_THROWS(config.SetProperty("voltage", 9000), std::domain_error, "too high");
    CHECK_THROWS(config.UpdateProperties({{"voltage", 9001}}), std::domain_error, "too high");
    CHECK_EQ(config.GetProperty<int>("voltage"), 9001);
}

CASE(the_variables_map_follows_the_properties, ONCE) {
    ProgOptions config;
    const auto &map = config.GetVarMap();
    const auto &verbosity = map["verbosity"];
    CHECK(verbosity.defaulted());
    config.SetProperty("verbosity", "low"s);
    config.SetProperty("run", 7U);
    CHECK(verbosity.as<std::string>() == "low" && !verbosity.defaulted());
    CHECK_EQ(map["run"].as<unsigned>(), 7);
    config.DeleteProperty("run");
    CHECK_EQ(map.count("run"), 0);
}

CASE(an_added_channel_becomes_typed_properties, ONCE) {
    ProgOptions config;
    Channel channel("pull", "bind", "ipc://a");
    config.AddChannel("in", channel);
    channel.UpdateLinger(500);
    config.AddChannel("in", channel);
    CHECK_EQ(config.GetChannelInfo().at("in"), 2);
    CHECK_EQ(config.GetProperty<int>("chans.in.1.rcvBufSize"), 1000);
    CHECK(config.GetProperty<bool>("chans.in.1.autoBind"));
    CHECK(config.GetPropertiesAsStringStartingWith("chans.in.0.").at("chans.in.0.type") == "pull");
    CHECK(!fmq_config_is_given(config.Handle(), "chans.in.0.linger"));
    CHECK(fmq_config_is_given(config.Handle(), "chans.in.1.linger"));
    CHECK_THROWS(config.AddChannel("a.b", channel), Channel::ChannelConfigurationError, "\"a.b\"");
}

CASE(events_go_by_type_and_signature, ONCE) {
    struct Spill : Event<std::string &> {};
    struct Trip : Event<std::string &> {};
    EventManager events;
    using Counted = std::function<void(std::string &, int)>;
    const auto tell = [](const char *word) { return Counted([word](std::string &story, int) { story += word; }); };
    events.Subscribe<Spill>("a", tell("replaced "));
    events.Subscribe<Spill>("a", Counted([&](std::string &story, int number) {
                                story += std::to_string(number) + " ";
                                events.Unsubscribe<Spill, int>("b");
                            }));
    events.Subscribe<Spill>("b", tell("removed "));
    events.Subscribe<Spill>("a", std::function([](std::string &story) { story += "bare "; }));
    events.Subscribe<Trip>("a", tell("trip "));
    std::string story;
    events.Emit<Spill>(story, 7);
    events.Emit<Spill>(story);
    CHECK_STRING(story, "7 bare ");
}
