// Sends libfmq's lines to the site's FairLogger from the moment libfairmq is loaded, so that a process has one logger.

#include <fairlogger/Logger.h>
#include <fmq.h>

#include <atomic>

namespace {

using fair::Logger;

// By name, since FairLogger's numbers differ between its versions.
fair::Severity ToSite(uint32_t severity) {
    const auto found = Logger::fSeverityMap.find(fmq_severity_name(severity));
    return found == Logger::fSeverityMap.end() ? fair::Severity::info : found->second;
}

// The interactive keys change libfmq's own settings.
void FollowSettings() {
    static std::atomic<uint32_t> severity{FMQ_SEVERITY_INFO}, verbosity{FMQ_VERBOSITY_MEDIUM};
    if (const uint32_t now = fmq_log_severity(FMQ_LOG_CONSOLE); severity.exchange(now) != now) {
        Logger::SetConsoleSeverity(ToSite(now));
    }
    if (const uint32_t now = fmq_log_verbosity(); verbosity.exchange(now) != now) {
        Logger::SetVerbosity(fmq_verbosity_name(now));
    }
}

void Forward(uint32_t severity, const char *file, uint32_t line, const char *function, const char *text, void *) try {
    FollowSettings();
    if (Logger::Logging(ToSite(severity))) {
        Logger(ToSite(severity), file, std::to_string(line), function) << text;
    }
} catch (...) {
    fmq_log(FMQ_SEVERITY_ERROR, "a custom log sink threw an exception");
}

// It ends before FairLogger's own statics do. Later lines go to libfmq's console.
const struct Forwarding {
    Forwarding() { fmq_log_set_callback(Forward, nullptr, FMQ_SEVERITY_TRACE, false); }
    ~Forwarding() { fmq_log_set_callback(nullptr, nullptr, FMQ_SEVERITY_NOLOG, true); }
} forwarding;

} // namespace
