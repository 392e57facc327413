// The log.

#include "output.h"

#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>

static void capture_console(void) {
    CHECK(freopen("console", "w", stdout));
}

CASE(console_lines_have_fairlogger_s_form_and_keep_their_order, ONCE) {
    capture_console();
    printf("host first\n");
    CHECK_OK(fmq_log(FMQ_SEVERITY_DEBUG, "hidden"));
    CHECK_OK(fmq_log(FMQ_SEVERITY_ALARM, "crate 3 is hot"));
    CHECK_OK(fmq_log_at(FMQ_SEVERITY_INFO, FMQ_VERBOSITY_VERYHIGH, "src/tdc.c", 12, "arm", "armed"));
    CHECK(has_line(text_in("console"), "^host first\n\\[[0-9]{2}:[0-9]{2}:[0-9]{2}\\]\\[ALARM\\] crate 3 is hot$"));
    CHECK(has_line(text_in("console"), "^\\[test-log\\]\\[[0-9:]{8}\\.[0-9]{6}\\]\\[INFO\\]\\[tdc.c:12:arm\\] armed$"));
    CHECK(!fmq_log_is_enabled(FMQ_SEVERITY_DEBUG) && !fmq_log_is_enabled(FMQ_SEVERITY_NOLOG));
    CHECK_ERROR(fmq_log(16, "x"), FMQ_ERROR_INVALID, "FMQ_SEVERITY_");
}

CASE(severities_have_names, ONCE) {
    uint32_t severity;
    CHECK_OK(fmq_severity_from_name("warning", &severity));
    CHECK_EQ(severity, 10);
    CHECK_TEXT(fmq_severity_name(severity), "WARN");
    CHECK_TEXT(fmq_severity_name(99), "");
    CHECK_ERROR(fmq_verbosity_from_name("loud", &severity), FMQ_ERROR_CONFIG, "veryhigh");
}

static void keep_line(uint32_t severity, const char *file, uint32_t line, const char *function, const char *text,
                      void *kept) {
    strcat(kept, test_format("%u %s:%u:%s %s;", severity, file, line, function, text));
    fmq_log(FMQ_SEVERITY_ERROR, "from the callback");
}

CASE(a_callback_takes_the_log_over, ONCE) {
    char kept[128] = "";
    capture_console();
    CHECK_OK(fmq_log_set_verbosity(FMQ_VERBOSITY_VERYLOW));
    CHECK_OK(fmq_log_set_callback(keep_line, kept, FMQ_SEVERITY_WARN, false));
    CHECK_OK(fmq_log(FMQ_SEVERITY_INFO, "too mild"));
    CHECK_OK(fmq_log_at(FMQ_SEVERITY_ERROR, FMQ_VERBOSITY_LOW, "a.c", 5, "f", "taken"));
    CHECK_OK(fmq_log_set_callback(NULL, NULL, FMQ_SEVERITY_NOLOG, false));
    CHECK_OK(fmq_log(FMQ_SEVERITY_INFO, "back"));
    CHECK_TEXT(kept, "13 a.c:5:f taken;");
    CHECK_TEXT(text_in("console"), "from the callback\nback\n");
}

CASE(properties_steer_the_log, ONCE) {
    fmq_config *config;
    glob_t found;
    capture_console();
    setenv("FAIRMQ_SEVERITY", "trace", 1);
    CHECK_OK(fmq_config_new(&config));
    CHECK_OK(fmq_config_set_string(config, "severity", "error"));
    CHECK_OK(fmq_log_follow_config(config));
    CHECK_EQ(fmq_log_severity(FMQ_LOG_CONSOLE), FMQ_SEVERITY_TRACE);
    CHECK_OK(fmq_config_set_string(config, "severity", "warn"));
    CHECK_EQ(fmq_log_severity(FMQ_LOG_CONSOLE), FMQ_SEVERITY_WARN);

    CHECK_OK(fmq_config_set_string(config, "verbosity", "low"));
    CHECK_OK(fmq_config_set_string(config, "color", "true"));
    CHECK_OK(fmq_config_set_string(config, "log-to-file", "night"));
    CHECK_OK(fmq_log(FMQ_SEVERITY_DEBUG, "one"));
    CHECK_OK(fmq_log(FMQ_SEVERITY_ERROR, "two"));
    CHECK_TEXT(text_in("console"), "[\033[01;31mERROR\033[0m] two\n");
    CHECK_EQ(glob("night_2*-*-*_*_*_*.log", 0, NULL, &found), 0);
    CHECK_TEXT(text_in(found.gl_pathv[0]), "[DEBUG] one\n[ERROR] two\n");
    CHECK_ERROR(fmq_log_open_file("no/such/folder", false, FMQ_SEVERITY_INFO, NULL), FMQ_ERROR_SYSTEM, "no/such");
    globfree(&found);
    fmq_config_free(config);
}

static atomic_int slow_calls_entered, slow_calls_left;

static void dawdle(uint32_t severity, const char *file, uint32_t line, const char *function, const char *text,
                   void *user) {
    (void)severity, (void)file, (void)line, (void)function, (void)text, (void)user;
    slow_calls_entered++;
    test_sleep_ms(200);
    slow_calls_left++;
}

static void *log_once(void *unused) {
    fmq_log(FMQ_SEVERITY_INFO, "slow");
    return unused;
}

static void say_goodbye(void) {
    fmq_log(FMQ_SEVERITY_INFO, "at exit");
    _exit(EXIT_SUCCESS);
}

static void log_in_child(void *unused) {
    (void)unused;
    capture_console();
    CHECK_OK(fmq_log_set_callback(NULL, NULL, FMQ_SEVERITY_NOLOG, false));
    atexit(say_goodbye);
    exit(EXIT_FAILURE);
}

CASE(removing_a_callback_waits_for_it_but_not_in_a_forked_child, ONCE) {
    pthread_t thread;
    CHECK_OK(fmq_log_set_callback(dawdle, NULL, FMQ_SEVERITY_INFO, false));
    CHECK_EQ(pthread_create(&thread, NULL, log_once, NULL), 0);
    CHECK_EVENTUALLY(slow_calls_entered == 1);
    child_join(child_start(log_in_child, NULL));
    CHECK_CONTAINS(text_in("console"), "[INFO] at exit\n");
    CHECK_OK(fmq_log_set_callback(NULL, NULL, FMQ_SEVERITY_NOLOG, false));
    CHECK_EQ(slow_calls_left, 1);
    pthread_join(thread, NULL);
}
