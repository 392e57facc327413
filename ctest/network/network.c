// zeromq between hosts: links that are cut, hosts that vanish or restart, and peers that are only slow.

#include "channels.h"
#include "hosts.h"

#include <sys/wait.h>

#define NETWORK ZEROMQ_ONLY, .hosts = true, .timeout_s = 60, .labels = "faults"

enum { PORT = 5555, SIZE = 4 * KIB, QUEUE = 10, SHORT_TIMEOUT_S = 3, DEFAULT_TIMEOUT_S = 10 };

static const char DEAD[] = "is taken for dead", LOST[] = "the messages on their way to it are lost";

// A channel with a transport of its own, whose threads stay on the host where it was made.
struct end {
    fmq_transport *transport;
    fmq_channel *channel;
};

static void set_up(unsigned hosts) {
    log_capture();
    for (unsigned host = 1; host <= hosts; host++)
        host_add(host);
}

// Host 1 binds, and the others connect to it.
static struct end open_end(unsigned host, const char *socket_type, unsigned timeout_s) {
    struct end end;
    host_enter(host);
    fmq_config *config = test_config();
    if (timeout_s != DEFAULT_TIMEOUT_S)
        CHECK_OK(fmq_config_set_int(config, "peer-timeout", timeout_s));
    CHECK_OK(fmq_transport_new("zeromq", config, &end.transport));
    fmq_config_free(config);
    end.channel = channel_with_queues(end.transport, socket_type, QUEUE);
    CHECK_OK((host == 1 ? fmq_channel_bind : fmq_channel_connect)(end.channel, host_address(1, PORT)));
    return end;
}

static void close_end(struct end end) {
    fmq_channel_free(end.channel);
    fmq_transport_free(end.transport);
}

static void await_peers(struct end end, size_t count) {
    CHECK_EVENTUALLY(fmq_channel_peer_count(end.channel) == count);
}

static void expect_run(struct end end, size_t count) {
    for (size_t seed = 0; seed < count; seed++)
        pattern_expect(end.channel, SIZE, seed);
}

static void pass_one(struct end from, struct end to) {
    pattern_send(from.channel, 100, 7);
    pattern_expect(to.channel, 100, 7);
}

CASE(a_short_cut_loses_and_repeats_nothing, NETWORK) {
    set_up(2);
    struct end out = open_end(1, "push", DEFAULT_TIMEOUT_S), in = open_end(2, "pull", DEFAULT_TIMEOUT_S);
    pass_one(out, in);
    host_cut(2);
    size_t sent = channel_fill(out.channel, SIZE);
    test_sleep_ms(1500);
    expect_silence(in.channel);
    host_heal(2);
    expect_run(in, sent);
    pass_one(out, in);
    close_end(out), close_end(in);
    CHECK_EQ(log_count("ERROR"), 0);
}

// A connecting sender keeps its queue, which holds the newest messages.
static void expect_the_newest(struct end in, size_t sent) {
    fmq_message *first = receive_message(in.channel);
    size_t seed = 0;
    while (!pattern_matches(fmq_message_data(first), SIZE, seed))
        CHECK(++seed < sent);
    fmq_message_free(first);
    CHECK(seed > 0 && sent - seed >= QUEUE / 2);
    while (++seed < sent)
        pattern_expect(in.channel, SIZE, seed);
}

CASE(a_long_cut_loses_one_run_of_messages_and_both_ends_say_so, NETWORK) {
    set_up(2);
    struct end in = open_end(1, "pull", SHORT_TIMEOUT_S), out = open_end(2, "push", SHORT_TIMEOUT_S);
    pass_one(out, in);
    host_cut(2);
    size_t sent = channel_fill(out.channel, SIZE);
    await_peers(in, 0), await_peers(out, 0);
    CHECK_EVENTUALLY(log_count(DEAD) == 2 && log_count(LOST) == 1);
    host_heal(2);

    expect_the_newest(in, sent);
    pass_one(out, in);
    close_end(out), close_end(in);
}

CASE(what_was_given_up_does_not_arrive_among_later_messages, NETWORK) {
    set_up(2);
    // The receiver is more patient, and so still has the old link when the cut heals.
    struct end in = open_end(1, "dealer", 30), out = open_end(2, "dealer", SHORT_TIMEOUT_S);
    pass_one(out, in);
    host_cut(2);
    size_t sent = channel_fill(out.channel, SIZE);
    await_peers(out, 0);
    host_heal(2);
    expect_the_newest(in, sent);
    await_peers(in, 1);
    expect_silence(in.channel);
    close_end(out), close_end(in);
}

CASE(by_default_a_vanished_host_is_noticed_in_ten_seconds_idle_or_not, NETWORK) {
    set_up(2);
    struct end out = open_end(1, "push", DEFAULT_TIMEOUT_S), in = open_end(2, "pull", DEFAULT_TIMEOUT_S);
    pass_one(out, in);
    host_cut(2);
    pattern_send(out.channel, SIZE, 0);
    test_sleep_ms(DEFAULT_TIMEOUT_S * 1000 / 2);
    CHECK_EQ(log_count(DEAD), 0);
    await_peers(out, 0), await_peers(in, 0);
    CHECK_EVENTUALLY(log_count("has not answered for 10 s") == 2 && log_count(LOST) == 1);
    close_end(out), close_end(in);
}

static void idle_until_killed(void *unused) {
    (void)unused;
    open_end(2, "pull", SHORT_TIMEOUT_S);
    pause();
}

CASE(a_push_goes_on_to_its_other_peers_and_its_closing_waits_for_no_dead_one, NETWORK) {
    set_up(3);
    pid_t doomed = child_start(idle_until_killed, NULL);
    struct end out = open_end(1, "push", SHORT_TIMEOUT_S), other = open_end(3, "pull", SHORT_TIMEOUT_S);
    await_peers(out, 2);
    host_cut(2);
    child_kill(doomed);
    size_t sent = channel_fill(out.channel, SIZE), received = 0;
    fmq_message *message = empty_message();
    while (fmq_channel_receive(other.channel, message, 500) == FMQ_OK)
        received++;
    fmq_message_free(message);
    CHECK(received > 0 && received < sent);
    for (int round = 0; round < 3 * QUEUE; round++)
        pass_one(out, other);
    close_end(out);
    CHECK_EVENTUALLY(log_count(DEAD) == 1 && log_count(LOST) + log_count("closing drops") >= 1);
    close_end(other);
}

CASE(a_host_that_vanishes_while_its_window_is_shut_is_noticed, NETWORK) {
    set_up(2);
    struct end out = open_end(1, "push", SHORT_TIMEOUT_S), in = open_end(2, "pull", SHORT_TIMEOUT_S);
    await_peers(out, 1);
    channel_fill(out.channel, SIZE);
    host_cut(2);
    // An older kernel's probes are seconds apart by now.
    for (int64_t deadline = test_now_ms() + 30000; log_count(DEAD) < 2 || log_count(LOST) < 1; test_sleep_ms(10))
        CHECK(test_now_ms() < deadline);
    // What had reached the host is still delivered, though the receiver's own queue had no room for it.
    expect_run(in, 2 * QUEUE);
    close_end(out), close_end(in);
}

CASE(a_bound_pair_takes_a_successor_from_another_host, NETWORK) {
    set_up(3);
    struct end bound = open_end(1, "pair", SHORT_TIMEOUT_S), old = open_end(2, "pair", SHORT_TIMEOUT_S);
    pass_one(old, bound);
    host_cut(2);
    pattern_send(bound.channel, SIZE, 0);
    struct end successor = open_end(3, "pair", SHORT_TIMEOUT_S);
    pass_one(successor, bound), pass_one(bound, successor);
    CHECK_EVENTUALLY(log_count(LOST) >= 1);
    close_end(bound), close_end(old), close_end(successor);
}

// The new kernel resets the old connection at the next probe, so no timeout has to pass.
static void reboot(unsigned host, const char *own_type, const char *peer_type) {
    set_up(2);
    struct end survivor = open_end(3 - host, own_type, DEFAULT_TIMEOUT_S);
    struct end old = open_end(host, peer_type, DEFAULT_TIMEOUT_S);
    pass_one(old, survivor);
    host_remove(host);
    close_end(old);
    host_add(host);
    struct end restarted = open_end(host, peer_type, DEFAULT_TIMEOUT_S);
    pass_one(restarted, survivor);
    if (strcmp(own_type, "pair") == 0)
        pass_one(survivor, restarted);
    CHECK_EQ(fmq_channel_peer_count(survivor.channel), 1);
    CHECK_EQ(log_count(DEAD), 0);
    close_end(survivor), close_end(restarted);
}

CASE(a_bound_pair_takes_its_peer_back_after_a_reboot, NETWORK) {
    reboot(2, "pair", "pair");
}

CASE(a_connecting_receiver_finds_its_sender_again_after_a_reboot, NETWORK) {
    reboot(1, "pull", "push");
}

static void receive_run(void *count) {
    struct end in = open_end(2, "pull", SHORT_TIMEOUT_S);
    // Having a peer would not show that its own part of the handshake has gone out.
    pattern_expect(in.channel, SIZE, 0);
    raise(SIGSTOP);
    expect_run(in, *(_Atomic size_t *)count);
    close_end(in);
}

CASE(a_stopped_peer_is_never_dropped, NETWORK) {
    set_up(2);
    _Atomic size_t *sent = child_shared(sizeof *sent);
    pid_t receiver = child_start(receive_run, sent);
    struct end out = open_end(1, "push", SHORT_TIMEOUT_S);
    pattern_send(out.channel, SIZE, 0);
    CHECK_EQ(waitpid(receiver, NULL, WUNTRACED), receiver);
    await_peers(out, 1);
    *sent = channel_fill(out.channel, SIZE);
    test_sleep_ms(2 * SHORT_TIMEOUT_S * 1000);
    CHECK_EQ(fmq_channel_peer_count(out.channel), 1);
    child_signal(receiver, SIGCONT);
    child_join(receiver);
    close_end(out);
    CHECK_EQ(log_count("ERROR"), 0);
}

CASE(peers_that_neither_read_nor_send_are_never_dropped, NETWORK) {
    set_up(3);
    struct end in = open_end(1, "pull", SHORT_TIMEOUT_S);
    struct end busy = open_end(2, "push", SHORT_TIMEOUT_S), idle = open_end(3, "push", SHORT_TIMEOUT_S);
    await_peers(in, 2);
    size_t sent = channel_fill(busy.channel, SIZE);
    test_sleep_ms(2 * SHORT_TIMEOUT_S * 1000);
    expect_run(in, sent);
    pass_one(idle, in);
    close_end(busy), close_end(idle), close_end(in);
    CHECK_EQ(log_count("ERROR"), 0);
}
