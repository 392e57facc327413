// Opening and closing a transport, and the names of its kinds. What it makes is in the files of those classes.

#include "Calls.h"
#include "OpenTransport.h"

#include <fairmq/ProgOptions.h>
#include <fairmq/TransportFactory.h>
#include <fairmq/tools/Unique.h>

namespace fair::mq {
namespace {

constexpr std::pair<const char *, Transport> Kinds[] = {
    {"default", Transport::DEFAULT}, {"zeromq", Transport::ZMQ}, {"shmem", Transport::SHM}};

} // namespace

const std::unordered_map<std::string, Transport> TransportTypes(std::begin(Kinds), std::end(Kinds));
const std::unordered_map<Transport, std::string> TransportNames = [] {
    std::unordered_map<Transport, std::string> names;
    for (const auto &[name, kind] : Kinds) {
        names[kind] = name;
    }
    return names;
}();

std::string TransportName(Transport transport) {
    return TransportNames.at(transport);
}

Transport TransportType(const std::string &name) {
    const auto found = TransportTypes.find(name);
    if (found == TransportTypes.end()) {
        throw TransportError("unknown transport \"" + name + "\"; use zeromq, shmem or default");
    }
    return found->second;
}

std::vector<Transport> GetEnabledTransports() {
    return {Transport::ZMQ, Transport::SHM};
}
std::ostream &operator<<(std::ostream &stream, const Transport &transport) {
    return stream << TransportName(transport);
}

std::shared_ptr<TransportFactory> detail::OpenTransport(const std::string &type, const std::string &id,
                                                        fmq_config *options) {
    Check<TransportFactoryError>(fmq_config_set_string(options, "id", id.c_str()));
    fmq_transport *handle = nullptr;
    const fmq_result result = fmq_transport_new(type.c_str(), options, &handle);
    const bool isKnownType = type != "default" && TransportTypes.count(type) != 0;
    isKnownType ? Check<TransportError>(result) : Check<TransportFactoryError>(result);
    const std::unique_ptr<fmq_transport, void (*)(fmq_transport *)> owner(handle, fmq_transport_free);
    return std::make_shared<TransportFactory>(handle, id);
}

std::shared_ptr<TransportFactory>
TransportFactory::CreateTransportFactory(const std::string &type, const std::string &id, const ProgOptions *config) {
    return detail::OpenTransport(type, id.empty() ? tools::Uuid() : id,
                                 detail::Arguments(config ? config->Handle() : nullptr));
}

TransportFactory::TransportFactory(fmq_transport *handle, std::string id)
    : fHandle(fmq_transport_retain(handle)), fType(TransportType(fmq_transport_kind(handle))), fId(std::move(id)) {}

TransportFactory::~TransportFactory() {
    UnsubscribeFromRegionEvents();
    fmq_transport_free(fHandle);
}

SocketPtr TransportFactory::CreateSocket(const std::string &type, const std::string &name) {
    fmq_channel *handle = nullptr;
    detail::Check<SocketError>(fmq_channel_new(fHandle, name.c_str(), type.c_str(), &handle));
    return std::make_unique<Socket>(handle, Socket::Ownership::owned, this);
}

void TransportFactory::Interrupt() {
    detail::Check<TransportError>(fmq_transport_interrupt(fHandle));
}
void TransportFactory::Resume() {
    detail::Check<TransportError>(fmq_transport_resume(fHandle));
}

} // namespace fair::mq
