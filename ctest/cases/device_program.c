// A device as a program: its command line, its control modes, signals and its exit status.

#include "output.h"

// The bound is 200 ms. The rest allows for a busy machine.
#define PROMPT_MS 2000

struct program {
    fmq_stage_fn setup;
    void *user;
    const char *arguments; // With spaces between them.
    const char *keys;      // Standard input, which stays open. With none, it is /dev/null.
};

static void run_program(void *description) {
    const struct program *program = description;
    char *argv[64],
        *line = strdup(test_format("bin/dev --id dev1 --session %s --shmid %u --transport %s %s", test_session(),
                                   test_shmid(), *test_kind() ? test_kind() : "zeromq", program->arguments));
    int argc = 0, input[2];
    for (char *word = strtok(line, " "); word; word = strtok(NULL, " "))
        argv[argc++] = word;
    CHECK(freopen("output", "w", stdout) && freopen("/dev/null", "r", stdin));
    if (program->keys)
        CHECK(!pipe(input) && write(input[1], program->keys, strlen(program->keys)) >= 0 && dup2(input[0], 0) == 0);
    int status = fmq_main(argc, argv, program->setup, program->user);
    fflush(stdout);
    _exit(status);
}

static pid_t start(struct program program) {
    unlink("output");
    return child_start(run_program, &program);
}

static void wait_for_output(const char *part) {
    for (int64_t deadline = test_now_ms() + 10000; !strstr(text_in("output"), part); test_sleep_ms(1))
        if (test_now_ms() > deadline)
            CHECK_CONTAINS(text_in("output"), part);
}

static void end_promptly(pid_t child, int signal) {
    int64_t sent = test_now_ms();
    child_signal(child, signal);
    child_join(child);
    CHECK(test_now_ms() - sent < PROMPT_MS);
    CHECK_CONTAINS(text_in("output"), "IDLE ---> EXITING");
}

static int say_greeting(fmq_device *device, void *unused) {
    (void)unused;
    char *greeting;
    CHECK_OK(fmq_config_get_string(fmq_device_config(device), "greeting", &greeting));
    puts(greeting);
    fmq_string_free(greeting);
    return FMQ_OK;
}

static int greeter(fmq_device *device, void *unused) {
    CHECK_OK(fmq_device_add_option(device, "greeting", FMQ_OPTION_STRING, "hello", "What to say."));
    CHECK_ERROR(fmq_device_add_option(device, "rate", FMQ_OPTION_FLOAT, NULL, ""), FMQ_ERROR_INVALID, "already");
    CHECK_OK(fmq_device_expect_channel(device, "spare", 0, 4, true));
    CHECK_OK(fmq_device_set_version(device, "3.1"));
    return fmq_device_on(device, FMQ_STAGE_RUN, say_greeting, unused);
}

CASE(options_reach_the_program_and_strays_only_warn, ONCE) {
    child_join(start((struct program){greeter, .arguments = "--greeting --odd stray --sesion x --shm-monitor true"}));
    CHECK(has_line(text_in("output"), "^--odd$"));
    CHECK(has_line(text_in("output"), "^\\[[0-9:]{8}\\]\\[STATE\\] READY ---> RUNNING$"));
    CHECK_CONTAINS(text_in("output"), "[WARN] ignoring \"stray\"");
    CHECK_CONTAINS(text_in("output"), "did you mean --session?");
}

CASE(questions_are_answered_without_running, ONCE) {
    static const char *const answers[][2] = {{"-h", "--greeting TEXT +What to say\\. \\[hello\\]$"},
                                             {"--version", "^dev 3\\.1\nlibfmq [0-9]"},
                                             {"--print-channels", "^spare:0:4$"},
                                             {"--print-options --greeting hi", "^greeting:hi:string:What to say\\.$"}};
    for (size_t at = 0; at < 4; at++) {
        child_join(start((struct program){greeter, .arguments = answers[at][0]}));
        CHECK(has_line(text_in("output"), answers[at][1]) && !strstr(text_in("output"), "IDLE"));
    }
}

static int ignore_data(fmq_device *device, fmq_message *message, size_t index, void *unused) {
    (void)device, (void)message, (void)index, (void)unused;
    return FMQ_OK;
}

static int sink(fmq_device *device, void *unused) {
    return fmq_device_on_data(device, "in", ignore_data, unused);
}

CASE(a_configuration_that_can_never_work_stops_before_binding, ONCE) {
    static const char *const mistakes[][2] = {
        {"in:type=pull,method=bind,adress=ipc://in", "did you mean \"address\"?"},
        {"in:type=pull,method=bind,address=tcp://127.0.0.1:99999", "dev1: in[0]: address \"tcp://127.0.0.1:99999\""},
        {"in:type=pull,method=connect,address=tcp://127.0.0.1", "needs a host and a port"},
        {"in:type=pull,address=ipc://in", "no method"},
        {"in:type=push,method=bind,address=ipc://in", "a push channel cannot receive"},
        {"other:type=pull,method=bind,address=ipc://in", "no channel \"in\" (configured: first, other)"},
        {"--rate fast", "--rate: \"fast\" is not a number"},
        {"--transport pigeon", "unknown transport \"pigeon\""},
        {"--mq-config absent.json", "cannot read \"absent.json\""}};
    for (size_t at = 0; at < sizeof mistakes / sizeof *mistakes; at++) {
        const char *line =
            test_format("--channel-config first:type=pub,method=bind,address=ipc://a %s", mistakes[at][0]);
        CHECK_EQ(child_wait(start((struct program){sink, .arguments = line})), 1);
        CHECK_CONTAINS(text_in("output"), mistakes[at][1]);
        CHECK(!strstr(text_in("output"), "BINDING") && access("a", F_OK) != 0);
    }
}

#define INPUT "--channel-config in:type=pull,method=bind,address=ipc://in"

static int sleep_for_ever(fmq_device *device, void *unused) {
    (void)unused;
    fmq_log(FMQ_SEVERITY_INFO, "asleep");
    return fmq_device_wait_for(device, FMQ_WAIT_FOREVER);
}

static int receive_for_ever(fmq_device *device, void *unused) {
    (void)unused;
    fmq_channel *in;
    fmq_message *message;
    CHECK_OK(fmq_device_channel(device, "in", 0, &in));
    CHECK_OK(fmq_message_new_empty(&message));
    fmq_log(FMQ_SEVERITY_INFO, "asleep");
    fmq_result result = fmq_channel_receive(in, message, FMQ_WAIT_FOREVER);
    fmq_message_free(message);
    return result;
}

static int sleeper(fmq_device *device, void *stage) {
    uint32_t at = *(uint32_t *)stage;
    return fmq_device_on(device, at, at % 2 && at > FMQ_STAGE_BIND ? receive_for_ever : sleep_for_ever, NULL);
}

CASE(a_signal_ends_a_wait_in_any_stage, EACH_TRANSPORT) {
    // In the stages left out, a transition is pending and so nothing waits.
    static const uint32_t stages[] = {FMQ_STAGE_BIND,    FMQ_STAGE_CONNECT,         FMQ_STAGE_INIT_TASK,
                                      FMQ_STAGE_PRE_RUN, FMQ_STAGE_CONDITIONAL_RUN, FMQ_STAGE_RUN,
                                      FMQ_STAGE_RESET,   FMQ_STAGE_RESET_TASK};
    for (size_t at = 0; at < sizeof stages / sizeof *stages; at++) {
        pid_t child = start((struct program){sleeper, (void *)&stages[at], .arguments = "--control static " INPUT});
        wait_for_output("asleep");
        end_promptly(child, at % 2 ? SIGINT : SIGTERM);
    }
}

CASE(a_signal_ends_connecting_and_every_control_mode, ONCE) {
    static const char *const modes[][2] = {{"--channel-config in:type=pull,method=connect", "waiting up to 120 s"},
                                           {"--control none " INPUT, "--> IDLE"},
                                           {"--control gui " INPUT, "---> RUNNING"},
                                           {"--control interactive " INPUT, "---> RUNNING"}};
    for (size_t at = 0; at < 4; at++) {
        pid_t child = start((struct program){sink, .arguments = modes[at][0], .keys = ""});
        wait_for_output(modes[at][1]);
        end_promptly(child, SIGTERM);
    }
}

static int hang(fmq_device *device, void *unused) {
    (void)device, (void)unused;
    fmq_log(FMQ_SEVERITY_INFO, "stuck");
    test_sleep_ms(60000);
    return FMQ_OK;
}

static int hanger(fmq_device *device, void *unused) {
    return fmq_device_on(device, FMQ_STAGE_RUN, hang, unused);
}

CASE(a_second_interrupt_ends_a_stuck_program, ONCE) {
    pid_t child = start((struct program){hanger, .arguments = ""});
    wait_for_output("stuck");
    child_signal(child, SIGINT);
    wait_for_output("shutdown request");
    child_signal(child, SIGINT);
    CHECK_EQ(child_wait(child), 128 + SIGINT);
}

CASE(the_host_gets_its_signal_handlers_back, ONCE) {
    signal(SIGTERM, SIG_IGN);
    CHECK_EQ(fmq_main(3, (char *[]){"dev", "--control", "static"}, greeter, NULL), 0);
    CHECK(signal(SIGTERM, SIG_DFL) == SIG_IGN);
}

CASE(keys_from_a_pipe_take_effect_in_order, EACH_TRANSPORT) {
    child_join(start((struct program){sink, .arguments = "--verbosity verylow " INPUT, .keys = "s t\ndcibxjrpZq"}));
    CHECK_CONTAINS(text_in("output"), "RESETTING DEVICE ---> IDLE\nIDLE\nIDLE ---> INITIALIZING DEVICE\n");
    CHECK_CONTAINS(text_in("output"), "in[0]: 0 peers connected\n");
    CHECK_CONTAINS(text_in("output"), "key 'Z' does nothing");
    CHECK(!strstr(text_in("output"), "not possible"));
}

CASE(with_no_input_it_runs_quietly_and_logs_its_rates, EACH_TRANSPORT) {
    pid_t child = start((struct program){sink, .arguments = INPUT " longer:type=pub,method=bind,address=ipc://out"});
    wait_for_output("] longer[0]: in: 0 (0 MB) out: 0 (0 MB)\n");
    CHECK_CONTAINS(text_in("output"), "[INFO]     in[0]: in: 0 (0 MB) out: 0 (0 MB)\n");
    CHECK(strlen(text_in("output")) < 2000);
    end_promptly(child, SIGINT);
}

// Acts as a plugin does: it rewrites a channel in a state callback, and drives the device itself.
static int steer(uint32_t state, void *device) {
    if (state == FMQ_STATE_INITIALIZING_DEVICE)
        CHECK_OK(fmq_config_set_string(fmq_device_config(device), "chans.in.0.address", "ipc://rewritten"));
    uint32_t next = state == FMQ_STATE_IDLE                  ? FMQ_TRANSITION_INIT_DEVICE
                    : state == FMQ_STATE_INITIALIZING_DEVICE ? FMQ_TRANSITION_COMPLETE_INIT
                                                             : FMQ_TRANSITION_BIND;
    if (state >= FMQ_STATE_IDLE && state <= FMQ_STATE_INITIALIZED)
        fmq_device_change_state(device, "plugin", next);
    return FMQ_OK;
}

static int with_plugin(fmq_device *device, void *unused) {
    (void)unused;
    CHECK_OK(fmq_device_take_control(device, "plugin"));
    return fmq_machine_subscribe_states(fmq_device_machine(device), "plugin", steer, device, NULL);
}

CASE(an_earlier_controller_keeps_control_until_a_signal, ONCE) {
    pid_t child = start((struct program){with_plugin, .arguments = "--control static " INPUT});
    wait_for_output("---> BOUND");
    CHECK(access("rewritten", F_OK) == 0 && access("in", F_OK) != 0);
    end_promptly(child, SIGTERM);
    CHECK(!strstr(text_in("output"), "CONNECTING"));
}

enum { BACKLOG = 500, BACKLOG_SIZE = 100000 };

static int send_backlog(fmq_device *device, void *unused) {
    (void)unused;
    fmq_channel *out;
    CHECK_OK(fmq_device_channel(device, "out", 0, &out));
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    for (int seed = 0; seed < BACKLOG; seed++)
        pattern_send(out, BACKLOG_SIZE, seed);
    return FMQ_OK;
}

static int producer(fmq_device *device, void *unused) {
    return fmq_device_on(device, FMQ_STAGE_RUN, send_backlog, unused);
}

static void outrun_a_consumer(bool is_signalled) {
    pid_t child = start((struct program){producer, .arguments = "--channel-config out:type=push,method=connect,"
                                                                "address=ipc://slow"});
    fmq_transport *transport = test_transport();
    fmq_channel *in;
    CHECK_OK(fmq_channel_new(transport, "in", "pull", &in));
    CHECK_OK(fmq_channel_set(in, "rcvBufSize", "1"));
    CHECK_OK(fmq_channel_bind(in, "ipc://slow"));
    wait_for_output("closing waits");
    if (is_signalled) {
        end_promptly(child, SIGTERM);
        CHECK_CONTAINS(text_in("output"), "[ERROR]");
    } else {
        for (int seed = 0; seed < BACKLOG; seed++)
            pattern_expect(in, BACKLOG_SIZE, seed);
        child_join(child);
    }
    fmq_channel_free(in);
    fmq_transport_free(transport);
}

CASE(a_run_that_ends_by_itself_waits_for_a_slow_consumer, ZEROMQ_ONLY) {
    outrun_a_consumer(false);
}

CASE(a_signal_ends_the_wait_for_a_slow_consumer, ZEROMQ_ONLY) {
    outrun_a_consumer(true);
}
