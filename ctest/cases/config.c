// Properties, and channels as properties.

#include "harness.h"

#include <pthread.h>

static fmq_config *new_config(void) {
    fmq_config *config;
    CHECK_OK(fmq_config_new(&config));
    return config;
}

static const char *text_of(const fmq_config *config, const char *key) {
    char *owned;
    CHECK_OK(fmq_config_get_string(config, key, &owned));
    const char *text = test_format("%s", owned);
    fmq_string_free(owned);
    return text;
}

static void append(const char *text, void *joined) {
    strcat(strcat(joined, text), ";");
}

CASE(values_keep_their_type_and_convert_through_their_text, ONCE) {
    fmq_config *config = new_config();
    CHECK_OK(fmq_config_set_int(config, "offset", -3));
    CHECK_OK(fmq_config_set_uint(config, "mask", UINT64_MAX));
    CHECK_OK(fmq_config_set_float(config, "gain", 0.25));
    CHECK_OK(fmq_config_set_bool(config, "armed", true));
    CHECK_OK(fmq_config_set_string(config, "size", "64MiB"));
    CHECK_OK(fmq_config_set_list(config, "crates", (const char *[]){"north", "south"}, 2));
    CHECK_EQ(fmq_config_type(config, "mask"), FMQ_TYPE_UINT);
    CHECK_EQ(fmq_config_type(config, "nothing"), FMQ_TYPE_NONE);
    CHECK_TEXT(text_of(config, "armed"), "true");

    int64_t number = 0;
    uint64_t mask;
    size_t size;
    double gain;
    char items[32] = "";
    CHECK_OK(fmq_config_get_uint(config, "mask", &mask));
    CHECK_OK(fmq_config_get_bytes(config, "size", &size));
    CHECK_OK(fmq_config_get_float(config, "gain", &gain));
    CHECK_OK(fmq_config_get_list(config, "crates", append, items));
    CHECK(mask == UINT64_MAX && size == 64 << 20 && gain == 0.25);
    CHECK_TEXT(items, "north;south;");

    CHECK_ERROR(fmq_config_get_uint(config, "offset", &mask), FMQ_ERROR_CONFIG, "offset: -3 is outside");
    CHECK_ERROR(fmq_config_get_int(config, "gain", &number), FMQ_ERROR_CONFIG, "not a whole number");
    CHECK_ERROR(fmq_config_get_int(config, "nothing", &number), FMQ_ERROR_NOT_FOUND, "\"nothing\"");
    CHECK_ERROR(fmq_config_set_string(config, NULL, ""), FMQ_ERROR_INVALID, "key is null");
    CHECK_EQ(number, 0);
    fmq_config_free(config);
}

CASE(updates_are_all_or_nothing_and_defaults_stay_marked, ONCE) {
    fmq_config *config = new_config(), *changes = new_config(), *copy;
    CHECK_OK(fmq_config_set_int(config, "hv.0", 1));
    CHECK_OK(fmq_config_set_int(config, "lv.0", 1));
    CHECK_OK(fmq_config_set_int(changes, "hv.0", 2));
    CHECK_OK(fmq_config_set_int(changes, "hv.1", 2));
    CHECK_OK(fmq_config_mark_default(changes, "hv.1"));
    CHECK_ERROR(fmq_config_update(config, changes), FMQ_ERROR_NOT_FOUND, "hv.1");
    CHECK_TEXT(text_of(config, "hv.0"), "1");
    CHECK_OK(fmq_config_merge(config, changes));
    CHECK(fmq_config_is_given(config, "hv.0") && !fmq_config_is_given(config, "hv.1"));

    char keys[32] = "";
    CHECK_OK(fmq_config_copy(config, "hv.", &copy));
    CHECK_OK(fmq_config_delete(config, "hv.0"));
    CHECK_OK(fmq_config_list_keys(copy, "", append, keys));
    CHECK_OK(fmq_config_list_keys(config, "", append, keys));
    CHECK_TEXT(keys, "hv.0;hv.1;hv.1;lv.0;");
    fmq_config_free(copy);
    fmq_config_free(changes);
    fmq_config_free(config);
}

static int releases;

static void mirror_once(const char *key, const fmq_config *change, void *config) {
    CHECK_OK(fmq_config_unsubscribe(config, "mirror"));
    CHECK_EQ(releases, 0);
    CHECK_OK(fmq_config_set_string(config, "mirrored", text_of(change, key)));
}

static void count_release(void *unused) {
    (void)unused;
    releases++;
}

CASE(a_subscriber_may_use_the_config_and_is_released_after_its_call, ONCE) {
    fmq_config *config = new_config();
    CHECK_OK(fmq_config_subscribe(config, "mirror", mirror_once, config, count_release));
    CHECK_OK(fmq_config_set_int(config, "run", 41));
    CHECK_OK(fmq_config_set_int(config, "run", 42));
    CHECK_TEXT(text_of(config, "mirrored"), "41");
    CHECK_EQ(releases, 1);
    fmq_config_free(config);
}

static fmq_config *watched;

static void *clone_text(const void *value) {
    return strdup(value);
}

// It uses the config, and so would hang if it ran under the lock.
static void free_text(void *value) {
    fmq_config_type(watched, "threshold");
    free(value);
    releases++;
}

static size_t print_text(const void *value, char *buffer, size_t size) {
    return (size_t)snprintf(buffer, size, "%s", (const char *)value);
}

CASE(a_host_value_keeps_its_tag_and_is_readable_as_text, ONCE) {
    watched = new_config();
    const char *padded = test_format("%300d", 12);
    CHECK_OK(fmq_config_set_host(watched, "threshold", strdup(padded), 16, clone_text, free_text, print_text));
    int64_t number;
    void *clone;
    CHECK_OK(fmq_config_get_int(watched, "threshold", &number));
    CHECK_EQ(number, 12);
    CHECK_ERROR(fmq_config_get_host(watched, "threshold", 32, &clone), FMQ_ERROR_INVALID, "tag 32");
    CHECK_OK(fmq_config_get_host(watched, "threshold", 16, &clone));
    CHECK_OK(fmq_config_set_int(watched, "threshold", 1));
    CHECK_EQ(releases, 1);
    CHECK_TEXT(clone, padded);
    free(clone);
    fmq_config_free(watched);
}

static void *write_pairs(void *config) {
    fmq_config *pair = new_config();
    for (int round = 0; round < 2000; round++) {
        CHECK_OK(fmq_config_set_int(pair, "a", round));
        CHECK_OK(fmq_config_set_int(pair, "b", round));
        CHECK_OK(fmq_config_merge(config, pair));
    }
    fmq_config_free(pair);
    return NULL;
}

CASE(a_reader_never_sees_half_a_merge, ONCE) {
    fmq_config *config = new_config(), *copy;
    pthread_t writer;
    CHECK_EQ(pthread_create(&writer, NULL, write_pairs, config), 0);
    for (int64_t a = 0, b = 0; a < 1999; fmq_config_free(copy)) {
        CHECK_OK(fmq_config_copy(config, "", &copy));
        CHECK_EQ(fmq_config_get_int(copy, "a", &a), fmq_config_get_int(copy, "b", &b));
        CHECK_EQ(a, b);
    }
    pthread_join(writer, NULL);
    fmq_config_free(config);
}

static void append_count(const char *name, size_t count, void *joined) {
    append(test_format("%s=%zu", name, count), joined);
}

CASE(channels_come_from_lists_files_and_calls, ONCE) {
    FILE *file = fopen("topology.json", "w");
    fputs("{\"fairMQOptions\": {\"devices\": [{\"key\": \"worker\", \"channels\": [\n"
          "  {\"name\": \"hits\", \"type\": \"pull\", \"numSockets\": 3}, // one for each crate\n]}]}}",
          file);
    fclose(file);
    fmq_config *config = new_config(), *settings = new_config();
    CHECK_OK(fmq_config_set_string(config, "mq-config", "topology.json"));
    CHECK_OK(fmq_config_set_string(config, "id", "worker7"));
    CHECK_ERROR(fmq_config_load_channels(config), FMQ_ERROR_CONFIG, "one of \"worker\"");
    CHECK_OK(fmq_config_set_string(config, "config-key", "worker"));
    CHECK_OK(fmq_config_load_channels(config));
    CHECK_OK(fmq_config_parse_channels(config, (const char *[]){"tracks:type=push"}, 1));
    CHECK_OK(fmq_config_set_string(settings, "type", "PUB"));
    CHECK_OK(fmq_config_add_channel(config, "tracks", settings));
    CHECK_ERROR(fmq_config_parse_channels(config, (const char *[]){"good:type=pull", "bad:tpye=pull"}, 2),
                FMQ_ERROR_CONFIG, "did you mean \"type\"");
    CHECK_ERROR(fmq_config_read_json(config, "absent.json", "x"), FMQ_ERROR_CONFIG, "absent.json");

    char counts[32] = "";
    CHECK_OK(fmq_config_list_channels(config, append_count, counts));
    CHECK_TEXT(counts, "hits=3;tracks=2;");
    CHECK_TEXT(text_of(config, "chans.tracks.1.type"), "pub");
    CHECK_EQ(fmq_config_type(config, "chans.hits.2.sndBufSize"), FMQ_TYPE_INT);
    fmq_config_free(settings);
    fmq_config_free(config);
}

CASE(wrong_transport_and_region_options_are_named, EACH_TRANSPORT) {
    fmq_transport *transport = test_transport(), *refused;
    fmq_config *options = new_config();
    fmq_region *region;
    CHECK_OK(fmq_config_set_string(options, "lingre", "5"));
    CHECK_ERROR(fmq_region_new(transport, 4096, options, NULL, NULL, &region), FMQ_ERROR_CONFIG, "mean \"linger\"");
    CHECK_OK(fmq_config_set_string(options, "shm-segment-size", "plenty"));
    CHECK_ERROR(fmq_transport_new(test_kind(), options, &refused), FMQ_ERROR_CONFIG, "shm-segment-size: \"plenty\"");
    fmq_config_free(options);
    fmq_transport_free(transport);
}

static void find_option(const char *name, uint32_t kind, const char *default_value, const char *help, void *found) {
    CHECK(*help);
    if (!strcmp(name, "shm-segment-id") || !strcmp(name, "shmid"))
        append(test_format("%u %s", kind, default_value ? default_value : "none"), found);
}

CASE(the_common_options_can_be_listed, ONCE) {
    char found[32] = "";
    CHECK_OK(fmq_options_list(find_option, found));
    CHECK_TEXT(found, test_format("%u 0;%u none;", FMQ_OPTION_UINT16, FMQ_OPTION_UINT64));
}
