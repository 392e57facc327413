// A channel: the settings of one socket and, once it is open, that socket.

#pragma once

#include <fairmq/Message.h>
#include <fairmq/Parts.h>
#include <fairmq/Properties.h>
#include <fairmq/Socket.h>
#include <fairmq/TransportFactory.h>
#include <fairmq/Transports.h>
#include <fairmq/UnmanagedRegion.h>

#include <cassert>
#include <cstdint>
#include <map>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace fair::mq {

// One thread at a time may use it.
class Channel {
  public:
    struct ChannelConfigurationError : std::runtime_error {
        using runtime_error::runtime_error;
    };

    static constexpr auto DefaultTransportType = mq::Transport::DEFAULT;
    static constexpr auto DefaultTransportName = "default", DefaultName = "";
    static constexpr auto DefaultType = "unspecified", DefaultMethod = DefaultType, DefaultAddress = DefaultType;
    static constexpr int DefaultSndBufSize = 1000, DefaultRcvBufSize = 1000;
    static constexpr int DefaultSndKernelSize = 0, DefaultRcvKernelSize = 0;
    static constexpr int DefaultSndTimeoutMs = -1, DefaultRcvTimeoutMs = -1;
    static constexpr int DefaultLinger = 500, DefaultRateLogging = 1;
    static constexpr int DefaultPortRangeMin = 22000, DefaultPortRangeMax = 23000;
    static constexpr bool DefaultAutoBind = true;

    // These hold only settings. The last reads the keys "chans.<name>.<index>.*".
    Channel();
    Channel(const std::string &name);
    Channel(const std::string &type, const std::string &method, const std::string &address);
    Channel(const std::string &name, int index, const Properties &properties);
    // These open a socket, and neither bind nor connect it.
    Channel(const std::string &name, const std::string &type, std::shared_ptr<TransportFactory> transport);
    Channel(std::string name, std::string type, std::string method, std::string address,
            std::shared_ptr<TransportFactory> transport);

    // A copy has the settings, and no socket or transport.
    Channel(const Channel &other);
    Channel(const Channel &other, std::string name);
    Channel &operator=(const Channel &other);
    Channel(Channel &&other) noexcept;
    Channel &operator=(Channel &&other) noexcept;
    ~Channel();

    // Takes the socket that a device lent, with its name and its settings.
    void Adopt(fmq_channel *lent, std::shared_ptr<TransportFactory> transport);
    // Reads the settings of the open socket again, such as its address after a bind.
    void Refresh();
    // Writes the settings, under the keys that fmq_config_add_channel takes.
    void Describe(fmq_config *settings) const;
    std::map<std::string, std::string> SettingsAsTexts() const;
    // Null unless the channel is open.
    fmq_channel *Handle() const noexcept { return fSocket ? fSocket->Handle() : nullptr; }

    // Throws SocketError unless the channel is open.
    Socket &GetSocket() const { return fSocket ? *fSocket : ThrowNotOpen(); }
    TransportFactory *Transport() const noexcept { return fTransport.get(); }

    // Replaces the socket with a new one that has the present settings.
    void Init();
    // On failure these log the cause, and return false.
    bool Bind(const std::string &address);
    bool Connect(const std::string &address);
    // These leave the method and the address as they are. With autoBind a busy port moves, and `endpoint` says where.
    bool BindEndpoint(std::string &endpoint);
    bool ConnectEndpoint(const std::string &endpoint) { return GetSocket().Connect(endpoint); }

    // False if the name or the address is unfit. Any other bad setting throws ChannelConfigurationError.
    bool Validate();
    bool IsValid() const { return fIsValid; }
    void Invalidate() { fIsValid = false; }

    // For the name "data[2]", the prefix is "data" and the index is "2".
    std::string GetName() const { return fSettings.name; }
    std::string GetPrefix() const;
    std::string GetIndex() const;
    std::string GetType() const { return fSettings.type; }
    std::string GetMethod() const { return fSettings.method; }
    std::string GetAddress() const { return fSettings.address; }
    std::string GetTransportName() const { return fSettings.transport; }
    mq::Transport GetTransportType() const { return TransportType(fSettings.transport); }
    int GetSndBufSize() const { return fSettings.sndBufSize; }
    int GetRcvBufSize() const { return fSettings.rcvBufSize; }
    int GetSndKernelSize() const { return fSettings.sndKernelSize; }
    int GetRcvKernelSize() const { return fSettings.rcvKernelSize; }
    int GetSndTimeout() const { return fSettings.sndTimeoutMs; }
    int GetRcvTimeout() const { return fSettings.rcvTimeoutMs; }
    int GetLinger() const { return fSettings.linger.value_or(DefaultLinger); }
    int GetRateLogging() const { return fSettings.rateLogging; }
    int GetPortRangeMin() const { return fSettings.portRangeMin; }
    int GetPortRangeMax() const { return fSettings.portRangeMax; }
    bool GetAutoBind() const { return fSettings.autoBind.value_or(DefaultAutoBind); }

    // The timeouts and the rate logging apply at once, and the rest when a socket is next opened.
    void UpdateName(const std::string &name) { Edit().name = name; }
    void UpdateType(const std::string &type) { Edit().type = type; }
    void UpdateMethod(const std::string &method) { Edit().method = method; }
    void UpdateAddress(const std::string &address) { Edit().address = address; }
    void UpdateTransport(const std::string &name) { Edit().transport = TransportName(TransportType(name)); }
    void UpdateSndBufSize(int messages) { Edit().sndBufSize = messages; }
    void UpdateRcvBufSize(int messages) { Edit().rcvBufSize = messages; }
    void UpdateSndKernelSize(int bytes) { Edit().sndKernelSize = bytes; }
    void UpdateRcvKernelSize(int bytes) { Edit().rcvKernelSize = bytes; }
    void UpdateSndTimeout(int milliseconds) { Edit().sndTimeoutMs = milliseconds; }
    void UpdateRcvTimeout(int milliseconds) { Edit().rcvTimeoutMs = milliseconds; }
    void UpdateLinger(int milliseconds) { Edit().linger = milliseconds; }
    void UpdateRateLogging(int seconds);
    void UpdatePortRangeMin(int port) { Edit().portRangeMin = port; }
    void UpdatePortRangeMax(int port) { Edit().portRangeMax = port; }
    void UpdateAutoBind(bool enabled) { Edit().autoBind = enabled; }

    // As in Socket, for a MessagePtr, a Parts or a vector of MessagePtr. With no timeout, the channel's own applies.
    template <typename Data> using Transfer = std::enable_if_t<is_transferrable<Data>::value, int64_t>;
    template <typename Data> Transfer<Data> Send(Data &data) { return Send(data, GetSndTimeout()); }
    template <typename Data> Transfer<Data> Send(Data &data, int timeoutMs) {
        return GetSocket().Send(data, timeoutMs);
    }
    template <typename Data> Transfer<Data> Receive(Data &data) { return Receive(data, GetRcvTimeout()); }
    template <typename Data> Transfer<Data> Receive(Data &data, int timeoutMs) {
        return GetSocket().Receive(data, timeoutMs);
    }

    unsigned long GetBytesTx() const { return GetSocket().GetBytesTx(); }
    unsigned long GetBytesRx() const { return GetSocket().GetBytesRx(); }
    unsigned long GetMessagesTx() const { return GetSocket().GetMessagesTx(); }
    unsigned long GetMessagesRx() const { return GetSocket().GetMessagesRx(); }
    unsigned long GetNumberOfConnectedPeers() const;

    // As in TransportFactory.
    template <typename... Arguments> MessagePtr NewMessage(Arguments &&...arguments) {
        return Factory().CreateMessage(std::forward<Arguments>(arguments)...);
    }
    template <typename T> MessagePtr NewSimpleMessage(const T &object) { return Factory().NewSimpleMessage(object); }
    template <typename T> MessagePtr NewStaticMessage(const T &object) { return Factory().NewStaticMessage(object); }
    template <typename... Arguments> UnmanagedRegionPtr NewUnmanagedRegion(Arguments &&...arguments) {
        return Factory().CreateUnmanagedRegion(std::forward<Arguments>(arguments)...);
    }

    // The spellings of FairMQ 1.4.
    std::string GetChannelName() const { return GetName(); }
    std::string GetChannelPrefix() const { return GetPrefix(); }
    std::string GetChannelIndex() const { return GetIndex(); }
    void UpdateChannelName(const std::string &name) { UpdateName(name); }
    bool ValidateChannel() { return Validate(); }
    void ResetChannel() { Invalidate(); }
    template <typename Data> Transfer<Data> SendAsync(Data &data) { return Send(data, 0); }
    template <typename Data> Transfer<Data> ReceiveAsync(Data &data) { return Receive(data, 0); }

    friend std::ostream &operator<<(std::ostream &stream, const Channel &channel);

  private:
    // For linger and autoBind, giving the default value is not the same as giving none.
    struct Settings {
        std::string name{DefaultName}, transport{DefaultTransportName};
        std::string type{DefaultType}, method{DefaultMethod}, address{DefaultAddress};
        int sndBufSize{DefaultSndBufSize}, rcvBufSize{DefaultRcvBufSize};
        int sndKernelSize{DefaultSndKernelSize}, rcvKernelSize{DefaultRcvKernelSize};
        int sndTimeoutMs{DefaultSndTimeoutMs}, rcvTimeoutMs{DefaultRcvTimeoutMs};
        int rateLogging{DefaultRateLogging};
        int portRangeMin{DefaultPortRangeMin}, portRangeMax{DefaultPortRangeMax};
        std::optional<int> linger;
        std::optional<bool> autoBind;

        // Calls `visit(key, member)` for all but the name.
        template <typename Self, typename Visitor> static void Each(Self &settings, Visitor visit);
    };

    Settings &Edit() {
        Invalidate();
        return fSettings;
    }
    TransportFactory &Factory() const { return fTransport ? *fTransport : *ThrowNotOpen().GetTransport(); }
    [[noreturn]] Socket &ThrowNotOpen() const;

    std::shared_ptr<TransportFactory> fTransport;
    SocketPtr fSocket;
    Settings fSettings;
    bool fIsValid = false;
};

} // namespace fair::mq
