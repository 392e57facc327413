// Destinations and sources that come and go while a channel is in use.

#include "numbered.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#define STREAMS EACH_TRANSPORT, .labels = "streams"

struct tally {
    _Atomic uint64_t sent, received[2];
    atomic_bool must_stop;
    _Atomic uint8_t seen[1 << 20];
};

static struct tally *tally;

static void work(void *name) {
    fmq_transport *transport = test_transport();
    fmq_channel *pull = channel_with(transport, "pull", "", name);
    for (uint64_t number; !tally->must_stop;)
        if (receive_numbered(pull, 10, &number)) {
            CHECK_EQ(tally->seen[number]++, 0);
            tally->received[strcmp(name, "@a") != 0]++;
        }
    fmq_channel_free(pull);
    fmq_transport_free(transport);
}

static atomic_bool has_enough;

static void *stream(void *push) {
    for (; !has_enough && tally->sent < COUNT(tally->seen); tally->sent++) {
        send_numbered(push, tally->sent);
        if (tally->sent % 50 == 0)
            test_sleep_ms(1);
    }
    return NULL;
}

CASE(a_running_push_changes_its_workers_and_loses_nothing, STREAMS) {
    tally = child_shared(sizeof *tally);
    const char *names[] = {"@a", "@b"};
    pid_t workers[] = {child_start(work, "@a"), child_start(work, "@b")};
    fmq_transport *transport = test_transport();
    fmq_channel *push = channel_with(transport, "push", "linger=10000 method=connect", NULL);
    pthread_t sender;
    CHECK_EQ(pthread_create(&sender, NULL, stream, push), 0);
    // The sender is blocked whenever it has no destination, and streams otherwise.
    for (int turn = 0; turn < 8; turn++) {
        const char *address = test_address(names[turn % 2] + 1);
        uint64_t before = tally->received[turn % 2], lost = 1;
        CHECK_OK(fmq_channel_attach(push, address));
        CHECK_ERROR(fmq_channel_attach(push, address), FMQ_ERROR_ADDRESS_IN_USE, "already");
        CHECK_EVENTUALLY(tally->received[turn % 2] > before + 300);
        CHECK_OK(fmq_channel_detach(push, address, &lost));
        CHECK_EQ(lost, 0);
        await_peers(push, 0);
    }
    has_enough = true;
    CHECK_OK(fmq_channel_attach(push, test_address("a")));
    CHECK_EQ(pthread_join(sender, NULL), 0);
    CHECK_EVENTUALLY(tally->received[0] + tally->received[1] == tally->sent);
    CHECK_ERROR(fmq_channel_detach(push, test_address("b"), NULL), FMQ_ERROR_NOT_FOUND, "not among its addresses");
    CHECK_TEXT(channel_property(push, "address"), test_address("a"));
    tally->must_stop = true;
    child_join(workers[0]);
    child_join(workers[1]);
    fmq_channel_free(push);
    fmq_transport_free(transport);
}

CASE(what_waited_for_an_absent_destination_is_passed_on_or_counted, STREAMS) {
    log_capture();
    fmq_transport *transport = test_transport();
    fmq_channel *push = channel_with(transport, "push", "linger=50", "+absent");
    for (uint64_t number = 0; number < 30; number++)
        send_numbered(push, number);
    uint64_t lost;
    CHECK_OK(fmq_channel_detach(push, test_address("absent"), &lost));
    CHECK_EQ(lost, test_on_shmem() ? 0 : 30);
    CHECK_EQ(figure(push, "dropped"), lost);
    CHECK_EQ(log_count("loses 30 messages"), !test_on_shmem());
    fmq_channel *pull = channel_with(transport, "pull", "", "@there");
    CHECK_OK(fmq_channel_attach(push, test_address("there")));
    send_numbered(push, 30);
    expect_numbers(pull, lost, 31);
    fmq_channel_free(push);
    fmq_channel_free(pull);
    fmq_transport_free(transport);
}

static void check_detaching(const char *sender_type, const char *receiver_type, bool receiver_binds) {
    fmq_transport *transport = test_transport();
    fmq_channel *sender = channel_with(transport, sender_type, "", receiver_binds ? "+link" : "@link");
    fmq_channel *receiver = channel_with(transport, receiver_type, "linger=10000", receiver_binds ? "@link" : "+link");
    await_peers(sender, 1);
    await_peers(receiver, 1);
    // A zeromq publisher must have seen the subscription.
    uint64_t number;
    do
        send_numbered(sender, 0);
    while (!receive_numbered(receiver, 100, &number));
    for (number = 1; number <= 200; number++)
        send_numbered(sender, number);
    while (receive_numbered(receiver, PATIENCE_MS, &number) && number == 0) {
    }
    // On zeromq, what is still in the sender's own queue is the sender's.
    test_await_idle(0);
    CHECK_OK(fmq_channel_detach(receiver, test_address("link"), NULL));
    await_peers(sender, 0);
    expect_numbers(receiver, 2, 201);
    expect_silence(receiver);
    CHECK_EQ(access(test_path("link"), F_OK) == 0, !receiver_binds);
    fmq_channel_free(receiver);
    fmq_channel_free(sender);
    fmq_transport_free(transport);
}

CASE(what_a_dropped_source_had_sent_is_still_received, STREAMS) {
    for (int binds = 0; binds < 2; binds++) {
        check_detaching("push", "pull", binds);
        check_detaching("pub", "sub", binds);
        check_detaching("pair", "pair", binds);
    }
}

CASE(a_dropped_source_may_have_filled_the_queue_with_large_messages, STREAMS) {
    enum { COUNT = 40, SIZE = 8 << 20 };
    log_capture();
    fmq_transport *transport = test_transport();
    fmq_channel *push = channel_with(transport, "push", "linger=30000", "+link");
    fmq_channel *pull = channel_with(transport, "pull", "linger=30000", "@link");
    await_peers(push, 1);
    fmq_message *message;
    for (int sent = 0; sent < COUNT; sent++) {
        CHECK_OK(fmq_message_new(transport, SIZE, &message));
        CHECK_OK(fmq_channel_send(push, message, PATIENCE_MS));
        fmq_message_free(message);
    }
    // It returns once all is written.
    CHECK_OK(fmq_channel_detach(push, test_address("link"), NULL));
    CHECK_OK(fmq_channel_detach(pull, test_address("link"), NULL));
    CHECK_OK(fmq_message_new_empty(&message));
    for (int received = 0; received < COUNT; received++)
        CHECK_OK(fmq_channel_receive(pull, message, PATIENCE_MS));
    CHECK_EQ(log_count("may lose"), 0);
    fmq_message_free(message);
    fmq_channel_free(pull);
    fmq_channel_free(push);
    fmq_transport_free(transport);
}

static void *receive_one(void *pull) {
    expect_numbers(pull, 1, 2);
    return NULL;
}

static void *poll_for_one(void *pull) {
    fmq_poller *poller;
    CHECK_OK(fmq_poller_new(&poller));
    CHECK_OK(fmq_poller_add(poller, pull, FMQ_EVENT_INPUT));
    CHECK_OK(fmq_poller_wait(poller, PATIENCE_MS));
    fmq_poller_free(poller);
    return receive_one(pull);
}

static void *watch_for_one(void *pull) {
    struct pollfd watched = {.events = POLLIN};
    CHECK_OK(fmq_channel_descriptor(pull, &watched.fd));
    for (uint32_t events; CHECK_OK(fmq_channel_events(pull, &events)), !(events & FMQ_EVENT_INPUT);)
        CHECK_EQ(poll(&watched, 1, PATIENCE_MS), 1);
    return receive_one(pull);
}

CASE(a_source_is_added_to_a_receiver_that_sleeps, STREAMS) {
    void *(*const ways[])(void *) = {receive_one, poll_for_one, watch_for_one};
    fmq_transport *transport = test_transport();
    for (size_t way = 0; way < COUNT(ways); way++) {
        fmq_channel *push = channel_with(transport, "push", "", "@late");
        fmq_channel *pull = channel_with(transport, "pull", "", "+absent");
        pthread_t receiver;
        CHECK_EQ(pthread_create(&receiver, NULL, ways[way], pull), 0);
        test_sleep_ms(30);
        CHECK_OK(fmq_channel_attach(pull, test_address("late")));
        send_numbered(push, 1);
        CHECK_OK(fmq_channel_detach(pull, test_address("absent"), NULL));
        CHECK_EQ(pthread_join(receiver, NULL), 0);
        fmq_channel_free(pull);
        fmq_channel_free(push);
    }
    fmq_transport_free(transport);
}

static void send_own_pid(void *address) {
    fmq_transport *transport = test_transport();
    fmq_channel *push = channel_with(transport, "push", "linger=10000", NULL);
    CHECK_OK(fmq_channel_connect(push, address));
    await_peers(push, 1);
    SEND_TEXTS(push, "pid", test_format("%d", getpid()));
    fmq_channel_free(push);
    fmq_transport_free(transport);
}

CASE(peers_are_noticed_with_no_call_and_each_message_names_its_own, STREAMS) {
    const char *addresses[] = {test_address("in"), "tcp://127.0.0.1:*"};
    for (size_t kind = 0; kind < COUNT(addresses); kind++) {
        fmq_transport *transport = test_transport();
        fmq_channel *pull = channel_with(transport, "pull", "", NULL);
        CHECK_OK(fmq_channel_bind(pull, addresses[kind]));
        struct pollfd watched = {.events = POLLIN};
        CHECK_OK(fmq_channel_notice_descriptor(pull, &watched.fd));
        CHECK_EQ(poll(&watched, 1, 0), 0);
        // Each has left before the next comes, and before its message is read.
        pid_t senders[3];
        uint32_t peers[COUNT(senders)];
        for (size_t at = 0; at < COUNT(senders); at++) {
            child_join(senders[at] = child_start(send_own_pid, (void *)channel_property(pull, "address")));
            CHECK_EQ(poll(&watched, 1, PATIENCE_MS), 1);
            peers[at] = await_notice(pull, FMQ_NOTICE_JOINED).peer;
            CHECK_EQ(await_notice(pull, FMQ_NOTICE_LEFT).peer, peers[at]);
        }
        CHECK_EQ(poll(&watched, 1, 0), 0);
        for (size_t count = 0; count < COUNT(senders); count++) {
            fmq_message *head = receive_message(pull), *body = receive_message(pull);
            pid_t pid = atoi(test_format("%.*s", (int)fmq_message_size(body), (char *)fmq_message_data(body)));
            size_t at = pid == senders[0] ? 0 : pid == senders[1] ? 1 : 2;
            CHECK_EQ(fmq_message_source(head), peers[at]);
            CHECK_EQ(fmq_message_source(body), peers[at]);
            char *name;
            CHECK_OK(fmq_channel_peer_name(pull, peers[at], &name));
            CHECK_CONTAINS(name, test_on_shmem() ? "push" : kind ? "tcp://127.0.0.1:" : test_format("pid %d", pid));
            fmq_string_free(name);
            fmq_message_free(head);
            fmq_message_free(body);
        }
        fmq_channel_free(pull);
        fmq_transport_free(transport);
    }
}
