// Binding and connecting: order, restarts, ports, peer counts, and peers that do not fit.

#include "channels.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static fmq_channel *attach(const fmq_transport *transport, const char *type, char method, const char *address) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, "data", type, &channel));
    CHECK_OK(fmq_channel_bind(channel, test_format("%c%s", method, address)));
    return channel;
}

enum { BIND = '@', CONNECT = '+' };

static void on_each_scheme(void (*body)(fmq_transport *transport, const char *address)) {
    fmq_transport *transport = test_transport();
    fmq_channel *probe = attach(transport, "pull", BIND, test_tcp_address());
    const char *tcp = channel_property(probe, "address") + 1;
    fmq_channel_free(probe);

    const char *addresses[] = {tcp, test_address("data"), test_format("ipc://@%s", test_session()), "inproc://data"};
    for (size_t i = 0; i < COUNT(addresses); i++) {
        fprintf(stderr, "%s\n", addresses[i]);
        body(transport, addresses[i]);
    }
    fmq_transport_free(transport);
}

static void in_each_order(fmq_transport *transport, const char *address) {
    for (int variant = 0; variant < 4; variant++) {
        bool binder_is_first = variant & 1, sender_is_first = variant & 2;
        fmq_channel *first =
            attach(transport, sender_is_first ? "push" : "pull", binder_is_first ? BIND : CONNECT, address);
        fmq_channel *second =
            attach(transport, sender_is_first ? "pull" : "push", binder_is_first ? CONNECT : BIND, address);
        pattern_send(sender_is_first ? first : second, 1000, variant);
        pattern_expect(sender_is_first ? second : first, 1000, variant);
        link_close((struct link){NULL, first, second});
    }
}

CASE(either_end_may_bind_and_either_may_come_first, EACH_TRANSPORT) {
    on_each_scheme(in_each_order);
}

static void with_a_late_binder(fmq_transport *transport, const char *address) {
    fmq_channel *out = attach(transport, "push", CONNECT, address);
    for (size_t i = 0; i < 100; i++)
        pattern_send(out, 1000, i);
    test_sleep_ms(30);
    CHECK_EQ(fmq_channel_peer_count(out), 0);
    fmq_channel *in = attach(transport, "pull", BIND, address);
    for (size_t i = 0; i < 100; i++)
        pattern_expect(in, 1000, i);
    link_close((struct link){NULL, in, out});
}

CASE(a_connecting_sender_queues_until_its_peer_is_up, EACH_TRANSPORT) {
    on_each_scheme(with_a_late_binder);
}

static void restart_one_end(fmq_transport *transport, const char *address, const char *sender, const char *receiver) {
    for (int variant = 0; variant < 4; variant++) {
        bool binder_stays = variant & 1, sender_stays = variant & 2;
        fmq_channel *stays =
            attach(transport, sender_stays ? sender : receiver, binder_stays ? BIND : CONNECT, address);
        for (int life = 0; life < 3; life++) {
            fmq_channel *restarts =
                attach(transport, sender_stays ? receiver : sender, binder_stays ? CONNECT : BIND, address);
            CHECK_EVENTUALLY(fmq_channel_peer_count(stays) == 1);
            // Over inproc://, a zeromq end joins its next peer during a call of its own.
            if (!sender_stays && strstr(address, "inproc"))
                expect_silence(stays);
            pattern_send(sender_stays ? stays : restarts, 1000, life);
            pattern_expect(sender_stays ? restarts : stays, 1000, life);
            fmq_channel_free(restarts);
            CHECK_EVENTUALLY(fmq_channel_peer_count(stays) == 0);
        }
        fmq_channel_free(stays);
    }
}

static void restart_push_or_pull(fmq_transport *transport, const char *address) {
    restart_one_end(transport, address, "push", "pull");
}

static void restart_pair(fmq_transport *transport, const char *address) {
    restart_one_end(transport, address, "pair", "pair");
}

CASE(push_and_pull_may_restart, EACH_TRANSPORT) {
    on_each_scheme(restart_push_or_pull);
}

CASE(a_pair_may_restart, EACH_TRANSPORT) {
    on_each_scheme(restart_pair);
}

static void succeed_an_unread_peer(fmq_transport *transport, const char *address) {
    fmq_channel *in = attach(transport, "pair", BIND, address), *out = attach(transport, "pair", CONNECT, address);
    CHECK_EVENTUALLY(fmq_channel_peer_count(out) == 1);
    SEND_TEXTS(out, "first life");
    fmq_channel_free(out);
    out = attach(transport, "pair", CONNECT, address);
    SEND_TEXTS(out, "second life");
    test_sleep_ms(100);
    EXPECT_TEXTS(in, "first life");
    EXPECT_TEXTS(in, "second life");
    link_close((struct link){NULL, in, out});
}

CASE(a_pair_loses_nothing_from_a_peer_that_restarts_early, EACH_TRANSPORT) {
    on_each_scheme(succeed_an_unread_peer);
}

CASE(a_dealer_restarts_under_its_identity, EACH_TRANSPORT) {
    fmq_config *config = test_config();
    fmq_transport *transport;
    CHECK_OK(fmq_config_set_string(config, "id", "worker"));
    CHECK_OK(fmq_transport_new(test_kind(), config, &transport));
    fmq_config_free(config);
    fmq_channel *router = test_bind(transport, "router", "data"), *dealer = NULL;
    for (int life = 0; life < 2; life++) {
        fmq_channel_free(dealer);
        dealer = test_connect(transport, "dealer", "data");
        CHECK_EVENTUALLY(fmq_channel_peer_count(dealer) == 1);
        SEND_TEXTS(dealer, "hello");
    }
    // The identity passes to the new life, so what the old one left unread may come under another.
    int named = 0;
    for (int life = 0; life < 2; life++) {
        fmq_message *identity = receive_message(router);
        named += fmq_message_size(identity) == 18 && memcmp(fmq_message_data(identity), "worker.data.dealer", 18) == 0;
        EXPECT_TEXTS(router, "hello");
        fmq_message_free(identity);
    }
    CHECK(named > 0);
    SEND_TEXTS(router, "worker.data.dealer", "welcome back");
    EXPECT_TEXTS(dealer, "welcome back");
    link_close((struct link){transport, router, dealer});
}

static void count_peers(fmq_transport *transport, const char *address) {
    fmq_channel *in = attach(transport, "pull", BIND, address), *senders[5];
    CHECK_EQ(fmq_channel_peer_count(in), 0);
    for (size_t i = 0; i < COUNT(senders); i++) {
        senders[i] = attach(transport, "push", CONNECT, address);
        CHECK_EVENTUALLY(fmq_channel_peer_count(in) == i + 1 && fmq_channel_peer_count(senders[i]) == 1);
    }
    for (size_t left = COUNT(senders); left-- > 0;) {
        fmq_channel_free(senders[left]);
        CHECK_EVENTUALLY(fmq_channel_peer_count(in) == left);
    }
    fmq_channel_free(in);
}

CASE(peers_are_counted_as_they_come_and_go, EACH_TRANSPORT) {
    on_each_scheme(count_peers);
}

static void bind_twice(fmq_transport *transport, const char *address) {
    fmq_channel *first = attach(transport, "pull", BIND, address), *second = channel_with_queues(transport, "push", 1);
    CHECK_ERROR(fmq_channel_bind(second, address), FMQ_ERROR_ADDRESS_IN_USE, address);
    CHECK_OK(fmq_channel_connect(second, address));
    pattern_send(second, 10, 1);
    pattern_expect(first, 10, 1);
    link_close((struct link){NULL, first, second});
}

CASE(a_busy_address_is_an_error_and_stays_with_its_owner, EACH_TRANSPORT) {
    on_each_scheme(bind_twice);
}

static int port_of(const fmq_channel *channel) {
    return atoi(strrchr(channel_property(channel, "address"), ':') + 1);
}

CASE(a_port_moves_only_when_that_was_asked_for, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *first = attach(transport, "pull", BIND, "tcp://127.0.0.1:*");
    fmq_channel *second = channel_with_queues(transport, "pull", 1);
    CHECK(port_of(first) >= 22000 && port_of(first) <= 23000);

    CHECK_OK(fmq_channel_set(second, "autoBind", "true"));
    CHECK_OK(fmq_channel_set(second, "portRangeMin", test_format("%d", port_of(first))));
    CHECK_OK(fmq_channel_set(second, "portRangeMax", test_format("%d", port_of(first))));
    const char *busy = test_format("tcp://127.0.0.1:%d", port_of(first));
    CHECK_ERROR(fmq_channel_bind(second, busy), FMQ_ERROR_ADDRESS_IN_USE, "no port is free");
    CHECK_OK(fmq_channel_set(second, "portRangeMax", "23100"));
    CHECK_OK(fmq_channel_bind(second, busy));
    CHECK(port_of(second) > port_of(first) && port_of(second) <= 23100);

    fmq_channel *out = attach(transport, "push", CONNECT, test_format("tcp://localhost:%d", port_of(second)));
    pattern_send(out, 10, 1);
    pattern_expect(second, 10, 1);
    fmq_channel_free(out);
    link_close((struct link){transport, first, second});
}

CASE(ipv6_addresses_work, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *in = channel_with_queues(transport, "pull", 10);
    struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    if (bind(probe, (struct sockaddr *)&loopback, sizeof loopback) != 0) {
        // This host has no IPv6, and the error must name the address.
        CHECK_ERROR(fmq_channel_bind(in, "tcp://[::1]:*"), FMQ_ERROR_SYSTEM, "[::1]");
        link_close((struct link){transport, in, NULL});
        return;
    }
    CHECK_OK(fmq_channel_bind(in, "tcp://[::1]:*"));
    fmq_channel *out = attach(transport, "push", CONNECT, test_format("tcp://[::1]:%d", port_of(in)));
    pattern_send(out, 10, 1);
    pattern_expect(in, 10, 1);
    link_close((struct link){transport, in, out});
}

CASE(one_channel_binds_and_connects_at_once, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport();
    fmq_channel *in = attach(transport, "pull", BIND, "ipc://near,+ipc://far");
    fmq_channel *senders[] = {attach(transport, "push", CONNECT, "ipc://near"),
                              attach(transport, "push", BIND, "ipc://far")};
    for (size_t i = 0; i < COUNT(senders); i++) {
        pattern_send(senders[i], 10, i);
        pattern_expect(in, 10, i);
        fmq_channel_free(senders[i]);
    }
    link_close((struct link){transport, in, NULL});
}

CASE(an_ipc_file_goes_with_its_channel_and_replaces_no_data, EACH_TRANSPORT) {
    struct link link = link_open("pull", "push");
    FILE *data = fopen("run.dat", "w");
    CHECK(data && fputs("precious", data) >= 0 && fclose(data) == 0);
    CHECK_ERROR(fmq_channel_bind(link.bound, "ipc://run.dat"), FMQ_ERROR_ADDRESS_IN_USE, "not a socket");
    link_close(link);
    struct stat status;
    CHECK(stat("run.dat", &status) == 0 && status.st_size == 8);
    CHECK(stat("link", &status) != 0);
}

CASE(types_that_do_not_match_are_named, EACH_TRANSPORT) {
    log_capture();
    fmq_transport *transport = test_transport();
    fmq_channel *in = test_bind(transport, "pull", "data"), *wrong = test_connect(transport, "pair", "data");
    SEND_TEXTS(wrong, "misdirected");
    CHECK_EVENTUALLY(log_count("pull") >= 2 && log_count("pair") >= 2);
    test_sleep_ms(500);
    CHECK(log_count("pull") <= 4);
    CHECK(fmq_channel_peer_count(in) == 0 && fmq_channel_peer_count(wrong) == 0);
    expect_silence(in);

    // The sender keeps trying, and has lost nothing.
    fmq_channel_free(in);
    in = test_bind(transport, "pair", "data");
    EXPECT_TEXTS(in, "misdirected");
    link_close((struct link){transport, in, wrong});
}

CASE(types_that_do_not_match_stay_apart_over_inproc, EACH_TRANSPORT, .labels = "faults") {
    log_capture();
    fmq_transport *transport = test_transport();
    fmq_channel *in = attach(transport, "pull", BIND, "inproc://data");
    fmq_channel *wrong = attach(transport, "pub", CONNECT, "inproc://data");
    CHECK_EVENTUALLY(log_count("pull") > 0 && log_count("pub") > 0);
    SEND_TEXTS(wrong, "misdirected");
    expect_silence(in);
    CHECK_EQ(fmq_channel_peer_count(in), 0);
    link_close((struct link){transport, in, wrong});
}

CASE(stray_bytes_are_never_delivered, EACH_TRANSPORT, .labels = "faults") {
    log_capture();
    struct link link = link_open("pull", "push");
    // To libzmq, this would be an identity and a message in ZMTP 1.0.
    static const char stray[200] = "\1\0\6\0hello";
    struct sockaddr_un address = {AF_UNIX, "link"};
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_EQ(connect(client, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(send(client, stray, sizeof stray, MSG_NOSIGNAL), sizeof stray);
    for (char reply[256]; read(client, reply, sizeof reply) > 0;) {
    }
    close(client);

    CHECK_EVENTUALLY(log_count("link") > 0);
    SEND_TEXTS(link.connected, "real");
    EXPECT_TEXTS(link.bound, "real");
    CHECK_EQ(fmq_channel_peer_count(link.bound), 1);
    link_close(link);
}
