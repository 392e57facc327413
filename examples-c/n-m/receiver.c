// Collects pieces from every sub-channel of "data", and ends after --count timeframes have one from each sender.

#include "example.h"
#include "piece.h"

// A timeframe that stays incomplete, as when a sender joined late, gives its place to a later one.
enum { WINDOW = 1024 };

struct receiver {
    struct timeframe {
        uint64_t id, pieces;
    } window[WINDOW];
    uint64_t built;
};

static bool read_piece(fmq_message *const *parts, size_t count, struct piece *piece) {
    if (count != 2 || fmq_message_size(parts[0]) != sizeof *piece || fmq_message_size(parts[1]) != PIECE_SIZE)
        return false;
    memcpy(piece, fmq_message_data(parts[0]), sizeof *piece);
    const unsigned char *data = fmq_message_data(parts[1]);
    for (size_t i = 0; i < PIECE_SIZE; i++)
        if (data[i] != piece_content(*piece))
            return false;
    return true;
}

static int on_piece(fmq_device *device, fmq_message *const *parts, size_t count, size_t index, void *user) {
    (void)index;
    struct receiver *receiver = user;
    struct piece piece;
    if (!read_piece(parts, count, &piece))
        return fmq_fail("a piece is corrupt");

    struct timeframe *timeframe = &receiver->window[piece.timeframe % WINDOW];
    if (timeframe->id != piece.timeframe)
        *timeframe = (struct timeframe){.id = piece.timeframe};
    if (++timeframe->pieces < number_option(device, "senders") || ++receiver->built < number_option(device, "count"))
        return FMQ_OK;
    say("built %" PRIu64 " timeframes of %" PRIu64 " pieces", receiver->built, timeframe->pieces);
    return FMQ_DONE;
}

static int set_up(fmq_device *device, void *receiver) {
    TRY(fmq_device_add_option(device, "senders", FMQ_OPTION_UINT64, "3", "How many pieces make a timeframe"));
    TRY(fmq_device_add_option(device, "count", FMQ_OPTION_UINT64, "3", "How many timeframes to build"));
    return fmq_device_on_parts(device, "data", on_piece, receiver);
}

int main(int argc, char **argv) {
    struct receiver receiver = {0};
    return fmq_main(argc, argv, set_up, &receiver);
}
