// What another user of the host, or an odd session name, can do to a session. Each case has a /dev/shm of its own.

#include "sessions.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <sys/stat.h>

#define GUARD SHMEM_ONLY, .hosts = true, .labels = "faults"

// Root is the hardest owner to protect, since no permission stops it from opening what the stranger has planted.
enum { ROOT = 0, OWNER = 61001, STRANGER = 61002 };
enum plant { SYMLINK, HARD_LINK, FIFO, PLAIN_FILE, PLANTS };

static const char *const DEFAULTS[] = {NULL};

static void allow_other_users(void) {
    if (setegid(STRANGER) != 0)
        test_skip("root, to act as other users");
    CHECK_EQ(setegid(ROOT), 0);
    umask(0);
    CHECK_EQ(chmod(".", 01777), 0);
    log_capture();
}

static void become(uid_t user) {
    CHECK(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0);
}

static const char *session_file(const char *suffix) {
    return test_format("/dev/shm/fmq_%08x_%s", test_shmid(), suffix);
}

static glob_t find(const char *pattern) {
    glob_t found = {0};
    CHECK(glob(pattern, 0, NULL, &found) != GLOB_ABORTED);
    return found;
}

static const char *only_file(const char *suffix) {
    glob_t found = find(session_file(suffix));
    CHECK_EQ(found.gl_pathc, 1);
    const char *path = test_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

// ---- Reading, joining and linking

static void pry(void *unused) {
    (void)unused;
    become(STRANGER);
    glob_t files = find(session_file("*"));
    CHECK_EQ(files.gl_pathc, 5); // The control file, a segment, a region and two wake-up pipes.
    for (char **path = files.gl_pathv; *path; path++) {
        CHECK(open(*path, O_RDONLY | O_NONBLOCK) < 0 && errno == EACCES);
        CHECK(open(*path, O_WRONLY | O_NONBLOCK) < 0 && errno == EACCES);
        CHECK(unlink(*path) < 0 && rename(*path, "/dev/shm/moved") < 0);
    }
    fmq_transport *transport;
    uint64_t bytes;
    CHECK_ERROR(shmem_try(DEFAULTS, &transport), FMQ_ERROR_SYSTEM, "Permission denied");
    CHECK_ERROR(fmq_session_free_memory(test_shmid(), 0, &bytes), FMQ_ERROR_SYSTEM, "Permission denied");
    CHECK_ERROR(fmq_session_reset(test_shmid()), FMQ_ERROR_SYSTEM, "Permission denied");
    CHECK_ERROR(fmq_session_remove(test_shmid(), true), FMQ_ERROR_SYSTEM, "Permission denied");
}

CASE(another_user_can_neither_read_nor_join_nor_remove_a_session, GUARD) {
    allow_other_users();
    struct link link = link_open("push", "pull");
    fmq_region *region;
    CHECK_OK(fmq_region_new(link.transport, MIB, NULL, NULL, NULL, &region));
    pattern_send(link.bound, KIB, 1);
    child_join(child_start(pry, NULL));
    pattern_expect(link.connected, KIB, 1);
    fmq_region_free(region), link_close(link);
}

static fmq_transport *in_session(const char *name) {
    fmq_config *config;
    fmq_transport *transport;
    CHECK_OK(fmq_config_new(&config));
    CHECK_OK(fmq_config_set_string(config, "session", name));
    CHECK_OK(fmq_transport_new("shmem", config, &transport));
    fmq_config_free(config);
    return transport;
}

struct party {
    uid_t user;
    const char *address, *refusal;
};

// The owner binds a push. The stranger, in a session of the same name, connects to it.
static void meet(void *argument) {
    const struct party *party = argument;
    become(party->user);
    bool is_owner = party->user == OWNER;
    fmq_transport *transport = in_session("physics");
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, is_owner ? "owner" : "stranger", is_owner ? "push" : "pull", &channel));
    CHECK_OK((is_owner ? fmq_channel_bind : fmq_channel_connect)(channel, party->address));
    CHECK_EVENTUALLY(log_count(test_format("owner: no link with the peer at %s", party->address)) > 0);
    CHECK_EVENTUALLY(log_count(test_format("stranger: no link with the peer at %s", party->address)) > 0);
    CHECK(log_count(party->refusal) > 0);
    CHECK_EQ(fmq_channel_peer_count(channel), 0);
    fmq_channel_free(channel), fmq_transport_free(transport);
}

CASE(another_user_cannot_link_to_a_channel, GUARD) {
    allow_other_users();
    const char *const addresses[] = {"tcp://127.0.0.1:5555", test_address("data"), "ipc://@data"};
    for (size_t i = 0; i < COUNT(addresses); i++) {
        const char *refusal = i == 0 ? "the same user" : "it belongs to user";
        pid_t owner = child_start(meet, &(struct party){OWNER, addresses[i], refusal});
        child_join(child_start(meet, &(struct party){STRANGER, addresses[i], refusal}));
        child_join(owner);
    }
}

// ---- Redirecting

// Leaves something of the stranger's at the path. Returns a descriptor that shows what is written there.
static int plant(enum plant kind, const char *path, off_t size) {
    const char *bait = kind == FIFO || kind == PLAIN_FILE ? path : "/dev/shm/bait";
    CHECK(setegid(STRANGER) == 0 && seteuid(STRANGER) == 0);
    CHECK_EQ(mknod(bait, (kind == FIFO ? S_IFIFO : S_IFREG) | 0666, 0), 0);
    int spy = open(bait, O_RDWR | O_NONBLOCK);
    CHECK(spy >= 0 && (kind == FIFO || ftruncate(spy, size) == 0));
    CHECK(bait == path || (kind == SYMLINK ? symlink : link)(bait, path) == 0);
    // An open mode would give it away.
    CHECK_EQ(chmod(bait, 0600), 0);
    CHECK(seteuid(ROOT) == 0 && setegid(ROOT) == 0);
    return spy;
}

static void expect_untouched(int spy, const char *path, off_t size) {
    struct stat file;
    char byte;
    CHECK_EQ(fstat(spy, &file), 0);
    CHECK(S_ISFIFO(file.st_mode) ? read(spy, &byte, 1) < 0 : file.st_size == size && file.st_blocks == 0);
    close(spy), unlink(path), unlink("/dev/shm/bait");
}

static void fail_to_start(void *user) {
    become(*(uid_t *)user);
    fmq_transport *transport;
    CHECK(shmem_try(DEFAULTS, &transport) != FMQ_OK);
    CHECK_CONTAINS(fmq_last_error(), session_file("control"));
}

CASE(what_another_user_left_as_the_control_file_is_an_error, GUARD) {
    allow_other_users();
    for (enum plant kind = 0; kind < PLANTS; kind++) {
        int spy = plant(kind, session_file("control"), 0);
        child_join(child_start(fail_to_start, &(uid_t){ROOT}));
        child_join(child_start(fail_to_start, &(uid_t){OWNER}));
        expect_untouched(spy, session_file("control"), 0);
    }
}

// The names hold a serial number, which anybody can foresee from a listing.
static unsigned next_serial(const fmq_transport *transport) {
    fmq_channel *channel;
    CHECK_OK(fmq_channel_new(transport, "data", "push", &channel));
    unsigned serial = strtoul(strrchr(only_file("bell_*"), '_') + 1, NULL, 16);
    fmq_channel_free(channel);
    return serial + 1;
}

CASE(what_another_user_left_under_a_coming_name_is_never_used, GUARD) {
    allow_other_users();
    fmq_transport *transport = test_transport(), *second;
    static const char *const NAMES[] = {"bell", "segment_1", "region_1024"};
    for (enum plant kind = 0; kind < PLANTS; kind++) {
        for (size_t name = 0; name < COUNT(NAMES); name++) {
            const char *path = session_file(test_format("%s_%x", NAMES[name], next_serial(transport)));
            int spy = plant(kind, path, MIB);
            fmq_channel *channel;
            fmq_region *region;
            fmq_result result = name == 0   ? fmq_channel_new(transport, "data", "pull", &channel)
                                : name == 1 ? shmem_try((const char *[]){"shm-segment-id", "1", NULL}, &second)
                                            : fmq_region_new(transport, MIB, NULL, NULL, NULL, &region);
            CHECK_ERROR(result, FMQ_ERROR_SYSTEM, path);
            expect_untouched(spy, path, MIB);
        }
    }
    link_close(link_open("push", "pull"));
    fmq_transport_free(transport);
}

// A file of a live session may go, as when systemd cleans up after a logout. Its name is then anybody's.
CASE(what_another_user_put_in_place_of_a_segment_is_never_mapped, GUARD) {
    allow_other_users();
    fmq_transport *transport = SHMEM("shm-segment-size", "1MiB"), *second;
    const char *path = only_file("segment_*");
    CHECK_EQ(unlink(path), 0);
    for (enum plant kind = 0; kind < PLANTS; kind++) {
        int spy = plant(kind, path, MIB);
        CHECK_ERROR(shmem_try(DEFAULTS, &second), FMQ_ERROR_SYSTEM, path);
        expect_untouched(spy, path, MIB);
    }
    fmq_transport_free(transport);
}

CASE(what_another_user_put_in_place_of_a_wake_up_pipe_is_never_rung, GUARD) {
    allow_other_users();
    for (enum plant kind = 0; kind < PLANTS; kind++) {
        fmq_transport *transport = test_transport();
        fmq_channel *input = test_bind(transport, "pull", "data");
        const char *path = only_file("bell_*");
        CHECK_EQ(unlink(path), 0);
        int spy = plant(kind, path, 0);
        fmq_channel *output = test_connect(transport, "push", "data");
        CHECK_EVENTUALLY(fmq_channel_peer_count(input) == 1);
        link_close((struct link){transport, input, output});
        expect_untouched(spy, path, 0);
    }
}

// ---- Names

static bool has_plain_name(const char *path) {
    char rest[32];
    int digits_end = 0, end = 0;
    return sscanf(path, "/dev/shm/fmq_%*[0-9a-f]%n_%31[a-z0-9_]%n", &digits_end, rest, &end) == 1 &&
           digits_end == strlen("/dev/shm/fmq_12345678") && path[end] == '\0';
}

CASE(a_session_name_stays_a_name_whatever_is_in_it, GUARD) {
    const char *const names[] = {
        "",      ".",
        "..",    "../../tmp/x",
        "/",     "a/b",
        "a\nb",  "a\n1\n2\n3\npush\n",
        "a b",   "-rf",
        "%s%n",  "$(true)`x`",
        "*",     "\033[2J",
        "ДАК",   test_format("%1000000d", 1),
        "a\nb ", test_format("%1000000d", 2),
    };
    struct link links[COUNT(names)];
    for (size_t i = 0; i < COUNT(names); i++) {
        fmq_transport *transport = in_session(names[i]);
        const char *name = test_format("data%zu", i);
        links[i] = (struct link){transport, test_bind(transport, "push", name), test_connect(transport, "pull", name)};
        pattern_send(links[i].bound, KIB, i);
        pattern_expect(links[i].connected, KIB, i);
    }
    glob_t controls = find("/dev/shm/*_control"), files = find("/dev/shm/*");
    CHECK_EQ(controls.gl_pathc, COUNT(names));
    CHECK_EQ(files.gl_pathc, 4 * COUNT(names));
    for (char **path = files.gl_pathv; *path; path++)
        CHECK(has_plain_name(*path));
    globfree(&controls), globfree(&files);
    for (size_t i = 0; i < COUNT(names); i++)
        link_close(links[i]);
    CHECK_EQ(find("/dev/shm/*").gl_pathc, 0);
}

CASE(a_session_name_cannot_forge_a_line_of_the_log, GUARD) {
    log_capture();
    fmq_transport *odd = in_session("a\n[FATAL] forged\033[2J"), *plain = in_session("plain");
    fmq_channel *output = test_bind(odd, "push", "data"), *input = test_connect(plain, "pull", "data");
    CHECK_EVENTUALLY(log_count("\"a?[FATAL] forged?[2J\"") == 2);
    CHECK_EQ(log_count("forged"), log_count("no link with"));
    fmq_channel_free(output), fmq_channel_free(input), fmq_transport_free(odd), fmq_transport_free(plain);
}

// Replacing the bad bytes would give different names one session.
CASE(a_session_name_that_is_not_utf8_is_refused, ONCE, .labels = "faults") {
    fmq_config *config;
    CHECK_OK(fmq_config_new(&config));
    CHECK_ERROR(fmq_config_set_string(config, "session", "run\xff"), FMQ_ERROR_INVALID, "\"run\\xff\" is not UTF-8");
    fmq_config_free(config);
}
