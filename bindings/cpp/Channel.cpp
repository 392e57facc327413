// A channel's settings, on their way to and from the C ABI.

#include "Calls.h"

#include <fairmq/Channel.h>

namespace fair::mq {
namespace {

void Put(fmq_config *config, const char *key, const std::string &value) {
    fmq_config_set_string(config, key, value.c_str());
}
void Put(fmq_config *config, const char *key, int value) {
    fmq_config_set_int(config, key, value);
}
void Put(fmq_config *config, const char *key, bool value) {
    fmq_config_set_bool(config, key, value);
}

using Texts = std::map<std::string, std::string>;

void Put(Texts &texts, const char *key, const std::string &value) {
    texts.emplace(key, value);
}
void Put(Texts &texts, const char *key, int value) {
    texts.emplace(key, std::to_string(value));
}
void Put(Texts &texts, const char *key, bool value) {
    texts.emplace(key, value ? "true" : "false");
}

template <typename Place, typename T> void Put(Place &place, const char *key, const std::optional<T> &value) {
    if (value) {
        Put(place, key, *value);
    }
}

// A source that cannot tell a default from a given value leaves the default as not given.
void Assign(std::optional<int> &linger, int value) {
    if (value != linger.value_or(Channel::DefaultLinger)) {
        linger = value;
    }
}

void Assign(std::optional<bool> &autoBind, bool value) {
    if (value != autoBind.value_or(Channel::DefaultAutoBind)) {
        autoBind = value;
    }
}

void Read(std::string &member, const std::string &text) {
    member = text;
}
void Read(int &member, const std::string &text) {
    member = std::stoi(text);
}
void Read(std::optional<int> &member, const std::string &text) {
    Assign(member, std::stoi(text));
}
void Read(std::optional<bool> &member, const std::string &text) {
    Assign(member, text == "true");
}

template <typename T> void Cast(T &member, const Property &value) {
    member = boost::any_cast<T>(value);
}
template <typename T> void Cast(std::optional<T> &member, const Property &value) {
    Assign(member, boost::any_cast<T>(value));
}

} // namespace

template <typename Self, typename Visitor> void Channel::Settings::Each(Self &settings, Visitor visit) {
    visit("type", settings.type);
    visit("method", settings.method);
    visit("address", settings.address);
    visit("transport", settings.transport);
    visit("sndBufSize", settings.sndBufSize);
    visit("rcvBufSize", settings.rcvBufSize);
    visit("sndKernelSize", settings.sndKernelSize);
    visit("rcvKernelSize", settings.rcvKernelSize);
    visit("sndTimeoutMs", settings.sndTimeoutMs);
    visit("rcvTimeoutMs", settings.rcvTimeoutMs);
    visit("linger", settings.linger);
    visit("rateLogging", settings.rateLogging);
    visit("portRangeMin", settings.portRangeMin);
    visit("portRangeMax", settings.portRangeMax);
    visit("autoBind", settings.autoBind);
}

Channel::Channel() = default;
Channel::Channel(Channel &&) noexcept = default;
Channel &Channel::operator=(Channel &&) noexcept = default;
Channel::~Channel() = default;

Channel::Channel(const std::string &name) {
    fSettings.name = name;
}

Channel::Channel(const std::string &type, const std::string &method, const std::string &address)
    : Channel(DefaultName, type, method, address, {}) {}

Channel::Channel(const std::string &name, const std::string &type, std::shared_ptr<TransportFactory> transport)
    : Channel(name, type, DefaultMethod, DefaultAddress, std::move(transport)) {}

Channel::Channel(std::string name, std::string type, std::string method, std::string address,
                 std::shared_ptr<TransportFactory> transport)
    : fTransport(std::move(transport)) {
    fSettings.name = std::move(name);
    fSettings.type = std::move(type);
    fSettings.method = std::move(method);
    fSettings.address = std::move(address);
    if (fTransport) {
        fSettings.transport = TransportName(fTransport->GetType());
        Init();
    }
}

Channel::Channel(const std::string &name, int index, const Properties &properties) {
    fSettings.name = tools::ToString(name, '[', index, ']');
    Settings::Each(fSettings, [&](const char *key, auto &member) {
        const auto found = properties.find(tools::ToString("chans.", name, '.', index, '.', key));
        if (found != properties.end()) {
            Cast(member, found->second);
        }
    });
    UpdateTransport(fSettings.transport);
}

Channel::Channel(const Channel &other) : fSettings(other.fSettings) {}
Channel::Channel(const Channel &other, std::string name) : Channel(other) {
    fSettings.name = std::move(name);
}
Channel &Channel::operator=(const Channel &other) {
    return this == &other ? *this : *this = Channel(other);
}

void Channel::Adopt(fmq_channel *lent, std::shared_ptr<TransportFactory> transport) {
    fSocket = std::make_unique<Socket>(lent, Socket::Ownership::lent, transport.get());
    fTransport = std::move(transport);
    fSettings.name = fSocket->GetProperty("name");
    Refresh();
}

void Channel::Refresh() {
    Settings::Each(fSettings, [&](const char *key, auto &member) { Read(member, GetSocket().GetProperty(key)); });
    fIsValid = fSettings.address != DefaultAddress;
}

void Channel::Describe(fmq_config *settings) const {
    Settings::Each(fSettings, [&](const char *key, const auto &member) { Put(settings, key, member); });
}

Texts Channel::SettingsAsTexts() const {
    Texts texts;
    Settings::Each(fSettings, [&](const char *key, const auto &member) { Put(texts, key, member); });
    return texts;
}

Socket &Channel::ThrowNotOpen() const {
    throw SocketError("channel \"" + fSettings.name +
                      "\" is not open: a copy, or a channel made without a transport, holds only settings");
}

void Channel::Init() {
    fSocket = Factory().CreateSocket(fSettings.type, fSettings.name);
    fSocket->SetSndBufSize(fSettings.sndBufSize);
    fSocket->SetRcvBufSize(fSettings.rcvBufSize);
    fSocket->SetSndKernelSize(fSettings.sndKernelSize);
    fSocket->SetRcvKernelSize(fSettings.rcvKernelSize);
    if (fSettings.linger) {
        fSocket->SetLinger(*fSettings.linger);
    }
}

bool Channel::Bind(const std::string &address) {
    fSettings.method = "bind";
    fSettings.address = address;
    return GetSocket().Bind(address);
}

bool Channel::Connect(const std::string &address) {
    fSettings.method = "connect";
    fSettings.address = address;
    return GetSocket().Connect(address);
}

bool Channel::BindEndpoint(std::string &endpoint) {
    Socket &socket = GetSocket();
    socket.Set("portRangeMin", GetPortRangeMin());
    socket.Set("portRangeMax", GetPortRangeMax());
    // Only this call can tell its caller of a new port.
    socket.Set("autoBind", GetAutoBind());
    const bool isBound = socket.Bind(endpoint);
    socket.Set("autoBind", false);
    if (isBound && tools::StrStartsWith(endpoint, "tcp:")) {
        const std::string bound = socket.GetProperty("address");
        endpoint.replace(endpoint.rfind(':'), std::string::npos, bound, bound.rfind(':'));
    }
    return isBound;
}

bool Channel::Validate() {
    const detail::Arguments settings;
    Describe(settings);
    const fmq_result result = fmq_channel_validate(fSettings.name.c_str(), settings);
    if (result == FMQ_ERROR_CONFIG) {
        throw ChannelConfigurationError(fmq_last_error());
    }
    // A missing address is no fault, since it may come later.
    return fIsValid = result != FMQ_ERROR_NOT_FOUND && detail::Succeeded(result);
}

std::string Channel::GetPrefix() const {
    return fSettings.name.substr(0, fSettings.name.rfind('['));
}

std::string Channel::GetIndex() const {
    const std::string brackets = fSettings.name.substr(GetPrefix().size());
    return brackets.empty() ? "" : brackets.substr(1, brackets.find(']') - 1);
}

void Channel::UpdateRateLogging(int seconds) {
    Edit().rateLogging = seconds;
    if (fSocket) {
        detail::Succeeded(fmq_channel_set(Handle(), "rateLogging", std::to_string(seconds).c_str()));
    }
}

unsigned long Channel::GetNumberOfConnectedPeers() const {
    return fmq_channel_peer_count(Handle());
}

std::ostream &operator<<(std::ostream &stream, const Channel &channel) {
    const auto &it = channel.fSettings;
    return stream << "name: " << it.name << ", type: " << it.type << ", method: " << it.method
                  << ", address: " << it.address;
}

} // namespace fair::mq
