// Compiled both as C and as C++.

#include <fmq.h>

int main(void) {
    fmq_message *message = NULL;
    fmq_result result = fmq_message_new_empty(&message);
    fmq_message_free(message);
    return result == FMQ_OK ? 0 : 1;
}
