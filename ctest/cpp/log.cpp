// The log. These cases hold both for libfmq's own FairLogger package and for a site's FairLogger.

#include "fixtures.h"

#include <fstream>
#include <iomanip>

using fair::Logger;
using fair::Severity;

namespace {

std::string Contents(const std::string &path) {
    return fair::mq::tools::ToString(std::ifstream(path).rdbuf());
}

} // namespace

CASE(each_log_macro_writes_its_line, ONCE) {
    LogLines lines;
    const char *null = nullptr;
    LOG(info) << "stream " << std::hex << 255 << null;
    LOGP(warn, "{} of {:.1f}", 1, 2.0);
    LOGF(error, "%03d", 7);
    LOGV(state, verylow) << "bare";
    LOGN(info);
    LOGD(Severity::alarm, "file.cpp", "12", "function") << "placed";
    LOG_IF(info, 1 + 1 == 2) << "true";
    LOG_IF(info, 1 + 1 == 3) << "false";
    LOGPD(Severity::warn, "{}", "chosen");
    CHECK_STRING(
        lines.Text(),
        "INFO: stream ff\nWARN: 1 of 2.0\nERROR: 007\nSTATE: bare\nINFO: \nALARM: placed\nINFO: true\nWARN: chosen\n");
}

CASE(an_unwanted_log_line_is_not_evaluated, ONCE) {
    int evaluated = 0;
    Logger::SetConsoleSeverity("warn");
    LOG(info) << ++evaluated;
    LOGP(debug, "{}", ++evaluated);
    CHECK_EQ(evaluated, 0);
    if (evaluated != 0)
        LOG(warn) << "not this branch";
    else
        LOG(warn) << ++evaluated;
    CHECK_EQ(evaluated, 1);
}

CASE(libfmq_lines_reach_a_custom_sink, ONCE) {
    Logger::SetConsoleSeverity(Severity::nolog);
    LogLines lines(Severity::debug);
    CHECK_OK(fmq_log(FMQ_SEVERITY_WARN, "from C"));
    CHECK_OK(fmq_log(FMQ_SEVERITY_TRACE, "too fine"));
    const Link link("zeromq");
    CHECK(lines.Has("WARN: from C\n"));
    CHECK(lines.Has("DEBUG: Attached channel in"));
    CHECK(!lines.Has("too fine"));
}

CASE(each_sink_has_its_own_severity, ONCE) {
    LogLines everything(Severity::trace);
    std::string places;
    const auto sink = [&](const std::string &, const fair::LogMetaData &about) {
        places += fair::mq::tools::ToString(about.file, ':', about.line, ':', about.func, ' ');
        CHECK(std::abs(about.timestamp - time(nullptr)) < 60);
    };
    Logger::AddCustomSink("places", "error", sink);
    CHECK_THROWS(Logger::AddCustomSink("places", "info", sink), std::runtime_error, "");
    LOGD(Severity::info, "/src/a.cpp", "1", "f") << "first";
    LOGD(Severity::error, "/src/b.cpp", "2", "g") << "second";
    Logger::SetCustomSeverity("places", Severity::info);
    CHECK(Logger::GetCustomSeverity("places") == Severity::info);
    LOGD(Severity::info, "/src/c.cpp", "3", "h") << "third";
    Logger::RemoveCustomSink("places");
    LOG(error) << "fourth";
    CHECK_STRING(places, "b.cpp:2:g c.cpp:3:h ");
    CHECK_STRING(everything.Text(), "INFO: first\nERROR: second\nINFO: third\nERROR: fourth\n");
    CHECK_THROWS(Logger::RemoveCustomSink("places"), std::runtime_error, "");
}

CASE(the_console_and_the_file_get_each_line_once, ONCE) {
    using Info = fair::VerbositySpec::Info;
    CHECK(freopen("console", "w", stdout));
    Logger::SetConsoleColor(false);
    Logger::DefineVerbosity("user1", fair::VerbositySpec::Make(Info::severity, Info::severity));
    Logger::SetVerbosity("user1");
    CHECK_STRING(Logger::InitFileSink("info", "file", false), "file");
    LOG(info) << "one";
    CHECK_OK(fmq_log(FMQ_SEVERITY_ERROR, "two"));
    Logger::RemoveFileSink();
    LOGV(error, verylow) << "three";
    CHECK_STRING(Contents("console"), "[INFO] one\n[ERROR] two\nthree\n");
    CHECK_STRING(Contents("file"), "[INFO] one\n[ERROR] two\n");
}

CASE(a_fatal_line_is_always_shown_and_runs_its_callback, ONCE) {
    CHECK(freopen("console", "w", stdout));
    Logger::SetConsoleSeverity(Severity::nolog);
    Logger::OnFatal([] { throw std::logic_error("the end"); });
    CHECK_THROWS(LOG(fatal) << "last words", std::logic_error, "the end");
    CHECK_CONTAINS(Contents("console").c_str(), "last words");
}

CASE(a_throwing_sink_does_not_unwind_through_libfmq, ONCE) {
    Logger::AddCustomSink("throws", Severity::warn, [](auto &, auto &) { throw std::logic_error("from the sink"); });
    CHECK_THROWS(LOG(warn) << "in C++", std::logic_error, "from the sink");
    CHECK_OK(fmq_log(FMQ_SEVERITY_WARN, "in C"));
}

CASE(severities_have_names_and_cycle, ONCE) {
    CHECK_STRING(fair::mq::tools::ToString(Severity::warning, ' ', fair::Verbosity::high), "WARN high");
    CHECK(Logger::fSeverityMap.at("debug1") == Severity::debug1 && Logger::fSeverityMap.at("ERROR") == Severity::error);
    Logger::SetConsoleSeverity("no such severity");
    CHECK(Logger::GetConsoleSeverity() == Severity::info);
    Logger::CycleConsoleSeverityUp();
    CHECK(Logger::GetConsoleSeverity() == Severity::state);
    CHECK(Logger::GetVerbosity() == fair::Verbosity::low);
    Logger::CycleVerbosityDown();
    CHECK(Logger::GetVerbosity() == fair::Verbosity::verylow);
}
