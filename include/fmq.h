// libfmq: FairMQ's messaging, on crash-safe shared memory and on ZeroMQ.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Generated from src/capi by `make header`. Do not edit.
//
// Rules for every function:
// - A pointer is null or valid. Null is FMQ_ERROR_INVALID, unless the function allows it.
// - Texts are UTF-8 and end with a zero. They are only read, and only during the call.
// - Outputs come last, and are written only on success.
// - A callback must return: it must not throw or jump out of the call.
// - After a fork, the child can only free the handles that it inherited.

#ifndef FMQ_H
#define FMQ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A timeout that waits without limit.
#define FMQ_WAIT_FOREVER -1

// A timeout that stands for the channel's `sndTimeoutMs` or `rcvTimeoutMs`.
#define FMQ_WAIT_DEFAULT -2

// A receive would succeed.
#define FMQ_EVENT_INPUT 1

// A send would succeed.
#define FMQ_EVENT_OUTPUT 2

// Counters for `fmq_channel_counter`. A multipart message counts once.
#define FMQ_COUNTER_MESSAGES_SENT 0

#define FMQ_COUNTER_BYTES_SENT 1

#define FMQ_COUNTER_MESSAGES_RECEIVED 2

#define FMQ_COUNTER_BYTES_RECEIVED 3

#define FMQ_REGION_CREATED 0

#define FMQ_REGION_DESTROYED 1

// zeromq reports this first, with no memory: its ordinary messages lie in no segment.
#define FMQ_REGION_LOCAL_ONLY 2

// What a call came to. After anything but `FMQ_OK`, `fmq_last_error` has the cause.
typedef enum fmq_result {
  FMQ_OK = 0,
  // The wait ran out. Nothing was lost.
  FMQ_TIMEOUT = 1,
  // The transport was interrupted, as on a device's state change. Nothing was lost.
  FMQ_INTERRUPTED = 2,
  // An argument is null, out of range or of the wrong type.
  FMQ_ERROR_INVALID = 3,
  // An option, a property, an address or a configuration file is wrong.
  FMQ_ERROR_CONFIG = 4,
  // The call is not allowed now.
  FMQ_ERROR_STATE = 5,
  FMQ_ERROR_NOT_FOUND = 6,
  FMQ_ERROR_NO_MEMORY = 7,
  FMQ_ERROR_ADDRESS_IN_USE = 8,
  // A stated limit was reached.
  FMQ_ERROR_LIMIT = 9,
  // The operating system or libzmq refused.
  FMQ_ERROR_SYSTEM = 10,
  // A callback of the host reported a failure.
  FMQ_ERROR_CALLBACK = 11,
  // A fault in libfmq itself.
  FMQ_ERROR_INTERNAL = 12,
} fmq_result;

// One socket: a sub-channel, in FairMQ's terms. One thread at a time may use it, unless a function says "any".
typedef struct fmq_channel fmq_channel;

// Keys and values.
typedef struct fmq_config fmq_config;

// A handle on some bytes. Sending empties it and receiving fills it, so one handle can serve many messages.
//
// A message may outlive its transport and its region. One thread at a time may use it.
typedef struct fmq_message fmq_message;

// A list that owns the parts of a received multipart message. One thread at a time may use it.
typedef struct fmq_parts fmq_parts;

// Waits on several channels, of any mix of transports. One thread at a time may use it and its channels.
typedef struct fmq_poller fmq_poller;

// Memory that the caller manages, whose blocks are sent without a copy. Any thread may use it.
typedef struct fmq_region fmq_region;

// Makes messages, regions and channels. Any thread may use it.
typedef struct fmq_transport fmq_transport;

// Frees a buffer that was given to `fmq_message_wrap`. It runs once, on any thread, and must not wait on libfmq.
typedef void (*fmq_free_fn)(void *data, void *hint);

// A block of a region, as it was given to `fmq_message_new_block`.
typedef struct fmq_block {
  void *data;
  size_t size;
  void *hint;
} fmq_block;

// Acknowledges one or more blocks, which the caller may now fill again. The array is valid during the call.
//
// It runs on the region's own thread, and never inside a send or a free.
typedef void (*fmq_acknowledge_fn)(const struct fmq_block *blocks, size_t count, void *user);

// Tells of a region, or of a segment if `managed`. `event` is one of `FMQ_REGION_*`.
//
// For a subscriber, the memory stays mapped until the call that reports its destruction has returned.
typedef void (*fmq_region_event_fn)(uint32_t event,
                                    bool managed,
                                    uint16_t id,
                                    void *data,
                                    size_t size,
                                    int64_t user_flags,
                                    void *user);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Opens a channel. Free it with `fmq_channel_free`. It keeps its transport alive.
//
// `socket_type` is push, pull, pub, sub, xpub, xsub, req, rep, dealer, router or pair. Threads: any.
enum fmq_result fmq_channel_new(const struct fmq_transport *transport,
                                const char *name,
                                const char *socket_type,
                                struct fmq_channel **out);

// Sets a property, such as "sndBufSize" or "linger", from its text. Set queue sizes before binding or connecting.
//
// Threads: the channel's.
enum fmq_result fmq_channel_set(struct fmq_channel *channel, const char *key, const char *value);

// Reads a property, or "name" or "identity", as a text that the caller frees with `fmq_string_free`.
//
// "address" lists the endpoints as they were really bound and connected. Threads: the channel's.
enum fmq_result fmq_channel_get(const struct fmq_channel *channel, const char *key, char **out);

// Binds to an address: `tcp://host:port`, `ipc://path`, `ipc://@name` or `inproc://name`.
//
// Port `*` takes a free one from `portRangeMin` to `portRangeMax`. Commas separate several addresses, each of which
// may start with `@` to bind or `+` to connect. Threads: the channel's.
enum fmq_result fmq_channel_bind(struct fmq_channel *channel, const char *address);

// Connects to an address, written as for `fmq_channel_bind`. The peer may come later, and may restart.
//
// Threads: the channel's.
enum fmq_result fmq_channel_connect(struct fmq_channel *channel, const char *address);

// Sends a message, of any transport. On success it is left empty; otherwise it keeps its bytes.
//
// The handle stays the caller's. Threads: the channel's.
enum fmq_result fmq_channel_send(struct fmq_channel *channel, struct fmq_message *message, int32_t timeout_ms);

// Receives a message, or the next part of a multipart message: see `fmq_message_has_more`.
//
// What `message` held is released, even if nothing arrives. Threads: the channel's.
enum fmq_result fmq_channel_receive(struct fmq_channel *channel, struct fmq_message *message, int32_t timeout_ms);

// Sends `count` parts as one multipart message, whole or not at all. On success they are left empty.
//
// The handles stay the caller's. Threads: the channel's.
enum fmq_result fmq_channel_send_parts(struct fmq_channel *channel,
                                       struct fmq_message *const *parts,
                                       size_t count,
                                       int32_t timeout_ms);

// Clears the list, and receives all parts of one message into it. Threads: the channel's.
enum fmq_result fmq_channel_receive_parts(struct fmq_channel *channel, struct fmq_parts *parts, int32_t timeout_ms);

// Sends up to `count` separate messages, in order. It waits only for the first, and sets `sent` to how many went.
//
// Those are left empty, and the handles stay the caller's. Threads: the channel's.
enum fmq_result fmq_channel_send_many(struct fmq_channel *channel,
                                      struct fmq_message *const *messages,
                                      size_t count,
                                      int32_t timeout_ms,
                                      size_t *sent);

// Receives into up to `count` messages. It waits only for the first, and sets `received` to how many were filled.
//
// Each part of a multipart message fills one. Threads: the channel's.
enum fmq_result fmq_channel_receive_many(struct fmq_channel *channel,
                                         struct fmq_message *const *messages,
                                         size_t count,
                                         int32_t timeout_ms,
                                         size_t *received);

// A descriptor for `poll`, `epoll` or an event loop. It stays the channel's: watch it for reading, and nothing else.
//
// As in ZeroMQ, it signals an edge. Before each sleep, go on until `fmq_channel_events` or a transfer says that
// nothing more can be done. Threads: the channel's.
enum fmq_result fmq_channel_descriptor(struct fmq_channel *channel, int *out);

// Which of `FMQ_EVENT_INPUT` and `FMQ_EVENT_OUTPUT` hold now. Threads: the channel's.
enum fmq_result fmq_channel_events(struct fmq_channel *channel, uint32_t *out);

// The number of connected peers, or 0 for null. Threads: any.
size_t fmq_channel_peer_count(const struct fmq_channel *channel);

// Reads one of the `FMQ_COUNTER_*` totals. Threads: any.
enum fmq_result fmq_channel_counter(const struct fmq_channel *channel, uint32_t counter, uint64_t *out);

// The channel's transport, which makes the messages that it sends without a copy. Null for null.
//
// It is lent for as long as the channel is open: do not free it. Threads: any.
struct fmq_transport *fmq_channel_transport(const struct fmq_channel *channel);

// Closes and frees a channel from `fmq_channel_new`. Null is allowed.
//
// shmem leaves queued messages with the connected receiver, and zeromq waits until that has taken them. With no
// peer, or if `linger` was set, it waits for `linger`, and logs what it then drops. Threads: the channel's.
void fmq_channel_free(struct fmq_channel *channel);

// Frees a text that the library handed over. Null is allowed. Threads: any.
void fmq_string_free(char *text);

// Makes an empty message, to receive into or to send as an empty part. Free it with `fmq_message_free`.
//
// Threads: any.
enum fmq_result fmq_message_new_empty(struct fmq_message **out);

// Makes a message of `size` uninitialised bytes. Free it with `fmq_message_free`, even after it was sent.
//
// In a full shmem segment, this waits while queues or other processes hold the memory. Threads: any.
enum fmq_result fmq_message_new(const struct fmq_transport *transport, size_t size, struct fmq_message **out);

// Like `fmq_message_new`, and fills the message with a copy of `data`, which stays the caller's. Threads: any.
enum fmq_result fmq_message_new_from(const struct fmq_transport *transport,
                                     const void *data,
                                     size_t size,
                                     struct fmq_message **out);

// Releases what the message held, and gives it `size` uninitialised bytes. On failure it is left empty.
//
// `alignment` is a power of two, or 0 for none. Later receives into the message keep to it, so a size of 0 prepares
// an aligned receive. A wait for memory ends after `timeout_ms`, unless that is negative. Threads: the message's.
enum fmq_result fmq_message_allocate(struct fmq_message *message,
                                     const struct fmq_transport *transport,
                                     size_t size,
                                     size_t alignment,
                                     int32_t timeout_ms);

// Releases what the message held, and puts it over the caller's buffer.
//
// The library owns the buffer until it calls `free_fn(data, hint)`. With a null `free_fn` the buffer is static, and
// must outlive every use. zeromq sends the buffer itself; shmem copies it and frees it before this returns. After
// `FMQ_ERROR_INVALID` the buffer is still the caller's; after any other failure it has been freed.
//
// Threads: the message's.
enum fmq_result fmq_message_wrap(struct fmq_message *message,
                                 const struct fmq_transport *transport,
                                 void *data,
                                 size_t size,
                                 fmq_free_fn free_fn,
                                 void *hint);

// Releases what `message` held, and makes it share the bytes of `source`. This is FairMQ's `Copy()`.
//
// Shared bytes must not be changed: see `fmq_message_make_writable`. Threads: the message's; several may share from
// one source at once.
enum fmq_result fmq_message_share(struct fmq_message *message, const struct fmq_message *source);

// Releases what `message` held, and moves the contents of `source` into it. `source` is left empty.
//
// This is how a callback keeps a message that it was lent. Threads: both messages'.
enum fmq_result fmq_message_move(struct fmq_message *message, struct fmq_message *source);

// If the bytes are shared, replaces them with a copy of the message's own, made by `transport`.
//
// Threads: the message's.
enum fmq_result fmq_message_make_writable(struct fmq_message *message, const struct fmq_transport *transport);

// Cuts the message down to its first `size` bytes. Messages that share them keep their size. Threads: the message's.
enum fmq_result fmq_message_shrink(struct fmq_message *message, size_t size);

// Releases what the message held, and leaves it empty. Threads: the message's.
enum fmq_result fmq_message_clear(struct fmq_message *message);

// The bytes, which stay valid until the message is sent, refilled or freed. Null if it is empty or null.
//
// Threads: the message's.
void *fmq_message_data(const struct fmq_message *message);

// The size in bytes, or 0 for null. Threads: the message's.
size_t fmq_message_size(const struct fmq_message *message);

// Whether the part that was last received into the message has further parts after it. Threads: the message's.
bool fmq_message_has_more(const struct fmq_message *message);

// How many messages refer to these bytes, in queues and other processes too. Above 1, the bytes are shared.
//
// Returns 0 for null. Threads: the message's.
size_t fmq_message_reference_count(const struct fmq_message *message);

// Releases what the message held, and frees the handle. Null is allowed. Threads: the message's.
void fmq_message_free(struct fmq_message *message);

// Makes an empty list. Free it with `fmq_parts_free`. Threads: any.
enum fmq_result fmq_parts_new(struct fmq_parts **out);

// The number of parts, or 0 for null. Threads: the list's.
size_t fmq_parts_count(const struct fmq_parts *parts);

// The parts as an array, fit for `fmq_channel_send_parts`, or null for null.
//
// The array and its messages stay the list's, until it is refilled, cleared or freed. Threads: the list's.
struct fmq_message *const *fmq_parts_messages(const struct fmq_parts *parts);

// Frees the parts, and leaves the list empty. Threads: the list's.
enum fmq_result fmq_parts_clear(struct fmq_parts *parts);

// Frees the list and its parts. Null is allowed. Threads: the list's.
void fmq_parts_free(struct fmq_parts *parts);

// Makes a poller with no channels. Free it with `fmq_poller_free`. Threads: any.
enum fmq_result fmq_poller_new(struct fmq_poller **out);

// Watches a channel for a mask of `FMQ_EVENT_*`. Channels get the indices 0, 1, 2 and so on, as they are added.
//
// The channel stays the caller's. Once it is closed, waiting fails. Threads: the poller's.
enum fmq_result fmq_poller_add(struct fmq_poller *poller, struct fmq_channel *channel, uint32_t events);

// Waits until a channel is ready, or for `timeout_ms` if that is not negative. Threads: the poller's.
enum fmq_result fmq_poller_wait(struct fmq_poller *poller, int32_t timeout_ms);

// The mask of `FMQ_EVENT_*` that the last wait found for the channel at `index`. Threads: the poller's.
enum fmq_result fmq_poller_events(const struct fmq_poller *poller, size_t index, uint32_t *out);

// Frees the poller, and not its channels. Null is allowed. Threads: the poller's.
void fmq_poller_free(struct fmq_poller *poller);

// Creates a region of `size` bytes. Free it with `fmq_region_free`.
//
// `options` may be null, and is only read. Its keys are "id", "lock", "zero", "path", "linger" (ms), "userFlags",
// "creationFlags" and "removeOnDestruction". `acknowledge` may be null. Threads: any.
enum fmq_result fmq_region_new(const struct fmq_transport *transport,
                               size_t size,
                               const struct fmq_config *options,
                               fmq_acknowledge_fn acknowledge,
                               void *user,
                               struct fmq_region **out);

// The start of the region, or null for null. Threads: any.
void *fmq_region_data(const struct fmq_region *region);

// The size in bytes, or 0 for null. Threads: any.
size_t fmq_region_size(const struct fmq_region *region);

// The id, or 0 for null. Threads: any.
uint16_t fmq_region_id(const struct fmq_region *region);

// How many milliseconds `fmq_region_free` waits for blocks that are still out, or 0 for null. Threads: any.
uint32_t fmq_region_linger(const struct fmq_region *region);

// Changes `fmq_region_linger`. Threads: any.
enum fmq_result fmq_region_set_linger(struct fmq_region *region, uint32_t linger_ms);

// Destroys the region, once its blocks are acknowledged or its linger has passed. Null is allowed.
//
// Blocks that are still out stay readable, and no callback runs after this returns. Threads: any, once the others
// are done with the region.
void fmq_region_free(struct fmq_region *region);

// Makes a message over `size` bytes of a region. Free it with `fmq_message_free`.
//
// On success the block is acknowledged exactly once, with `hint`, when its last holder lets go or dies. Until then
// it must not be overwritten. Threads: any.
enum fmq_result fmq_message_new_block(const struct fmq_region *region,
                                      void *data,
                                      size_t size,
                                      void *hint,
                                      struct fmq_message **out);

// Like `fmq_message_new_block`, in place of what an existing message held. Threads: the message's.
enum fmq_result fmq_message_wrap_block(struct fmq_message *message,
                                       const struct fmq_region *region,
                                       void *data,
                                       size_t size,
                                       void *hint);

// Calls `callback` for each segment and region that exists now, before it returns. Threads: any.
enum fmq_result fmq_transport_list_regions(const struct fmq_transport *transport,
                                           fmq_region_event_fn callback,
                                           void *user);

// Reports each segment and region that exists, and then each change, on a thread of the library.
//
// It replaces any earlier subscription. Threads: any.
enum fmq_result fmq_transport_subscribe_regions(struct fmq_transport *transport,
                                                fmq_region_event_fn callback,
                                                void *user);

// Ends the subscription. No callback runs after this returns. Threads: any.
enum fmq_result fmq_transport_unsubscribe_regions(struct fmq_transport *transport);

// Whether there is a subscription to region events. Threads: any.
bool fmq_transport_has_region_subscription(const struct fmq_transport *transport);

// The cause of this thread's last failed call, or "". Never null.
//
// The text is the library's, and is valid until the next call that fails on this thread. Threads: any.
const char *fmq_last_error(void);

// The library's version, such as "1.2.3". The text is static. Threads: any.
const char *fmq_version(void);

// Opens a transport of the kind "shmem" or "zeromq". Free it with `fmq_transport_free`.
//
// `config` may be null, and is only read. Its keys are the flags of a device: "id", "session", "shmid",
// "shm-segment-size", "io-threads" and so on. Threads: any.
enum fmq_result fmq_transport_new(const char *kind, const struct fmq_config *config, struct fmq_transport **out);

// Becomes one more owner of a transport, such as one that a device lent. Free it with `fmq_transport_free`.
//
// Returns its argument. Threads: any.
struct fmq_transport *fmq_transport_retain(struct fmq_transport *transport);

// "shmem" or "zeromq", or "" for null. The text is static. Threads: any.
const char *fmq_transport_kind(const struct fmq_transport *transport);

// Ends each wait on this transport with `FMQ_INTERRUPTED`, until `fmq_transport_resume`.
//
// A transfer that starts meanwhile still waits for up to 100 ms. Threads: any, but not a signal handler.
enum fmq_result fmq_transport_interrupt(struct fmq_transport *transport);

// Undoes `fmq_transport_interrupt`. Threads: any.
enum fmq_result fmq_transport_resume(struct fmq_transport *transport);

// Gives up the handle. Its channels, regions and messages keep working. Null is allowed. Threads: any.
void fmq_transport_free(struct fmq_transport *transport);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FMQ_H */
