// A plugin passes each call on to its services, under its own name.

#include <fairmq/Plugin.h>

namespace fair::mq {

Plugin::Plugin(std::string name, Version version, std::string maintainer, std::string homepage,
               PluginServices *services)
    : fName(std::move(name)), fVersion(version), fMaintainer(std::move(maintainer)), fHomepage(std::move(homepage)),
      fServices(services) {
    LOG(debug) << "started plugin " << *this;
}

Plugin::~Plugin() = default;

Plugin::ProgOptions Plugin::NoProgramOptions() {
    return {};
}

const std::string &Plugin::GetName() const {
    return fName;
}

Plugin::Version Plugin::GetVersion() const {
    return fVersion;
}

const std::string &Plugin::GetMaintainer() const {
    return fMaintainer;
}

const std::string &Plugin::GetHomepage() const {
    return fHomepage;
}

bool operator==(const Plugin &left, const Plugin &right) {
    return left.fName == right.fName && left.fVersion == right.fVersion;
}

bool operator!=(const Plugin &left, const Plugin &right) {
    return !(left == right);
}

std::ostream &operator<<(std::ostream &out, const Plugin &plugin) {
    out << "'" << plugin.fName << "', version '" << plugin.fVersion;
    return out << "', maintainer '" << plugin.fMaintainer << "', homepage '" << plugin.fHomepage << "'";
}

State Plugin::ToDeviceState(const std::string &name) {
    return GetState(name);
}

Transition Plugin::ToDeviceStateTransition(const std::string &name) {
    return GetTransition(name);
}

std::string Plugin::ToStr(State state) {
    return GetStateName(state);
}

std::string Plugin::ToStr(Transition transition) {
    return GetTransitionName(transition);
}

void Plugin::TakeDeviceControl() {
    fServices->TakeDeviceControl(fName);
}

void Plugin::StealDeviceControl() {
    fServices->StealDeviceControl(fName);
}

void Plugin::ReleaseDeviceControl() {
    fServices->ReleaseDeviceControl(fName);
}

bool Plugin::ChangeDeviceState(Transition next) {
    return fServices->ChangeDeviceState(fName, next);
}

State Plugin::GetCurrentDeviceState() const {
    return fServices->GetCurrentDeviceState();
}

void Plugin::SubscribeToDeviceStateChange(std::function<void(State)> callback) {
    fServices->SubscribeToDeviceStateChange(fName, std::move(callback));
}

void Plugin::UnsubscribeFromDeviceStateChange() {
    fServices->UnsubscribeFromDeviceStateChange(fName);
}

unsigned long Plugin::GetNumberOfConnectedPeers(const std::string &channelName, int index) {
    return fServices->GetNumberOfConnectedPeers(channelName, index);
}

int Plugin::PropertyExists(const std::string &key) const {
    return fServices->PropertyExists(key);
}

std::vector<std::string> Plugin::GetPropertyKeys() const {
    return fServices->GetPropertyKeys();
}

std::unordered_map<std::string, int> Plugin::GetChannelInfo() const {
    return fServices->GetChannelInfo();
}

std::string Plugin::GetPropertyAsString(const std::string &key) const {
    return fServices->GetPropertyAsString(key);
}

std::string Plugin::GetPropertyAsString(const std::string &key, const std::string &ifNotFound) const {
    return fServices->GetPropertyAsString(key, ifNotFound);
}

Properties Plugin::GetProperties(const std::string &pattern) const {
    return fServices->GetProperties(pattern);
}

Properties Plugin::GetPropertiesStartingWith(const std::string &prefix) const {
    return fServices->GetPropertiesStartingWith(prefix);
}

std::map<std::string, std::string> Plugin::GetPropertiesAsString(const std::string &pattern) const {
    return fServices->GetPropertiesAsString(pattern);
}

std::map<std::string, std::string> Plugin::GetPropertiesAsStringStartingWith(const std::string &prefix) const {
    return fServices->GetPropertiesAsStringStartingWith(prefix);
}

void Plugin::SetProperties(const Properties &properties) {
    fServices->SetProperties(properties);
}

bool Plugin::UpdateProperties(const Properties &properties) {
    return fServices->UpdateProperties(properties);
}

void Plugin::DeleteProperty(const std::string &key) {
    fServices->DeleteProperty(key);
}

void Plugin::SubscribeToPropertyChangeAsString(std::function<void(const std::string &, std::string)> callback) {
    fServices->SubscribeToPropertyChangeAsString(fName, std::move(callback));
}

void Plugin::UnsubscribeFromPropertyChangeAsString() {
    fServices->UnsubscribeFromPropertyChangeAsString(fName);
}

void Plugin::CycleLogConsoleSeverityUp() {
    fServices->CycleLogConsoleSeverityUp();
}

void Plugin::CycleLogConsoleSeverityDown() {
    fServices->CycleLogConsoleSeverityDown();
}

void Plugin::CycleLogVerbosityUp() {
    fServices->CycleLogVerbosityUp();
}

void Plugin::CycleLogVerbosityDown() {
    fServices->CycleLogVerbosityDown();
}

} // namespace fair::mq
