// The library reads every description of channels. A property tree goes to it as JSON.

#include <fairmq/JSONParser.h>
#include <fairmq/SuboptParser.h>

#include "Calls.h"
#include "PropertyStore.h"

#include <boost/property_tree/json_parser.hpp>
#include <boost/property_tree/ptree.hpp>

namespace fair::mq {

using namespace detail;
using boost::property_tree::ptree;

namespace {

template <typename Parser, typename... Args> Properties Parse(Parser parse, Args... arguments) {
    const OwnedConfig config = NewConfig();
    if (parse(config.get(), arguments...) != FMQ_OK) {
        throw ParserError(fmq_last_error());
    }
    return LoadAll(config.get());
}

// A tree does not know its lists, so the keys tell: Boost's own writer would turn an empty list into a text.
void WriteJson(std::ostream &out, const ptree &tree, const std::string &key) {
    using boost::property_tree::json_parser::create_escapes;
    const bool isList = key == "devices" || key == "channels" || key == "sockets";
    if (!isList && !key.empty() && tree.empty()) {
        out << '"' << create_escapes(tree.data()) << '"';
        return;
    }
    out << (isList ? '[' : '{');
    for (const auto &[name, child] : tree) {
        out << (isList ? "" : '"' + create_escapes(name) + "\":");
        WriteJson(out, child, isList ? "" : name);
        // The library allows a comma after the last.
        out << ',';
    }
    out << (isList ? ']' : '}');
}

ptree Holding(const std::string &key, const ptree &child) {
    ptree parent;
    parent.push_back({key, child});
    return parent;
}

} // namespace

Properties SuboptParser(const std::vector<std::string> &channelConfig, const std::string & /*deviceId*/) {
    return Parse(fmq_config_parse_channels, CStrings(channelConfig).data(), channelConfig.size());
}

Properties JSONParser(const std::string &filename, const std::string &deviceId) {
    return Parse(fmq_config_read_json, filename.c_str(), deviceId.c_str());
}

Properties PtreeParser(const ptree &tree, const std::string &deviceId) {
    std::ostringstream json;
    WriteJson(json, tree, "");
    return Parse(fmq_config_parse_json, json.str().c_str(), deviceId.c_str());
}

Properties helper::DeviceParser(const ptree &tree, const std::string &deviceId) {
    return PtreeParser(Holding("fairMQOptions", tree), deviceId);
}

void helper::ChannelParser(const ptree &tree, Properties &properties) {
    const std::string id = tree.get("key", tree.get("id", ""));
    properties.merge(DeviceParser(Holding("devices", Holding("", tree)), id));
}

void helper::SubChannelParser(const ptree &tree, Properties &properties, const std::string &channelName,
                              const Properties &commonProperties) {
    ptree channel = Holding("sockets", tree.get_child("sockets", ptree()));
    channel.put("name", channelName);
    for (const auto &[key, value] : commonProperties) {
        channel.put(key, PropertyHelper::ConvertPropertyToString(value));
    }
    ChannelParser(Holding("channels", Holding("", channel)), properties);
}

} // namespace fair::mq
