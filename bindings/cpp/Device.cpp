// A device's stages, states and properties. DeviceChannels.cpp has its channels and transports.

#include "Calls.h"
#include "DevicePrivate.h"

#include <fairmq/tools/Exceptions.h>

#include <iostream>
#include <limits>

namespace fair::mq {

using namespace detail;

namespace {

// The number puts it after the user's subscribers, who may edit channels.
constexpr const char *kEditsSubscriber = "9223372036854775806 fairmq.edits";

fmq_device *NewDevice() {
    fmq_device *device = nullptr;
    Check(fmq_device_new(&device));
    return device;
}

} // namespace

template <void (Device::*Stage)()> int Device::DevicePrivate::Call(fmq_device *, void *user) {
    auto &device = *static_cast<Device *>(user);
    // A subscriber of properties or transitions has no way of its own to fail the device.
    if (Catcher::HasCaught()) {
        return FMQ_ERROR_CALLBACK;
    }
    return GuardedStage(device, [&] {
        (device.*Stage)();
        return FMQ_OK;
    });
}

Device::Device() : Device(nullptr, {0, 0, 0}) {}

Device::Device(tools::Version version) : Device(nullptr, version) {}

Device::Device(ProgOptions &config, tools::Version version) : Device(&config, version) {}

Device::Device(ProgOptions *config, tools::Version version)
    : fDeviceHandle(NewDevice(), fmq_device_free), fInternalConfig(config ? nullptr : new ProgOptions),
      fConfig(config ? config : fInternalConfig.get()), fStateMachine(fmq_device_machine(DeviceHandle())),
      fDevicePrivate(std::make_unique<DevicePrivate>(*this, version)) {
    PassOnConfig();
    const auto step = [](fmq_device *, void *user) {
        auto &device = *static_cast<Device *>(user);
        return DevicePrivate::GuardedStage(device, [&] { return device.ConditionalRun() ? FMQ_OK : FMQ_DONE; });
    };
    const auto logRates = [](fmq_device *handle, void *user) {
        bool &wantsLines = static_cast<Device *>(user)->fDevicePrivate->wantsRateLines;
        wantsLines = false;
        DevicePrivate::Call<&Device::LogSocketRates>(handle, user);
        return wantsLines ? FMQ_OK : FMQ_DONE;
    };
    const std::pair<uint32_t, fmq_stage_fn> stages[] = {
        {FMQ_STAGE_INIT, DevicePrivate::Call<&Device::AtInit>},
        {FMQ_STAGE_CHANNELS_CREATED, DevicePrivate::Call<&Device::AtChannelsCreated>},
        {FMQ_STAGE_BIND, DevicePrivate::Call<&Device::AtBind>},
        {FMQ_STAGE_CONNECT, DevicePrivate::Call<&Device::AtConnect>},
        {FMQ_STAGE_INIT_TASK, DevicePrivate::Call<&Device::InitTask>},
        {FMQ_STAGE_PRE_RUN, DevicePrivate::Call<&Device::AtPreRun>},
        {FMQ_STAGE_CONDITIONAL_RUN, step},
        {FMQ_STAGE_RUN, DevicePrivate::Call<&Device::Run>},
        {FMQ_STAGE_POST_RUN, DevicePrivate::Call<&Device::PostRun>},
        {FMQ_STAGE_RESET_TASK, DevicePrivate::Call<&Device::ResetTask>},
        {FMQ_STAGE_RESET, DevicePrivate::Call<&Device::AtReset>},
        {FMQ_STAGE_LOG_RATES, logRates},
    };
    for (const auto &[stage, callback] : stages) {
        Check(fmq_device_on(DeviceHandle(), stage, callback, this));
    }
    SubscribeToStateChange(kEditsSubscriber, [this](State state) {
        if (state == State::Binding || state == State::Connecting) {
            fDevicePrivate->PassOnEdits();
        }
    });
}

Device::~Device() {
    fDevicePrivate->GiveBackChannels();
}

void Device::AtInit() {
    fId = fConfig->GetPropertyAsString("id", DefaultId);
    Init();
    if (fId != fConfig->GetPropertyAsString("id", DefaultId)) {
        fConfig->SetProperty("id", fId); // So that the sockets' identities have it.
    }
    PassOnConfig();
    fDevicePrivate->DescribeAssignedChannels();
}

void Device::AtChannelsCreated() {
    fTransportFactory = AddTransport(mq::Transport::DEFAULT);
    fDevicePrivate->AdoptChannels();
}

void Device::AtBind() {
    fDevicePrivate->RefreshChannels(true);
    Bind();
}

void Device::AtConnect() {
    fDevicePrivate->RefreshChannels(false);
    Connect();
}

void Device::AtPreRun() {
    PreRun();
    fDevicePrivate->PrepareInputs();
}

void Device::AtReset() {
    const tools::CallOnDestruction drop([this] { fDevicePrivate->DropChannels(); });
    Reset();
}

void Device::LogSocketRates() {
    fDevicePrivate->wantsRateLines = true;
}

void Device::RunStateMachine() {
    StateMachine::RunOrThrow([this] { return fmq_device_run(DeviceHandle()); });
}

void Device::ChangeStateOrThrow(Transition transition) {
    if (!ChangeState(transition)) {
        throw std::system_error(MakeErrorCode(ErrorCode::DeviceChangeStateFailed), fmq_last_error());
    }
}

void Device::ChangeStateOrThrow(const std::string &transition) {
    ChangeStateOrThrow(GetTransition(transition));
}

void Device::TransitionTo(State state) {
    if (fDevicePrivate->isInTransitionTo.exchange(true)) {
        throw OngoingTransition("another thread is in TransitionTo");
    }
    const Catcher catcher;
    const fmq_result result = fmq_machine_move_to(fStateMachine.Handle(), static_cast<uint32_t>(state));
    fDevicePrivate->isInTransitionTo = false;
    catcher.Rethrow();
    Check<DeviceErrorState>(result);
}

bool Device::SleepUnlessPending(double milliseconds) {
    constexpr int longest = std::numeric_limits<int>::max();
    for (; milliseconds > longest; milliseconds -= longest) {
        if (fStateMachine.WaitForPendingStateFor(longest)) {
            return false;
        }
    }
    return !fStateMachine.WaitForPendingStateFor(milliseconds > 0 ? static_cast<int>(milliseconds) : 0);
}

State Device::WaitForNextState() {
    uint32_t state = FMQ_STATE_UNDEFINED;
    Check(fmq_machine_next_state(fStateMachine.Handle(), FMQ_WAIT_FOREVER, &state));
    if (state == FMQ_STATE_ERROR) {
        throw DeviceErrorState("the device has ended in state ERROR");
    }
    return static_cast<State>(state);
}

void Device::WaitForState(State state) {
    Check<DeviceErrorState>(
        fmq_machine_wait_state(fStateMachine.Handle(), static_cast<uint32_t>(state), FMQ_WAIT_FOREVER));
}

void Device::WaitForState(const std::string &state) {
    WaitForState(GetState(state));
}

void Device::WaitForEndOfState(Transition transition) {
    static const std::map<Transition, State> ends{{Transition::InitDevice, State::InitializingDevice},
                                                  {Transition::CompleteInit, State::Initialized},
                                                  {Transition::Bind, State::Bound},
                                                  {Transition::Connect, State::DeviceReady},
                                                  {Transition::InitTask, State::Ready},
                                                  {Transition::Run, State::Ready},
                                                  {Transition::Stop, State::Ready},
                                                  {Transition::ResetTask, State::DeviceReady},
                                                  {Transition::ResetDevice, State::Idle},
                                                  {Transition::End, State::Exiting}};
    WaitForState(ends.at(transition));
}

void Device::WaitForEndOfState(const std::string &state) {
    WaitForState(state);
}

void Device::SubscribeToStateChange(const std::string &key, std::function<void(State)> callback) {
    fStateMachine.SubscribeToStateChange(key, std::move(callback));
}

void Device::UnsubscribeFromStateChange(const std::string &key) {
    fStateMachine.UnsubscribeFromStateChange(key);
}

void Device::SubscribeToNewTransition(const std::string &key, std::function<void(Transition)> callback) {
    fStateMachine.SubscribeToNewTransition(key, std::move(callback));
}

void Device::UnsubscribeFromNewTransition(const std::string &key) {
    fStateMachine.UnsubscribeFromNewTransition(key);
}

bool Device::RegisterChannelEndpoint(const std::string &name, uint16_t minSubChannels, uint16_t maxSubChannels) {
    const bool isNew = fDevicePrivate->endpoints.try_emplace(name, minSubChannels, maxSubChannels).second;
    if (!isNew) {
        LOG(warn) << "channel \"" << name << "\" is registered twice; the first counts";
    }
    return isNew;
}

void Device::PrintRegisteredChannels() {
    for (const auto &[name, range] : fDevicePrivate->endpoints) {
        std::cout << name << ':' << range.first << ':' << range.second << std::endl;
    }
}

void Device::SetConfig(ProgOptions &config) {
    fConfig = &config;
    PassOnConfig();
    if (fConfig != fInternalConfig.get()) {
        fInternalConfig.reset();
    }
}

void Device::PassOnConfig() {
    Check(fmq_device_set_config(DeviceHandle(), fConfig->Handle()));
}

tools::Version Device::GetVersion() const {
    return fDevicePrivate->version;
}

void Device::SetRawCmdLineArgs(const std::vector<std::string> &words) {
    fDevicePrivate->words = words;
}

std::vector<std::string> Device::GetRawCmdLineArgs() const {
    return fDevicePrivate->words;
}

void Device::SetTransport(const std::string &name) {
    fConfig->SetProperty("transport", name);
}

std::string Device::GetTransportName() const {
    return fConfig->GetPropertyAsString("transport", DefaultTransportName);
}

void Device::SetNumIoThreads(int count) {
    fConfig->SetProperty("io-threads", count);
}

int Device::GetNumIoThreads() const {
    return fConfig->GetProperty("io-threads", DefaultIOThreads);
}

void Device::SetNetworkInterface(const std::string &name) {
    fConfig->SetProperty("network-interface", name);
}

std::string Device::GetNetworkInterface() const {
    return fConfig->GetPropertyAsString("network-interface", DefaultNetworkInterface);
}

void Device::SetInitTimeoutInS(int seconds) {
    fConfig->SetProperty("init-timeout", seconds);
}

int Device::GetInitTimeoutInS() const {
    return fConfig->GetProperty("init-timeout", DefaultInitTimeout);
}

} // namespace fair::mq
