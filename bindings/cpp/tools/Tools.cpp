// The small helpers of <fairmq/tools/>.

#include "../Calls.h"

#include <fairmq/Tools.h>
#include <fairmq/tools/IO.h>

#include <boost/uuid/random_generator.hpp>
#include <boost/uuid/uuid_io.hpp>

namespace fair::mq::tools {

std::vector<std::string> ToStrVector(int argc, char *const *argv, bool dropProgramName) {
    return {argv + (dropProgramName && argc > 0), argv + argc};
}

bool StrStartsWith(const std::string &text, const std::string &prefix) {
    return text.rfind(prefix, 0) == 0;
}

bool StrEndsWith(const std::string &text, const std::string &suffix) {
    return text.size() >= suffix.size() && std::equal(suffix.rbegin(), suffix.rend(), text.rbegin());
}

std::string Uuid() {
    return to_string(boost::uuids::random_generator()());
}
size_t UuidHash() {
    return std::hash<std::string>()(Uuid());
}

std::map<std::string, std::string> getHostIPs() {
    std::map<std::string, std::string> addresses;
    const auto add = [](const char *name, const char *ip, void *user) noexcept {
        static_cast<decltype(addresses) *>(user)->emplace(name, ip);
    };
    detail::Check<std::runtime_error>(fmq_network_list_interfaces(add, &addresses));
    return addresses;
}

std::string getDefaultRouteNetworkInterface() {
    char *name = nullptr;
    detail::Check<DefaultRouteDetectionError>(fmq_network_default_interface(&name));
    return detail::TakeText(name);
}

std::string getInterfaceIP(const std::string &name) {
    const std::string ip = getHostIPs()[name];
    LOG_IF(error, ip.empty()) << "this host has no network interface \"" << name << "\" with an IPv4 address";
    return ip;
}

std::string getIpFromHostname(const std::string &name) {
    char *ip = nullptr;
    return detail::Succeeded(fmq_network_resolve(name.c_str(), &ip)) ? detail::TakeText(ip) : "";
}

RateLimiter::RateLimiter(float rate) : fRate(rate) {
    detail::Check<std::runtime_error>(fmq_limiter_new(rate, &fHandle));
}

RateLimiter &RateLimiter::operator=(RateLimiter other) noexcept {
    fRate = other.fRate;
    std::swap(fHandle, other.fHandle);
    return *this;
}

RateLimiter::~RateLimiter() {
    fmq_limiter_free(fHandle);
}
void RateLimiter::maybe_sleep() {
    fmq_limiter_wait(fHandle);
}

void Semaphore::Signal() {
    const std::lock_guard held(fLock); // Also while it notifies: the waiter may destroy the semaphore.
    ++fPermits;
    fSignalled.notify_one();
}

void Semaphore::Wait() {
    std::unique_lock held(fLock);
    fSignalled.wait(held, [this] { return fPermits != 0; });
    --fPermits;
}

size_t Semaphore::GetCount() const {
    const std::lock_guard held(fLock);
    return fPermits;
}

NonCanonicalInput::NonCanonicalInput() : fIsTerminal(tcgetattr(STDIN_FILENO, &fBefore) == 0) {
    termios raw = fBefore;
    raw.c_lflag &= ~(ICANON | ECHO);
    fIsTerminal = fIsTerminal && tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

NonCanonicalInput::~NonCanonicalInput() {
    if (fIsTerminal) {
        tcsetattr(STDIN_FILENO, TCSANOW, &fBefore);
    }
}

} // namespace fair::mq::tools
