// The first part of each message. The second is a text.

#ifndef HEADER_H
#define HEADER_H

#include <stdint.h>

struct header {
    uint32_t number;
    uint32_t is_last;
};

#endif
