// What one sender contributes to a timeframe: this header, followed by a part with its data.

#ifndef PIECE_H
#define PIECE_H

#include <stdint.h>

enum { PIECE_SIZE = 10000 };

struct piece {
    uint64_t timeframe;
    uint64_t sender;
};

// The value of each byte of the data.
static inline unsigned char piece_content(struct piece piece) {
    return (unsigned char)(piece.timeframe * 16 + piece.sender);
}

#endif
