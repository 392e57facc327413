// For each id on the channel "sync", sends its piece of that timeframe. The id selects the sub-channel of "data", so
// the pieces of all senders meet in one receiver.

#include "example.h"
#include "piece.h"

static int send_piece(fmq_channel *receiver, struct piece piece) {
    fmq_transport *transport = fmq_channel_transport(receiver);
    fmq_message *parts[2] = {NULL, NULL};

    fmq_result result = fmq_message_new_from(transport, &piece, sizeof piece, &parts[0]);
    if (result == FMQ_OK)
        result = fmq_message_new(transport, PIECE_SIZE, &parts[1]);
    if (result == FMQ_OK) {
        memset(fmq_message_data(parts[1]), piece_content(piece), PIECE_SIZE);
        result = fmq_channel_send_parts(receiver, parts, 2, 0); // No wait: one slow receiver must not stall the rest.
    }
    fmq_message_free(parts[0]);
    fmq_message_free(parts[1]);
    return result;
}

static int on_sync(fmq_device *device, fmq_message *message, size_t index, void *user) {
    (void)index, (void)user;
    struct piece piece = {.sender = number_option(device, "sender-index")};
    if (fmq_message_size(message) != sizeof piece.timeframe)
        return fmq_fail("expected the id of a timeframe");
    memcpy(&piece.timeframe, fmq_message_data(message), sizeof piece.timeframe);

    fmq_channel *receiver;
    TRY(fmq_device_channel(device, "data", piece.timeframe % fmq_device_channel_count(device, "data"), &receiver));
    int result = send_piece(receiver, piece);
    return result == FMQ_TIMEOUT ? (int)fmq_log(FMQ_SEVERITY_WARN, "a receiver is full: dropped a piece") : result;
}

static int set_up(fmq_device *device, void *user) {
    TRY(fmq_device_add_option(device, "sender-index", FMQ_OPTION_UINT64, "0", "Which sender this is, from 0"));
    TRY(fmq_device_expect_channel(device, "data", 1, SIZE_MAX, true));
    return fmq_device_on_data(device, "sync", on_sync, user);
}

int main(int argc, char **argv) {
    return fmq_main(argc, argv, set_up, NULL);
}
