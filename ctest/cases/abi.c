// The rules that hold for the whole C ABI: the version, nulls and the last error.

#include "harness.h"

#include <pthread.h>

CASE(version_has_three_numbers, ONCE) {
    unsigned major, minor, patch;
    char rest;
    CHECK_EQ(sscanf(fmq_version(), "%u.%u.%u%c", &major, &minor, &patch, &rest), 3);
}

CASE(freeing_null_is_no_error, ONCE) {
    fmq_channel_free(NULL);
    fmq_message_free(NULL);
    fmq_parts_free(NULL);
    fmq_poller_free(NULL);
    fmq_region_free(NULL);
    fmq_string_free(NULL);
    fmq_transport_free(NULL);
    CHECK_TEXT(fmq_last_error(), "");
}

CASE(null_is_refused_and_outputs_stay, ONCE) {
    fmq_transport *transport = NULL;
    fmq_message *message = NULL;
    CHECK_ERROR(fmq_transport_new(NULL, NULL, &transport), FMQ_ERROR_INVALID, "null");
    CHECK_ERROR(fmq_message_new(NULL, 1, &message), FMQ_ERROR_INVALID, "null");
    CHECK_ERROR(fmq_message_new_empty(NULL), FMQ_ERROR_INVALID, "null");
    CHECK_ERROR(fmq_channel_send(NULL, NULL, 0), FMQ_ERROR_INVALID, "null");
    CHECK_ERROR(fmq_poller_wait(NULL, 0), FMQ_ERROR_INVALID, "null");
    CHECK(transport == NULL && message == NULL);
    CHECK(fmq_message_data(NULL) == NULL && fmq_message_size(NULL) == 0);
}

static void *fail_on_another_thread(void *unused) {
    CHECK_TEXT(fmq_last_error(), "");
    CHECK_EQ(fmq_message_new_empty(NULL), FMQ_ERROR_INVALID);
    return unused;
}

CASE(each_thread_has_its_own_last_error, ONCE) {
    fmq_transport *transport;
    CHECK(fmq_transport_new("pigeon", NULL, &transport) != FMQ_OK);

    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, fail_on_another_thread, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_CONTAINS(fmq_last_error(), "pigeon");
}
