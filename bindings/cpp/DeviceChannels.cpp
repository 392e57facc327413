// Keeps a device's fChannels and transports in step with the library's, and hands arriving data to OnData.

#include "Calls.h"
#include "DevicePrivate.h"
#include "PropertyStore.h"

namespace fair::mq {

using namespace detail;

namespace {

std::string PrefixOf(const std::string &name, size_t index) {
    return "chans." + name + "." + std::to_string(index) + ".";
}

// Null if the program has removed the sub-channel, or put another in its place.
Channel *FindOpen(ChannelMap &channels, const std::string &name, size_t index) {
    const auto found = channels.find(name);
    const bool isOpen = found != channels.end() && index < found->second.size() && found->second[index].Handle();
    return isOpen ? &found->second[index] : nullptr;
}

} // namespace

void Device::DevicePrivate::DescribeAssignedChannels() {
    std::unordered_map<std::string, int> counts = device.fConfig->GetChannelInfo();
    for (const auto &[name, subChannels] : device.fChannels) {
        for (const Channel &channel : subChannels) {
            device.AddChannel(name, channel);
            assignedPrefixes.push_back(PrefixOf(name, counts[name]++));
        }
    }
}

void Device::DevicePrivate::AdoptChannels() {
    for (const auto &[name, count] : device.fConfig->GetChannelInfo()) {
        std::vector<Channel> &subChannels = device.fChannels[name];
        subChannels.resize(count);
        for (size_t index = 0; index < subChannels.size(); ++index) {
            fmq_channel *lent = nullptr;
            Check(fmq_device_channel(device.DeviceHandle(), name.c_str(), index, &lent));
            const mq::Transport type = TransportType(fmq_transport_kind(fmq_channel_transport(lent)));
            subChannels[index].Adopt(lent, device.AddTransport(type));
            opened.push_back({name, index, subChannels[index].SettingsAsTexts()});
        }
    }
}

void Device::DevicePrivate::PassOnEdits() {
    for (auto &[name, index, known] : opened) {
        const Channel *channel = FindOpen(device.fChannels, name, index);
        for (const auto &[key, value] : channel ? channel->SettingsAsTexts() : known) {
            if (std::exchange(known[key], value) == value) {
                continue;
            }
            if (key == "address") {
                device.fConfig->SetProperty(PrefixOf(name, index) + key, value);
            } else {
                Check<Channel::ChannelConfigurationError>(
                    fmq_channel_set(channel->Handle(), key.c_str(), value.c_str()));
            }
        }
    }
}

void Device::DevicePrivate::RefreshChannels(bool onlyBound) {
    for (auto &[name, index, known] : opened) {
        Channel *channel = FindOpen(device.fChannels, name, index);
        if (channel && (!onlyBound || channel->GetMethod() == "bind")) {
            channel->Refresh();
            known = channel->SettingsAsTexts();
        }
    }
}

void Device::DevicePrivate::GiveBackChannels() {
    for (auto &entry : device.fChannels) {
        for (Channel &channel : entry.second) {
            if (channel.Handle()) {
                channel.GetSocket().GiveBack();
            }
        }
    }
}

void Device::DevicePrivate::DropChannels() {
    GiveBackChannels();
    opened.clear();
    device.fChannels.clear();
    for (const std::string &prefix : std::exchange(assignedPrefixes, {})) {
        for (const std::string &key : Keys(Snapshot(device.fConfig->Handle(), prefix).get())) {
            device.fConfig->DeleteProperty(key);
        }
    }
    const std::lock_guard lock(transportsMutex);
    device.fTransportFactory.reset();
    device.fTransports.clear();
}

std::shared_ptr<TransportFactory> Device::AddTransport(mq::Transport type) {
    const std::string kind = TransportName(type);
    fmq_transport *lent = nullptr;
    Check<TransportError>(
        fmq_device_transport(DeviceHandle(), type == mq::Transport::DEFAULT ? nullptr : kind.c_str(), &lent));
    const std::lock_guard lock(fDevicePrivate->transportsMutex);
    std::shared_ptr<TransportFactory> &factory = fTransports[TransportType(fmq_transport_kind(lent))];
    if (!factory) {
        factory = std::make_shared<TransportFactory>(lent, fId);
    }
    return factory;
}

TransportFactory &Device::ThrowNoTransport() const {
    throw TransportError("the device has no transport in state " + GetCurrentStateName() +
                         "; make messages and regions from InitTask() on");
}

std::vector<Channel> &Device::FindSubChannelsByHash(std::string_view name) {
    const auto found = fChannels.find(std::string(name));
    if (found == fChannels.end()) {
        ThrowNoChannel(name, 0);
    }
    return found->second;
}

Channel &Device::ThrowNoChannel(std::string_view name, int index) const {
    fmq_channel *lent = nullptr;
    const bool isKnown =
        fmq_device_channel(DeviceHandle(), std::string(name).c_str(), std::max(index, 0), &lent) == FMQ_OK;
    const std::string cause = isKnown ? tools::ToString("fChannels has no ", name, "[", index, "]") : fmq_last_error();
    LOG(error) << cause;
    throw std::out_of_range(cause);
}

unsigned long Device::GetNumberOfConnectedPeers(const std::string &name, int index) {
    // Plugins ask from their own threads, where only the library's table is safe to read.
    fmq_channel *lent = nullptr;
    const bool isKnown = fmq_device_channel(DeviceHandle(), name.c_str(), index, &lent) == FMQ_OK;
    return isKnown ? fmq_channel_peer_count(lent) : GetChannel(name, index).GetNumberOfConnectedPeers();
}

PollerPtr Device::PollerFor(const std::vector<std::string> &names) {
    return GetChannel(names.at(0)).Transport()->CreatePoller(fChannels, names);
}

PollerPtr Device::NewPoller(const std::vector<Channel *> &channels) {
    return channels.at(0)->GetSocket().GetTransport()->CreatePoller(channels);
}

Device::DevicePrivate::Input *Device::DevicePrivate::AddInput(const std::string &name) {
    const auto [entry, isNew] = inputs.try_emplace(name);
    entry->second.device = &device;
    return isNew ? &entry->second : nullptr;
}

void Device::DevicePrivate::PrepareInputs() {
    for (auto &[name, input] : inputs) {
        input.sockets.clear();
        for (Channel &channel : device.FindSubChannels(name)) {
            input.sockets.push_back(&channel.GetSocket());
            Check(fmq_channel_set(channel.Handle(), "rcvTimeoutMs", std::to_string(channel.GetRcvTimeout()).c_str()));
        }
    }
}

void Device::OnData(const std::string &name, InputMsgCallback callback) {
    const auto deliver = [](fmq_device *, fmq_message *lent, size_t index, void *user) {
        auto &input = *static_cast<DevicePrivate::Input *>(user);
        return DevicePrivate::GuardedStage(*input.device, [&] {
            input.sockets.at(index)->fHasMore = fmq_message_has_more(lent);
            MessagePtr message = Message::Take(lent, *input.sockets.at(index)->GetTransport());
            return input.single(message, static_cast<int>(index)) ? FMQ_OK : FMQ_DONE;
        });
    };
    if (DevicePrivate::Input *input = fDevicePrivate->AddInput(name)) {
        input->single = std::move(callback);
        Check(fmq_device_on_data(DeviceHandle(), name.c_str(), deliver, input));
    }
}

void Device::OnData(const std::string &name, InputMultipartCallback callback) {
    const auto deliver = [](fmq_device *, fmq_message *const *lent, size_t count, size_t index, void *user) {
        auto &input = *static_cast<DevicePrivate::Input *>(user);
        const int result = DevicePrivate::GuardedStage(*input.device, [&] {
            TransportFactory &transport = *input.sockets.at(index)->GetTransport();
            for (size_t part = 0; part < count; ++part) {
                input.parts.AddPart(Message::Take(lent[part], transport));
            }
            return input.multipart(input.parts, static_cast<int>(index)) ? FMQ_OK : FMQ_DONE;
        });
        input.parts.Clear();
        return result;
    };
    if (DevicePrivate::Input *input = fDevicePrivate->AddInput(name)) {
        input->multipart = std::move(callback);
        Check(fmq_device_on_parts(DeviceHandle(), name.c_str(), deliver, input));
    }
}

} // namespace fair::mq
