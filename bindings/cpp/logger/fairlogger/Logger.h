// FairLogger's interface over libfmq's log, for sites that do not have FairLogger itself.
//
//     LOG(info) << "sent " << count;
//     LOGP(warn, "{} of {} were late", late, count);
//     LOGF(error, "bad word %08x", word);

#pragma once

// It would hide Severity::DEBUG.
#undef DEBUG

// Lines below this severity are left out when they are compiled.
#ifndef FAIR_MIN_SEVERITY
#define FAIR_MIN_SEVERITY nolog
#endif

#include <fmt/core.h>
#include <fmt/ostream.h>
#include <fmt/printf.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <chrono>
#include <ctime>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <ostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace fair {

// clang-format off
enum class Severity : int {
    nolog, trace, debug4, debug3, debug2, debug1, debug, detail, info, state, warn, important, alarm, error, critical,
    fatal, warning = warn,
    NOLOG = nolog, TRACE, DEBUG4, DEBUG3, DEBUG2, DEBUG1, DEBUG, INFO = info, STATE, WARN, WARNING = warn,
    ERROR = error, FATAL = fatal
};

// How much stands in front of a line. `medium` is "[HH:MM:SS][LEVEL] ".
enum class Verbosity : int {
    verylow, low, medium, high, veryhigh, user1, user2, user3, user4,
    VERYLOW = verylow, LOW, MEDIUM, HIGH, VERYHIGH
};
// clang-format on

// The fields of a verbosity, in the order in which they are printed.
struct VerbositySpec {
    // clang-format off
    enum class Info : int {
        __empty__, process_name, timestamp_s, timestamp_us, severity, file, file_line, file_line_function, __max__
    };
    // clang-format on

    // A field that is named twice counts once.
    template <typename... Fields> static VerbositySpec Make(Fields... fields) {
        VerbositySpec spec;
        (spec.Add(fields), ...);
        return spec;
    }

    std::array<Info, static_cast<size_t>(Info::__max__)> fInfos{};
    int fSize = 0;

  private:
    void Add(Info field);
};

// For an OnFatal() callback to throw. It is no std::exception, so that ordinary handlers let it pass.
class FatalException {
  public:
    FatalException(std::string cause = "") : fCause(std::move(cause)) {}
    std::string What() const { return fCause; }

  private:
    std::string fCause;
};

// What a custom sink learns about a line. The texts are valid during the call.
struct LogMetaData {
    std::time_t timestamp;
    std::chrono::microseconds us;
    std::string_view process_name, file, line, func, severity_name;
    Severity severity;
};

// An object is one line, which is written when the object ends. Any thread may use the static functions.
class Logger {
  public:
    using Sink = std::function<void(const std::string &text, const LogMetaData &about)>;

    // clang-format off
    enum class Color : int {
        bold = 1, dim, underline = 4, blink, reverse = 7, hidden,
        fgBlack = 30, fgRed, fgGreen, fgYellow, fgBlue, fgMagenta, fgCyan, fgLightGray, fgDefault = 39,
        bgBlack = 40, bgRed, bgGreen, bgYellow, bgBlue, bgMagenta, bgCyan, bgLightGray, bgDefault = 49,
        fgDarkGray = 90, fgLightRed, fgLightGreen, fgLightYellow, fgLightBlue, fgLightMagenta, fgLightCyan, fgWhite,
        bgDarkGray = 100, bgLightRed, bgLightGreen, bgLightYellow, bgLightBlue, bgLightMagenta, bgLightCyan, bgWhite
    };
    // clang-format on

    Logger(Severity severity, std::string_view file, std::string_view line, std::string_view function);
    Logger(Severity severity, Verbosity verbosity, std::string_view file, std::string_view line,
           std::string_view function);
    // Passes on what a custom sink or the OnFatal() callback throws.
    virtual ~Logger() noexcept(false);

    Logger &Log() { return *this; }
    void LogEmptyLine() {}

    template <typename Value> Logger &operator<<(const Value &value) {
        fText << value;
        return *this;
    }
    // Null prints nothing.
    Logger &operator<<(const char *text);
    Logger &operator<<(char *text) { return *this << static_cast<const char *>(text); }
    Logger &operator<<(std::ostream &(*manipulator)(std::ostream &));
    Logger &operator<<(std::ios_base &(*manipulator)(std::ios_base &));

    // Whether any output takes lines of this severity.
    static bool Logging(Severity severity);
    static bool Logging(const std::string &severity);
    static constexpr bool SuppressSeverity(Severity severity) { return Severity::FAIR_MIN_SEVERITY > severity; }

    // Where a severity or a verbosity is given by an unknown name, an error is logged and the default is taken.
    static Severity GetConsoleSeverity();
    static void SetConsoleSeverity(Severity severity);
    static void SetConsoleSeverity(const std::string &severity);
    static void CycleConsoleSeverityUp();
    static void CycleConsoleSeverityDown();
    static void SetConsoleColor(bool enabled = true);

    static Verbosity GetVerbosity();
    static void SetVerbosity(Verbosity verbosity);
    static void SetVerbosity(const std::string &verbosity);
    static void CycleVerbosityUp();
    static void CycleVerbosityDown();
    static void DefineVerbosity(Verbosity verbosity, VerbositySpec spec);
    static void DefineVerbosity(const std::string &verbosity, VerbositySpec spec);

    // Returns the file's name, which if `dated` is `path` followed by "_<date>_<time>.log".
    static std::string InitFileSink(Severity severity, const std::string &path, bool dated = true);
    static std::string InitFileSink(const std::string &severity, const std::string &path, bool dated = true);
    static void RemoveFileSink();
    static Severity GetFileSeverity();
    static void SetFileSeverity(Severity severity);
    static void SetFileSeverity(const std::string &severity);

    // Sinks get libfmq's own lines too, and are called one at a time. A `key` that is taken, or for removal unknown,
    // throws std::runtime_error. For the severities, an unknown one throws std::out_of_range.
    static void AddCustomSink(const std::string &key, Severity severity, Sink sink);
    static void AddCustomSink(const std::string &key, const std::string &severity, Sink sink);
    static void RemoveCustomSink(const std::string &key);
    static Severity GetCustomSeverity(const std::string &key);
    static void SetCustomSeverity(const std::string &key, Severity severity);
    static void SetCustomSeverity(const std::string &key, const std::string &severity);

    // Runs after each LOG(fatal).
    static void OnFatal(std::function<void()> callback);

    static std::string_view SeverityName(Severity severity);
    static std::string_view VerbosityName(Verbosity verbosity);
    static std::string GetColoredSeverityString(Severity severity);
    static std::string ColorOut(Color color, std::string_view text);
    static std::string startColor(Color color);
    static std::string endColor();

    static constexpr bool fIsDestructed = false; // This log also works during exit.
    static const std::unordered_map<std::string_view, Severity> fSeverityMap;
    static const std::unordered_map<std::string_view, Verbosity> fVerbosityMap;
    static const std::array<std::string_view, 16> fSeverityNames;
    static const std::array<std::string_view, 9> fVerbosityNames;

  private:
    Severity fSeverity;
    Verbosity fVerbosity;
    std::string fFile, fLine, fFunction;
    std::ostringstream fText;
};

std::ostream &operator<<(std::ostream &stream, const Severity &severity);
std::ostream &operator<<(std::ostream &stream, const Verbosity &verbosity);

} // namespace fair

#define FAIR_LOG_QUOTE(word) #word
#define CONVERTTOSTRING(word) FAIR_LOG_QUOTE(word)
#ifdef FAIRLOGGER_USE_BOOST_PRETTY_FUNCTION
#define MSG_ORIGIN __FILE__, CONVERTTOSTRING(__LINE__), __PRETTY_FUNCTION__
#else
#define MSG_ORIGIN __FILE__, CONVERTTOSTRING(__LINE__), __func__
#endif

// Runs the next statement only if the line is wanted. Unlike an `if`, the loop cannot capture a following `else`.
#define FAIR_LOG_WHEN(level, condition)                                                                                \
    for (bool fairLogWanted =                                                                                          \
             !::fair::Logger::SuppressSeverity(level) && (condition) && ::fair::Logger::Logging(level);                \
         fairLogWanted; fairLogWanted = false)

// These take a fair::Severity.
#define FAIR_LOGD(level, file, line, function) FAIR_LOG_WHEN(level, true)::fair::Logger(level, file, line, function)
#define FAIR_LOG_HERE(level, condition) FAIR_LOG_WHEN(level, condition)::fair::Logger(level, MSG_ORIGIN)
#define FAIR_LOGPD(level, ...) FAIR_LOG_HERE(level, true) << ::fmt::format(__VA_ARGS__)
#define FAIR_LOGFD(level, ...) FAIR_LOG_HERE(level, true) << ::fmt::sprintf(__VA_ARGS__)

// These take the bare name of one.
#define FAIR_LOG(name) FAIR_LOG_HERE(::fair::Severity::name, true)
#define FAIR_LOG_IF(name, condition) FAIR_LOG_HERE(::fair::Severity::name, condition)
#define FAIR_LOGP(name, ...) FAIR_LOGPD(::fair::Severity::name, __VA_ARGS__)
#define FAIR_LOGF(name, ...) FAIR_LOGFD(::fair::Severity::name, __VA_ARGS__)
#define FAIR_LOGV(name, verbosity)                                                                                     \
    FAIR_LOG_WHEN(::fair::Severity::name, true)::fair::Logger(::fair::Severity::name, ::fair::Verbosity::verbosity,    \
                                                              MSG_ORIGIN)
#define FAIR_LOGN(name) FAIR_LOGV(name, verylow).LogEmptyLine()

// Define FAIR_NO_<macro> to keep a short name for another library.
#ifndef FAIR_NO_LOG
#undef LOG
#define LOG FAIR_LOG
#endif
#ifndef FAIR_NO_LOGV
#undef LOGV
#define LOGV FAIR_LOGV
#endif
#ifndef FAIR_NO_LOGN
#undef LOGN
#define LOGN FAIR_LOGN
#endif
#ifndef FAIR_NO_LOGD
#undef LOGD
#define LOGD FAIR_LOGD
#endif
#ifndef FAIR_NO_LOG_IF
#undef LOG_IF
#define LOG_IF FAIR_LOG_IF
#endif
#ifndef FAIR_NO_LOGP
#undef LOGP
#define LOGP FAIR_LOGP
#endif
#ifndef FAIR_NO_LOGF
#undef LOGF
#define LOGF FAIR_LOGF
#endif
#ifndef FAIR_NO_LOGPD
#undef LOGPD
#define LOGPD FAIR_LOGPD
#endif
#ifndef FAIR_NO_LOGFD
#undef LOGFD
#define LOGFD FAIR_LOGFD
#endif
