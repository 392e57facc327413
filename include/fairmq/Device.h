// The base class of devices: a state machine that opens channels from properties, and calls the program at each stage.

#pragma once

#include <fairlogger/Logger.h>
#include <fairmq/Channel.h>
#include <fairmq/Error.h>
#include <fairmq/Message.h>
#include <fairmq/Parts.h>
#include <fairmq/ProgOptions.h>
#include <fairmq/StateMachine.h>
#include <fairmq/StateQueue.h>
#include <fairmq/Tools.h>
#include <fairmq/TransportFactory.h>
#include <fairmq/UnmanagedRegion.h>
#include <fairmq/Version.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace fair::mq {

using ChannelMap = std::unordered_map<std::string, std::vector<Channel>>;

// Each gets what has arrived and the index of its sub-channel, and returns false to end the run.
using InputMsgCallback = std::function<bool(MessagePtr &, int)>;
using InputMultipartCallback = std::function<bool(Parts &, int)>;

struct OngoingTransition : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// The stages run on the thread that is in `RunStateMachine`. Any thread may use the states and the properties.
class Device {
    // First, since the channels and the state machine below are lent by it.
    std::unique_ptr<fmq_device, void (*)(fmq_device *)> fDeviceHandle;

  public:
    // A parameter that takes whatever `const std::string &` takes, and makes no string of a literal.
    struct ChannelNameArg : std::string_view {
        ChannelNameArg(const char *name) : std::string_view(name) {}
        ChannelNameArg(const std::string &name) : std::string_view(name) {}
        template <typename T, typename = std::enable_if_t<std::is_class_v<T> && std::is_convertible_v<T, std::string>>>
        ChannelNameArg(const T &name, std::string &&converted = {}) : std::string_view(converted = Convert(name)) {}

      private:
        static std::string Convert(std::string name) { return name; }
    };

    static constexpr const char *DefaultId = "", *DefaultSession = "default", *DefaultNetworkInterface = "default";
    static constexpr const char *DefaultTransportName = "zeromq";
    static constexpr auto DefaultTransportType = mq::Transport::ZMQ;
    static constexpr int DefaultIOThreads = 1, DefaultInitTimeout = 120;
    static constexpr float DefaultRate = 0;

    // Without a `config`, it has properties of its own. A given one must outlive the device.
    Device();
    Device(tools::Version version);
    Device(ProgOptions &config, tools::Version version = {0, 0, 0});
    Device(const Device &) = delete;
    Device &operator=(const Device &) = delete;
    virtual ~Device();

    // The same device, for fmq.h. It is lent for as long as this object exists.
    fmq_device *DeviceHandle() const { return fDeviceHandle.get(); }

    // States

    // Enters each state that is asked for, until EXITING. After ERROR, it throws the exception that led there.
    void RunStateMachine();

    // These do not wait for the new state. A refusal is false, or a `std::system_error`.
    bool ChangeState(Transition transition) { return fStateMachine.ChangeState(transition); }
    bool ChangeState(const std::string &transition) { return fStateMachine.ChangeState(transition); }
    void ChangeStateOrThrow(Transition transition);
    void ChangeStateOrThrow(const std::string &transition);

    // Asks for each transition on the way to `state`, and waits for it. One call at a time.
    void TransitionTo(State state);

    State GetCurrentState() const { return fStateMachine.GetCurrentState(); }
    std::string GetCurrentStateName() const { return fStateMachine.GetCurrentStateName(); }
    static std::string GetStateName(State state) { return mq::GetStateName(state); }
    static std::string GetTransitionName(Transition transition) { return mq::GetTransitionName(transition); }

    // Whether the current stage should return.
    bool NewStatePending() const { return fStateMachine.NewStatePending(); }

    // Sleeps, and returns false if a state change has cut that short.
    template <typename Rep, typename Period> bool WaitFor(const std::chrono::duration<Rep, Period> &duration) {
        return SleepUnlessPending(std::chrono::duration<double, std::milli>(duration).count());
    }

    // These take from a queue of the states that were entered. They throw `DeviceErrorState` if it ends first.
    State WaitForNextState();
    void WaitForState(State state);
    void WaitForState(const std::string &state);

    // As in `StateMachine`.
    void SubscribeToStateChange(const std::string &key, std::function<void(const State)> callback);
    void UnsubscribeFromStateChange(const std::string &key);
    void SubscribeToNewTransition(const std::string &key, std::function<void(const Transition)> callback);
    void UnsubscribeFromNewTransition(const std::string &key);

    // Channels, which exist from INITIALIZED until the device is reset

    // Describes a sub-channel for the next initialisation.
    void AddChannel(const std::string &name, const Channel &channel) { fConfig->AddChannel(name, channel); }

    ChannelMap &GetChannels() { return fChannels; }
    const ChannelMap &GetChannels() const { return fChannels; }

    // These throw `std::out_of_range` for a channel that does not exist.
    Channel &GetChannel(ChannelNameArg name, int index = 0) {
        std::vector<Channel> &subChannels = FindSubChannels(name);
        return static_cast<size_t>(index) < subChannels.size() ? subChannels[index] : ThrowNoChannel(name, index);
    }
    size_t GetNumSubChannels(ChannelNameArg name) { return FindSubChannels(name).size(); }
    unsigned long GetNumberOfConnectedPeers(const std::string &name, int index = 0);

    // As in `Channel`.
    template <typename Data> Channel::Transfer<Data> Send(Data &data, ChannelNameArg name, int index = 0) {
        return GetChannel(name, index).Send(data);
    }
    template <typename Data> Channel::Transfer<Data> Send(Data &data, ChannelNameArg name, int index, int timeoutMs) {
        return GetChannel(name, index).Send(data, timeoutMs);
    }
    template <typename Data> Channel::Transfer<Data> Receive(Data &data, ChannelNameArg name, int index = 0) {
        return GetChannel(name, index).Receive(data);
    }
    template <typename Data>
    Channel::Transfer<Data> Receive(Data &data, ChannelNameArg name, int index, int timeoutMs) {
        return GetChannel(name, index).Receive(data, timeoutMs);
    }

    // Has what arrives on a channel handed to a callback, in place of `ConditionalRun` and `Run`.
    //
    // The first callback of a channel stays for as long as the device exists.
    void OnData(const std::string &name, InputMsgCallback callback);
    void OnData(const std::string &name, InputMultipartCallback callback);
    template <typename Derived> void OnData(const std::string &name, bool (Derived::*handler)(MessagePtr &, int)) {
        OnData(name, BindToThis(handler));
    }
    template <typename Derived> void OnData(const std::string &name, bool (Derived::*handler)(Parts &, int)) {
        OnData(name, BindToThis(handler));
    }

    // Polls every sub-channel of the named channels, or the given sub-channels, of any mix of transports.
    template <typename... Names> PollerPtr NewPoller(const Names &...names) { return PollerFor({names...}); }
    PollerPtr NewPoller(const std::vector<Channel *> &channels);

    // An override calls `RegisterChannelEndpoint` for each channel that `--print-channels` should list.
    virtual void RegisterChannelEndpoints() {}
    // False if the name was registered before.
    bool RegisterChannelEndpoint(const std::string &name, uint16_t minSubChannels = 1, uint16_t maxSubChannels = 1);
    void PrintRegisteredChannels();

    // Runs on a thread of its own in RUNNING, if a channel has `rateLogging`. An override replaces the rate lines.
    virtual void LogSocketRates();

    // Messages and regions, as in TransportFactory: of the device's transport, or of a channel's

    TransportFactory *Transport() const { return fTransportFactory.get(); }
    std::shared_ptr<TransportFactory> AddTransport(mq::Transport type);

    template <typename... Args> MessagePtr NewMessage(Args &&...arguments) {
        return RequireTransport().CreateMessage(std::forward<Args>(arguments)...);
    }
    template <typename T> MessagePtr NewSimpleMessage(const T &object) {
        return RequireTransport().NewSimpleMessage(object);
    }
    template <typename T> MessagePtr NewStaticMessage(const T &object) {
        return RequireTransport().NewStaticMessage(object);
    }
    template <typename... Args> UnmanagedRegionPtr NewUnmanagedRegion(Args &&...arguments) {
        return RequireTransport().CreateUnmanagedRegion(std::forward<Args>(arguments)...);
    }

    template <typename... Args> MessagePtr NewMessageFor(ChannelNameArg name, int index, Args &&...arguments) {
        return GetChannel(name, index).NewMessage(std::forward<Args>(arguments)...);
    }
    template <typename T> MessagePtr NewSimpleMessageFor(ChannelNameArg name, int index, const T &object) {
        return GetChannel(name, index).NewSimpleMessage(object);
    }
    template <typename T> MessagePtr NewStaticMessageFor(ChannelNameArg name, int index, const T &object) {
        return GetChannel(name, index).NewStaticMessage(object);
    }
    template <typename... Args>
    UnmanagedRegionPtr NewUnmanagedRegionFor(ChannelNameArg name, int index, Args &&...arguments) {
        return GetChannel(name, index).NewUnmanagedRegion(std::forward<Args>(arguments)...);
    }

    template <typename Codec, typename... Args> void Serialize(Message &message, Args &&...arguments) const {
        Codec().Serialize(message, std::forward<Args>(arguments)...);
    }
    template <typename Codec, typename... Args> void Deserialize(Message &message, Args &&...arguments) const {
        Codec().Deserialize(message, std::forward<Args>(arguments)...);
    }

    // Properties

    void SetConfig(ProgOptions &config);
    ProgOptions *GetConfig() const { return fConfig; }

    // Each initialisation takes the id from the property "id" again.
    void SetId(const std::string &id) { fId = id; }
    std::string GetId() const { return fId; }
    tools::Version GetVersion() const;

    void SetRawCmdLineArgs(const std::vector<std::string> &words);
    std::vector<std::string> GetRawCmdLineArgs() const;

    // The properties "transport", "io-threads", "network-interface" and "init-timeout".
    void SetTransport(const std::string &name);
    std::string GetTransportName() const;
    void SetDefaultTransport(const std::string &name) { SetTransport(name); }
    std::string GetDefaultTransport() const { return GetTransportName(); }
    void SetNumIoThreads(int count);
    int GetNumIoThreads() const;
    void SetNetworkInterface(const std::string &name);
    std::string GetNetworkInterface() const;
    void SetInitTimeoutInS(int seconds);
    int GetInitTimeoutInS() const;

    // The spellings of FairMQ 1.4

    static constexpr uint64_t DefaultMaxRunTime = 0;
    template <typename Running> bool CheckCurrentState(const Running &) const { return !NewStatePending(); }
    void WaitForEndOfState(Transition transition);
    void WaitForEndOfState(const std::string &state);

#if FAIRMQ_VERSION_DEC < 104290
    // Only for the versions that had them, since in a derived class they hide the program's own RUN or READY.
    static constexpr Transition INIT_DEVICE = Transition::InitDevice, INIT_TASK = Transition::InitTask,
                                RUN = Transition::Run, STOP = Transition::Stop, RESET_TASK = Transition::ResetTask,
                                RESET_DEVICE = Transition::ResetDevice, END = Transition::End,
                                ERROR_FOUND = Transition::ErrorFound;
    static constexpr State IDLE = State::Idle, INITIALIZING_DEVICE = State::InitializingDevice,
                           DEVICE_READY = State::DeviceReady, INITIALIZING_TASK = State::InitializingTask,
                           READY = State::Ready, RUNNING = State::Running, RESETTING_TASK = State::ResettingTask,
                           RESETTING_DEVICE = State::ResettingDevice, EXITING = State::Exiting;
#endif

    // What it holds when `Init` returns is opened too, after any sub-channels that the properties describe.
    ChannelMap fChannels;
    std::unique_ptr<ProgOptions> fInternalConfig;
    ProgOptions *fConfig;

  protected:
    // The stages, in their order. An exception from one puts the device in ERROR.

    // The channels do not exist yet.
    virtual void Init() {}
    // The channels that bind are bound.
    virtual void Bind() {}
    // All channels are attached.
    virtual void Connect() {}
    virtual void InitTask() {}
    virtual void PreRun() {}
    // Called again and again, at `--rate`, until it returns false or the state must change.
    virtual bool ConditionalRun() {
        return false;
    }
    // Called once after that. A long one watches `NewStatePending`.
    virtual void Run() {}
    virtual void PostRun() {}
    virtual void ResetTask() {}
    // The channels close after this.
    virtual void Reset() {}

#if FAIRMQ_VERSION_DEC < 104290
    // For old overrides. FairMQ 1.4 never called it either.
    virtual void Pause() {}
#endif

    std::string fId;
    std::shared_ptr<TransportFactory> fTransportFactory;
    std::unordered_map<mq::Transport, std::shared_ptr<TransportFactory>> fTransports;

  private:
    // In a derived class these hide the program's own names, so each is an unlikely one.
    struct DevicePrivate;

    Device(ProgOptions *config, tools::Version version);

    // What the library's stages run, around the virtual functions of the same names.
    void AtInit();
    void AtChannelsCreated();
    void AtBind();
    void AtConnect();
    void AtPreRun();
    void AtReset();

    // Has the library use `fConfig`, which the program may have replaced.
    void PassOnConfig();

    std::vector<Channel> &FindSubChannels(std::string_view name) {
        // Comparing a few names is faster than hashing one.
        constexpr size_t few = 8;
        if (fChannels.size() <= few) {
            for (auto &channel : fChannels) {
                if (channel.first == name) {
                    return channel.second;
                }
            }
        }
        return FindSubChannelsByHash(name);
    }
    std::vector<Channel> &FindSubChannelsByHash(std::string_view name);
    [[noreturn]] Channel &ThrowNoChannel(std::string_view name, int index) const;

    TransportFactory &RequireTransport() const {
        return fTransportFactory ? *fTransportFactory : ThrowNoTransport();
    }
    [[noreturn]] TransportFactory &ThrowNoTransport() const;

    template <typename Derived, typename Data>
    std::function<bool(Data &, int)> BindToThis(bool (Derived::*handler)(Data &, int)) {
        return [this, handler](Data &data, int index) { return (static_cast<Derived *>(this)->*handler)(data, index); };
    }

    PollerPtr PollerFor(const std::vector<std::string> &names);
    bool SleepUnlessPending(double milliseconds);

    StateMachine fStateMachine;
    std::unique_ptr<DevicePrivate> fDevicePrivate;
};

} // namespace fair::mq

using FairMQChannelMap = fair::mq::ChannelMap;
using fair::mq::InputMsgCallback;
using fair::mq::InputMultipartCallback;
