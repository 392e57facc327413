// fair::Logger over libfmq's log, which formats and writes every line. Only the custom sinks are kept here.

#include <fairlogger/Logger.h>

#include <fmq.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <exception>
#include <vector>

namespace fair {
namespace {

template <typename Enum> uint32_t Number(Enum value) {
    return static_cast<uint32_t>(value);
}

template <typename Enum>
Enum Parse(fmq_result (*parse)(const char *, uint32_t *), const std::string &name, Enum fallback) {
    uint32_t number = Number(fallback);
    if (parse(name.c_str(), &number) != FMQ_OK) {
        LOG(error) << fmq_last_error() << "; taking " << fallback;
    }
    return static_cast<Enum>(number);
}

Severity ParseSeverity(const std::string &name) {
    return Parse(fmq_severity_from_name, name, Severity::info);
}

Verbosity ParseVerbosity(const std::string &name) {
    return Parse(fmq_verbosity_from_name, name, Verbosity::medium);
}

template <typename Enum> Enum Step(Enum value, int step, Enum last) {
    const uint32_t count = Number(last) + 1;
    return static_cast<Enum>((Number(value) + count + step) % count);
}

template <size_t Count> std::array<std::string_view, Count> Names(const char *(*name)(uint32_t)) {
    std::array<std::string_view, Count> names;
    for (uint32_t number = 0; number < Count; ++number) {
        names[number] = name(number);
    }
    return names;
}

// Maps each name, and its twin in the other case.
template <typename Enum, size_t Count>
std::unordered_map<std::string_view, Enum> ByName(const std::array<std::string_view, Count> &names,
                                                  std::unordered_map<std::string_view, Enum> map) {
    static std::array<std::string, Count> twins;
    for (size_t number = 0; number < Count; ++number) {
        for (const char letter : names[number]) {
            twins[number] += static_cast<char>(std::isupper(letter) ? std::tolower(letter) : std::toupper(letter));
        }
        map[names[number]] = map[twins[number]] = static_cast<Enum>(number);
    }
    return map;
}

struct Hooks {
    struct Entry {
        Severity threshold;
        std::shared_ptr<Logger::Sink> sink;
    };

    std::recursive_mutex lock; // A sink may add or remove sinks.
    std::map<std::string, Entry> sinks;
    std::function<void()> onFatal;
};

// Never destroyed, since lines are also logged during exit.
Hooks &GetHooks() {
    static auto *hooks = new Hooks;
    return *hooks;
}

// Where a sink's exception waits until libfmq has returned, if the line came from a Logger.
thread_local std::exception_ptr *sinkFailure = nullptr;

void CallSinks(uint32_t number, const char *path, uint32_t line, const char *function, const char *text, void *) try {
    using namespace std::chrono;
    const auto now = system_clock::now();
    const auto severity = static_cast<Severity>(number);
    const std::string_view file = path;
    const std::string lineText = std::to_string(line), content = text;
    const LogMetaData about{system_clock::to_time_t(now),
                            duration_cast<microseconds>(now.time_since_epoch()) % seconds(1),
                            program_invocation_short_name,
                            file.substr(file.rfind('/') + 1),
                            lineText,
                            function,
                            Logger::SeverityName(severity),
                            severity};
    const std::lock_guard held(GetHooks().lock);
    std::vector<std::shared_ptr<Logger::Sink>> takers;
    for (const auto &[key, entry] : GetHooks().sinks) {
        if (severity == Severity::fatal || (entry.threshold != Severity::nolog && severity >= entry.threshold)) {
            takers.push_back(entry.sink);
        }
    }
    for (const auto &sink : takers) {
        (*sink)(content, about);
    }
} catch (...) {
    if (sinkFailure) {
        *sinkFailure = std::current_exception();
    } else {
        fmq_log(FMQ_SEVERITY_ERROR, "a custom log sink threw an exception");
    }
}

// Runs `change` on the sinks, and has libfmq pass on the lines that any of them takes.
template <typename Change> void ChangeSinks(Change change) {
    static std::once_flag installed;
    std::call_once(installed, [] { fmq_log_set_callback(CallSinks, nullptr, FMQ_SEVERITY_NOLOG, true); });
    const std::lock_guard held(GetHooks().lock);
    auto &sinks = GetHooks().sinks;
    change(sinks);
    Severity lowest = sinks.empty() ? Severity::nolog : Severity::fatal;
    for (const auto &[key, entry] : sinks) {
        lowest = entry.threshold == Severity::nolog ? lowest : std::min(lowest, entry.threshold);
    }
    fmq_log_set_severity(FMQ_LOG_CALLBACK, Number(lowest));
}

Hooks::Entry &FindSink(const std::string &key) {
    const auto found = GetHooks().sinks.find(key);
    if (found == GetHooks().sinks.end()) {
        throw std::out_of_range("there is no custom log sink \"" + key + '"');
    }
    return found->second;
}

// FairLogger starts with less in front of a line than a device's --verbosity does.
__attribute__((constructor)) void StartLikeFairLogger() {
    fmq_log_set_verbosity(FMQ_VERBOSITY_LOW);
}

} // namespace

const std::array<std::string_view, 16> Logger::fSeverityNames = Names<16>(fmq_severity_name);
const std::array<std::string_view, 9> Logger::fVerbosityNames = Names<9>(fmq_verbosity_name);
const std::unordered_map<std::string_view, Severity> Logger::fSeverityMap =
    ByName<Severity>(fSeverityNames, {{"warning", Severity::warn}, {"WARNING", Severity::warn}});
const std::unordered_map<std::string_view, Verbosity> Logger::fVerbosityMap = ByName<Verbosity>(fVerbosityNames, {});

void VerbositySpec::Add(Info field) {
    if (field > Info::__empty__ && field < Info::__max__ && std::count(fInfos.begin(), fInfos.end(), field) == 0) {
        fInfos[fSize++] = field;
    }
}

Logger::Logger(Severity severity, std::string_view file, std::string_view line, std::string_view function)
    : Logger(severity, GetVerbosity(), file, line, function) {}

Logger::Logger(Severity severity, Verbosity verbosity, std::string_view file, std::string_view line,
               std::string_view function)
    : fSeverity(severity), fVerbosity(verbosity), fFile(file.substr(file.rfind('/') + 1)), fLine(line),
      fFunction(function) {}

Logger::~Logger() noexcept(false) {
    std::exception_ptr failure;
    auto *const outer = std::exchange(sinkFailure, &failure);
    const auto line = static_cast<uint32_t>(std::strtoul(fLine.c_str(), nullptr, 10));
    std::string text = fText.str();
    std::replace(text.begin(), text.end(), '\0', ' '); // It would end the C string.
    fmq_log_at(Number(fSeverity), Number(fVerbosity), fFile.c_str(), line, fFunction.c_str(), text.c_str());
    sinkFailure = outer;
    if (failure) {
        std::rethrow_exception(failure);
    }
    if (fSeverity == Severity::fatal) {
        std::unique_lock held(GetHooks().lock);
        const auto onFatal = GetHooks().onFatal;
        held.unlock();
        if (onFatal) {
            onFatal();
        }
    }
}

Logger &Logger::operator<<(const char *text) {
    return *this << std::string_view(text ? text : "");
}
Logger &Logger::operator<<(std::ostream &(*manipulator)(std::ostream &)) {
    manipulator(fText);
    return *this;
}
Logger &Logger::operator<<(std::ios_base &(*manipulator)(std::ios_base &)) {
    manipulator(fText);
    return *this;
}

bool Logger::Logging(Severity severity) {
    return fmq_log_is_enabled(Number(severity));
}
bool Logger::Logging(const std::string &severity) {
    return Logging(Parse(fmq_severity_from_name, severity, Severity::nolog));
}

Severity Logger::GetConsoleSeverity() {
    return static_cast<Severity>(fmq_log_severity(FMQ_LOG_CONSOLE));
}
void Logger::SetConsoleSeverity(Severity severity) {
    fmq_log_set_severity(FMQ_LOG_CONSOLE, Number(severity));
}
void Logger::SetConsoleSeverity(const std::string &severity) {
    SetConsoleSeverity(ParseSeverity(severity));
}
void Logger::CycleConsoleSeverityUp() {
    SetConsoleSeverity(Step(GetConsoleSeverity(), +1, Severity::fatal));
}
void Logger::CycleConsoleSeverityDown() {
    SetConsoleSeverity(Step(GetConsoleSeverity(), -1, Severity::fatal));
}
void Logger::SetConsoleColor(bool enabled) {
    fmq_log_set_color(enabled);
}

Verbosity Logger::GetVerbosity() {
    return static_cast<Verbosity>(fmq_log_verbosity());
}
void Logger::SetVerbosity(Verbosity verbosity) {
    fmq_log_set_verbosity(Number(verbosity));
}
void Logger::SetVerbosity(const std::string &verbosity) {
    SetVerbosity(ParseVerbosity(verbosity));
}
void Logger::CycleVerbosityUp() {
    SetVerbosity(Step(GetVerbosity(), +1, Verbosity::user4));
}
void Logger::CycleVerbosityDown() {
    SetVerbosity(Step(GetVerbosity(), -1, Verbosity::user4));
}

void Logger::DefineVerbosity(Verbosity verbosity, VerbositySpec spec) {
    std::vector<uint32_t> fields;
    for (const auto field : spec.fInfos) {
        if (field != VerbositySpec::Info::__empty__) {
            fields.push_back(Number(field) - Number(VerbositySpec::Info::process_name) + FMQ_FIELD_PROCESS);
        }
    }
    if (fmq_log_define_verbosity(Number(verbosity), fields.data(), fields.size()) != FMQ_OK) {
        LOG(error) << fmq_last_error();
    }
}

void Logger::DefineVerbosity(const std::string &verbosity, VerbositySpec spec) {
    uint32_t number = 0;
    if (fmq_verbosity_from_name(verbosity.c_str(), &number) == FMQ_OK) {
        DefineVerbosity(static_cast<Verbosity>(number), spec);
    } else {
        LOG(error) << fmq_last_error();
    }
}

std::string Logger::InitFileSink(Severity severity, const std::string &path, bool dated) {
    char *name = nullptr;
    if (fmq_log_open_file(path.c_str(), dated, Number(severity), &name) != FMQ_OK) {
        LOG(error) << fmq_last_error();
        return "";
    }
    return std::unique_ptr<char, void (*)(char *)>(name, fmq_string_free).get();
}

std::string Logger::InitFileSink(const std::string &severity, const std::string &path, bool dated) {
    return InitFileSink(ParseSeverity(severity), path, dated);
}
void Logger::RemoveFileSink() {
    SetFileSeverity(Severity::nolog);
}
Severity Logger::GetFileSeverity() {
    return static_cast<Severity>(fmq_log_severity(FMQ_LOG_FILE));
}
void Logger::SetFileSeverity(Severity severity) {
    fmq_log_set_severity(FMQ_LOG_FILE, Number(severity));
}
void Logger::SetFileSeverity(const std::string &severity) {
    SetFileSeverity(ParseSeverity(severity));
}

void Logger::AddCustomSink(const std::string &key, Severity severity, Sink sink) {
    ChangeSinks([&](auto &sinks) {
        if (!sinks.emplace(key, Hooks::Entry{severity, std::make_shared<Sink>(std::move(sink))}).second) {
            throw std::runtime_error("there is a custom log sink \"" + key + "\" already; remove it first");
        }
    });
}

void Logger::AddCustomSink(const std::string &key, const std::string &severity, Sink sink) {
    AddCustomSink(key, ParseSeverity(severity), std::move(sink));
}

void Logger::RemoveCustomSink(const std::string &key) {
    ChangeSinks([&](auto &sinks) {
        if (sinks.erase(key) == 0) {
            throw std::runtime_error("there is no custom log sink \"" + key + "\" to remove");
        }
    });
}

Severity Logger::GetCustomSeverity(const std::string &key) {
    const std::lock_guard held(GetHooks().lock);
    return FindSink(key).threshold;
}

void Logger::SetCustomSeverity(const std::string &key, Severity severity) {
    ChangeSinks([&](auto &) { FindSink(key).threshold = severity; });
}
void Logger::SetCustomSeverity(const std::string &key, const std::string &severity) {
    SetCustomSeverity(key, ParseSeverity(severity));
}

void Logger::OnFatal(std::function<void()> callback) {
    const std::lock_guard held(GetHooks().lock);
    GetHooks().onFatal = std::move(callback);
}

std::string_view Logger::SeverityName(Severity severity) {
    return fmq_severity_name(Number(severity));
}
std::string_view Logger::VerbosityName(Verbosity verbosity) {
    return fmq_verbosity_name(Number(verbosity));
}
std::string Logger::GetColoredSeverityString(Severity severity) {
    return ColorOut(static_cast<Color>(fmq_severity_color(Number(severity))), SeverityName(severity));
}
std::string Logger::ColorOut(Color color, std::string_view text) {
    return startColor(color).append(text) + endColor();
}
std::string Logger::startColor(Color color) {
    return "\x1b[01;" + std::to_string(Number(color)) + 'm';
}
std::string Logger::endColor() {
    return "\x1b[0m";
}

std::ostream &operator<<(std::ostream &stream, const Severity &severity) {
    return stream << fmq_severity_name(Number(severity));
}
std::ostream &operator<<(std::ostream &stream, const Verbosity &verbosity) {
    return stream << fmq_verbosity_name(Number(verbosity));
}

} // namespace fair
