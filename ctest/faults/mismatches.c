// Ends that do not belong together: nothing passes between them, and the log says why.

#include "device.h"
#include "output.h"
#include "sessions.h"

#include <sys/socket.h>
#include <sys/un.h>

// Each type, and those that it may talk to.
static const char *const TYPES[][2] = {
    {"push", " pull "},
    {"pull", " push "},
    {"pub", " sub xsub "},
    {"xpub", " sub xsub "},
    {"sub", " pub xpub "},
    {"xsub", " pub xpub "},
    {"req", " rep router "},
    {"rep", " req dealer "},
    {"dealer", " rep dealer router "},
    {"router", " req dealer router "},
    {"pair", " pair "},
};

static bool log_names_both(const char *channel, const char *one, const char *other) {
    const char *log = text_in("log");
    return has_line(log, test_format("%s.*\\<%s\\>.*\\<%s\\>", channel, one, other)) ||
           has_line(log, test_format("%s.*\\<%s\\>.*\\<%s\\>", channel, other, one));
}

static fmq_channel *attach(const fmq_transport *transport, const char *name, const char *type, const char *address) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, name, type, &channel));
    CHECK_OK(fmq_channel_set(channel, "linger", "0"));
    CHECK_OK(address ? fmq_channel_connect(channel, address) : fmq_channel_bind(channel, test_tcp_address()));
    return channel;
}

CASE(any_two_types_that_do_not_match_are_named_at_both_ends, EACH_TRANSPORT, FAULT) {
    log_capture();
    for (size_t bound = 0; bound < COUNT(TYPES); bound++) {
        CHECK_EQ(truncate("log", 0), 0);
        fmq_transport *transport = test_transport();
        fmq_channel *ends[1 + COUNT(TYPES)] = {attach(transport, "server", TYPES[bound][0], NULL)};
        const char *address = channel_property(ends[0], "address");
        for (size_t at = 0; at < COUNT(TYPES); at++)
            if (!strstr(TYPES[bound][1], test_format(" %s ", TYPES[at][0])))
                ends[1 + at] = attach(transport, test_format("client%zu-", at), TYPES[at][0], address);
        for (size_t at = 0; at < COUNT(TYPES); at++) {
            CHECK_EVENTUALLY(!ends[1 + at] ||
                             log_names_both(test_format("client%zu-", at), TYPES[bound][0], TYPES[at][0]));
            CHECK_EVENTUALLY(!ends[1 + at] || log_names_both("server", TYPES[bound][0], TYPES[at][0]));
        }
        for (size_t at = 0; at < COUNT(ends); at++) {
            CHECK(!ends[at] || fmq_channel_peer_count(ends[at]) == 0);
            fmq_channel_free(ends[at]);
        }
        fmq_transport_free(transport);
    }
}

CASE(a_mistyped_session_gets_nothing_in_any_pattern, SHMEM_ONLY, FAULT) {
    static const char *const patterns[][2] = {{"push", "pull"}, {"pub", "sub"}, {"pair", "pair"}, {"req", "rep"}};
    log_capture();
    fmq_transport *right = SHMEM("session", "physics");
    fmq_transport *wrong = SHMEM("session", "phsyics", "shmid", test_format("%u", test_shmid() ^ 0x40000000));
    for (size_t at = 0; at < COUNT(patterns); at++) {
        const char *names[] = {test_format("in%zu", at), test_format("out%zu", at)};
        fmq_channel *input = attach(right, names[0], patterns[at][1], NULL);
        fmq_channel *output = attach(wrong, names[1], patterns[at][0], channel_property(input, "address"));
        SEND_TEXTS(output, "misdirected", "frame");
        CHECK_EVENTUALLY(log_names_both(names[0], "physics", "phsyics") &&
                         log_names_both(names[1], "physics", "phsyics"));
        expect_silence(input);
        fmq_channel_free(output), fmq_channel_free(input);
    }
    fmq_transport_free(right), fmq_transport_free(wrong);
}

CASE(a_common_shmid_joins_sessions_of_different_names, SHMEM_ONLY, FAULT) {
    fmq_transport *one = SHMEM("session", "one"), *two = SHMEM("session", "two");
    fmq_channel *input = test_bind(one, "pull", "data"), *output = test_connect(two, "push", "data");
    pattern_send(output, MIB, 1);
    pattern_expect(input, MIB, 1);
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(one), fmq_transport_free(two);
}

static void knock(const char *bytes) {
    struct sockaddr_un address = {AF_UNIX, "link"};
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_EQ(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(send(client, bytes, strlen(bytes), MSG_NOSIGNAL), strlen(bytes));
    for (char reply[256]; read(client, reply, sizeof reply) > 0;) {
    }
    close(client);
}

CASE(stray_clients_take_no_data_and_do_not_flood_the_log, EACH_TRANSPORT, FAULT) {
    log_capture();
    struct link link = link_open("push", "pull");
    fmq_transport *other = test_transport_of(test_on_shmem() ? "zeromq" : "shmem");
    fmq_channel *stray = test_connect(other, "pull", "link");
    for (uint64_t number = 0; number < 50; number++) {
        knock(test_format("GET /metrics/%d HTTP/1.1\r\nHost: localhost\r\nUser-Agent: a monitor of the site\r\n\r\n",
                          (int)number));
        pattern_send(link.bound, KIB, number);
        pattern_expect(link.connected, KIB, number);
    }
    CHECK_EVENTUALLY(log_count("no link") >= 3);
    expect_silence(stray);
    CHECK(log_count("no link") <= 6);
    fmq_channel_free(stray), fmq_transport_free(other), link_close(link);
}
