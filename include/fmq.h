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

// The stages, in the order in which they come. At `FMQ_STAGE_INIT` the `chans.*` properties may still be changed.
#define FMQ_STAGE_INIT 0

// The channels are open, and not yet bound or connected.
#define FMQ_STAGE_CHANNELS_CREATED 1

// The channels that bind are bound.
#define FMQ_STAGE_BIND 2

// All channels are attached.
#define FMQ_STAGE_CONNECT 3

#define FMQ_STAGE_INIT_TASK 4

#define FMQ_STAGE_PRE_RUN 5

// Called again and again, at `--rate`, until it returns `FMQ_DONE` or the state must change.
#define FMQ_STAGE_CONDITIONAL_RUN 6

// Called once. A device that has data callbacks skips this stage and the one before it.
#define FMQ_STAGE_RUN 7

#define FMQ_STAGE_POST_RUN 8

#define FMQ_STAGE_RESET_TASK 9

// The channels close after this.
#define FMQ_STAGE_RESET 10

// Runs beside the stages of RUNNING, on the thread of the rate lines, if a channel has `rateLogging`.
//
// Those lines follow only if it returns `FMQ_OK`. It must return once `fmq_device_should_stop`.
#define FMQ_STAGE_LOG_RATES 11

// What a conditional-run or data callback returns to end the run. From any other stage it means `FMQ_OK`.
#define FMQ_DONE 100

// Severities, with FairLogger's numbers. As a threshold, `FMQ_SEVERITY_NOLOG` turns an output off.
#define FMQ_SEVERITY_NOLOG 0

#define FMQ_SEVERITY_TRACE 1

#define FMQ_SEVERITY_DEBUG4 2

#define FMQ_SEVERITY_DEBUG3 3

#define FMQ_SEVERITY_DEBUG2 4

#define FMQ_SEVERITY_DEBUG1 5

#define FMQ_SEVERITY_DEBUG 6

#define FMQ_SEVERITY_DETAIL 7

#define FMQ_SEVERITY_INFO 8

#define FMQ_SEVERITY_STATE 9

#define FMQ_SEVERITY_WARN 10

#define FMQ_SEVERITY_IMPORTANT 11

#define FMQ_SEVERITY_ALARM 12

#define FMQ_SEVERITY_ERROR 13

#define FMQ_SEVERITY_CRITICAL 14

#define FMQ_SEVERITY_FATAL 15

// Verbosities, with FairLogger's numbers: how much stands in front of a line. Medium is `[HH:MM:SS][LEVEL] `.
#define FMQ_VERBOSITY_VERYLOW 0

#define FMQ_VERBOSITY_LOW 1

#define FMQ_VERBOSITY_MEDIUM 2

#define FMQ_VERBOSITY_HIGH 3

#define FMQ_VERBOSITY_VERYHIGH 4

#define FMQ_VERBOSITY_USER1 5

#define FMQ_VERBOSITY_USER2 6

#define FMQ_VERBOSITY_USER3 7

#define FMQ_VERBOSITY_USER4 8

// The parts of that prefix, for `fmq_log_define_verbosity`.
#define FMQ_FIELD_PROCESS 0

#define FMQ_FIELD_SECONDS 1

#define FMQ_FIELD_MICROSECONDS 2

#define FMQ_FIELD_SEVERITY 3

#define FMQ_FIELD_FILE 4

#define FMQ_FIELD_FILE_LINE 5

#define FMQ_FIELD_FILE_LINE_FUNCTION 6

// The outputs of the log. Each has its own threshold.
#define FMQ_LOG_CONSOLE 0

#define FMQ_LOG_FILE 1

#define FMQ_LOG_CALLBACK 2

// States, with FairMQ's numbers. A machine starts in `FMQ_STATE_IDLE`.
#define FMQ_STATE_UNDEFINED 0

#define FMQ_STATE_OK 1

#define FMQ_STATE_ERROR 2

#define FMQ_STATE_IDLE 3

#define FMQ_STATE_INITIALIZING_DEVICE 4

#define FMQ_STATE_INITIALIZED 5

#define FMQ_STATE_BINDING 6

#define FMQ_STATE_BOUND 7

#define FMQ_STATE_CONNECTING 8

#define FMQ_STATE_DEVICE_READY 9

#define FMQ_STATE_INITIALIZING_TASK 10

#define FMQ_STATE_READY 11

#define FMQ_STATE_RUNNING 12

#define FMQ_STATE_RESETTING_TASK 13

#define FMQ_STATE_RESETTING_DEVICE 14

#define FMQ_STATE_EXITING 15

// Transitions, with FairMQ's numbers.
#define FMQ_TRANSITION_AUTO 0

#define FMQ_TRANSITION_INIT_DEVICE 1

#define FMQ_TRANSITION_COMPLETE_INIT 2

#define FMQ_TRANSITION_BIND 3

#define FMQ_TRANSITION_CONNECT 4

#define FMQ_TRANSITION_INIT_TASK 5

#define FMQ_TRANSITION_RUN 6

#define FMQ_TRANSITION_STOP 7

#define FMQ_TRANSITION_RESET_TASK 8

#define FMQ_TRANSITION_RESET_DEVICE 9

#define FMQ_TRANSITION_END 10

#define FMQ_TRANSITION_ERROR_FOUND 11

// What an option takes. A flag takes no value, and its property exists only if it is given.
#define FMQ_OPTION_FLAG 0

#define FMQ_OPTION_BOOL 1

#define FMQ_OPTION_INT32 2

#define FMQ_OPTION_INT64 3

#define FMQ_OPTION_UINT16 4

#define FMQ_OPTION_UINT64 5

// A size, which may have a unit such as `MiB`.
#define FMQ_OPTION_BYTES 6

#define FMQ_OPTION_FLOAT 7

#define FMQ_OPTION_STRING 8

// Each word up to the next option. It may be given several times.
#define FMQ_OPTION_LIST 9

// The types of properties, for `fmq_config_type`.
#define FMQ_TYPE_NONE 0

#define FMQ_TYPE_BOOL 1

#define FMQ_TYPE_INT 2

#define FMQ_TYPE_UINT 3

#define FMQ_TYPE_FLOAT 4

#define FMQ_TYPE_STRING 5

#define FMQ_TYPE_LIST 6

#define FMQ_TYPE_HOST 7

// Counts the recording's messages from 0.
#define FMQ_RECORD_INDEX 0

// When the message was recorded, in nanoseconds since 1970.
#define FMQ_RECORD_TIME 1

// The message's position. From a channel that was not sequenced, stream and epoch are 0, and the number is the index.
#define FMQ_RECORD_STREAM 2

#define FMQ_RECORD_EPOCH 3

#define FMQ_RECORD_NUMBER 4

#define FMQ_REGION_CREATED 0

#define FMQ_REGION_DESTROYED 1

// zeromq reports this first, with no memory: its ordinary messages lie in no segment.
#define FMQ_REGION_LOCAL_ONLY 2

// A peer has connected.
#define FMQ_NOTICE_JOINED 0

// A peer has gone, or was dropped. What it had sent may still be unread.
#define FMQ_NOTICE_LEFT 1

// `count` messages from the position on will not come.
#define FMQ_NOTICE_GAP 2

// A publisher has restarted, and its stream goes on at the position.
#define FMQ_NOTICE_RESTART 3

// From the position on, messages come from the recording.
#define FMQ_NOTICE_REPLAYING 4

// At the position, the replay has met the live stream.
#define FMQ_NOTICE_LIVE 5

// The `count` oldest notices were dropped, since a channel keeps only 1,024.
#define FMQ_NOTICE_OVERFLOW 6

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
  // Some of a recording cannot be read. The next read goes on behind it.
  FMQ_ERROR_DAMAGED = 13,
} fmq_result;

// One socket: a sub-channel, in FairMQ's terms. One thread at a time may use it, unless a function says "any".
typedef struct fmq_channel fmq_channel;

// Properties: typed values under keys. Any thread may use it.
typedef struct fmq_config fmq_config;

// The built-in controller of a device.
typedef struct fmq_controller fmq_controller;

// A state machine that opens channels from properties, and calls the program at each stage. Any thread may use it.
typedef struct fmq_device fmq_device;

// Holds a loop to a rate. One thread at a time may use it.
typedef struct fmq_limiter fmq_limiter;

// FairMQ's state machine: that of a device, or one on its own. Any thread may use it.
typedef struct fmq_machine fmq_machine;

// A handle on some bytes. Sending empties it and receiving fills it, so one handle can serve many messages.
//
// A message may outlive its transport and its region. One thread at a time may use it.
typedef struct fmq_message fmq_message;

// A list that owns the parts of a received multipart message. One thread at a time may use it.
typedef struct fmq_parts fmq_parts;

// Waits on several channels, of any mix of transports. One thread at a time may use it and its channels.
typedef struct fmq_poller fmq_poller;

// Reads what `fmq record` has written, or is writing. One thread at a time may use it.
typedef struct fmq_recording fmq_recording;

// Memory that the caller manages, whose blocks are sent without a copy. Any thread may use it.
typedef struct fmq_region fmq_region;

// Makes messages, regions and channels. Any thread may use it.
typedef struct fmq_transport fmq_transport;

// Gets one option, with the arguments of `fmq_device_add_option`. The texts are valid during the call.
typedef void (*fmq_option_fn)(const char *name, uint32_t kind, const char *default_value, const char *help, void *user);

// Gets one channel, as in `fmq_device_expect_channel`. The name is valid during the call.
typedef void (*fmq_expected_channel_fn)(const char *name, size_t min, size_t max, void *user);

// Gets one text of several, which is valid during the call.
typedef void (*fmq_text_fn)(const char *text, void *user);

// Tells that `key` was set. `change` holds that one property as it was set, and is valid during the call.
//
// It runs on the thread that set the property, with no lock held, and may call any function.
typedef void (*fmq_change_fn)(const char *key, const struct fmq_config *change, void *user);

// Tells the host that the library is done with a pointer. It runs once, on any thread.
typedef void (*fmq_release_fn)(void *user);

// Gets a channel's name, which is valid during the call, and the number of its sub-channels.
typedef void (*fmq_channel_count_fn)(const char *name, size_t count, void *user);

// The work of a stage. It runs on the thread that runs the device, and returns `FMQ_OK` or `FMQ_DONE`.
//
// `FMQ_INTERRUPTED` is an ordinary end if the state must change. Anything else puts the device in ERROR, with this
// thread's last error as the cause: so return the result of a call that failed, or of `fmq_fail`.
typedef int (*fmq_stage_fn)(struct fmq_device *device, void *user);

// Gets a message from the sub-channel `index`. It runs and returns as `fmq_stage_fn` does.
//
// The handle is lent: send it, or keep its contents with `fmq_message_move`, but do not free it.
typedef int (*fmq_data_fn)(struct fmq_device *device, struct fmq_message *message, size_t index, void *user);

// Like `fmq_data_fn`, with all `count` parts of a message. The array is fit for `fmq_channel_send_parts`.
typedef int (*fmq_parts_fn)(struct fmq_device *device,
                            struct fmq_message *const *parts,
                            size_t count,
                            size_t index,
                            void *user);

// Gets one line, without prefix or newline. The texts are valid during the call.
//
// It runs on whichever thread logs, perhaps on several at once, and must not wait on libfmq. What it logs itself
// goes to the console.
typedef void (*fmq_log_fn)(uint32_t severity,
                           const char *file,
                           uint32_t line,
                           const char *function,
                           const char *text,
                           void *user);

// Tells that a state was entered. Anything but `FMQ_OK` leads to ERROR.
//
// It runs on the thread that runs the machine, with no lock held, and may ask for a transition.
typedef int (*fmq_state_fn)(uint32_t state, void *user);

// Tells that a transition was accepted. It runs on the thread that asked, before the new state is entered.
typedef void (*fmq_transition_fn)(uint32_t transition, void *user);

// Frees a buffer that was given to `fmq_message_wrap`. It runs once, on any thread, and must not wait on libfmq.
typedef void (*fmq_free_fn)(void *data, void *hint);

// What a message holds: see `fmq_message_contents`.
typedef struct fmq_contents {
  size_t size;
  // It means nothing while `size` is 0.
  void *data;
  bool has_more;
} fmq_contents;

// Gets the name of a network interface and one of its addresses. The texts are valid during the call.
typedef void (*fmq_interface_fn)(const char *name, const char *ip, void *user);

// Copies a host value, or returns null if memory is short. It runs on any thread.
typedef void *(*fmq_clone_fn)(const void *value);

// Prints a host value as `snprintf` does: it writes at most `size` bytes, and returns the text's full length.
//
// It runs on any thread.
typedef size_t (*fmq_print_fn)(const void *value, char *buffer, size_t size);

// Makes a new host value of the type that `like` has, or returns null if the text is none. It runs on any thread.
typedef void *(*fmq_parse_fn)(const void *like, const char *text);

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

// Says whether the thread's wait must end. It runs inside the call that waits, with no lock held.
typedef bool (*fmq_wait_check_fn)(void *user);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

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

// Like `fmq_channel_send_many`, for copies of `count` messages of `size` bytes that lie side by side at `data`.
//
// It is the fastest way to send small messages. Threads: the channel's.
enum fmq_result fmq_channel_send_copies(struct fmq_channel *channel,
                                        const void *data,
                                        size_t size,
                                        size_t count,
                                        int32_t timeout_ms,
                                        size_t *sent);

// Like `fmq_channel_receive_many`, and copies up to `count` messages of `size` bytes side by side to `data`.
//
// A message of another size, or of several parts, ends the batch and stays for the next receive. If it is the first,
// the result is `FMQ_ERROR_INVALID`. Threads: the channel's.
enum fmq_result fmq_channel_receive_copies(struct fmq_channel *channel,
                                           void *data,
                                           size_t size,
                                           size_t count,
                                           int32_t timeout_ms,
                                           size_t *received);

// Gives a device the options and the work of a built-in one: "bsampler", "sink", "splitter", "merger", "multiplier",
// "proxy", "record", "replay" or "relay". It takes the stages `INIT_TASK`, `RUN` and `RESET_TASK`.
//
// Threads: any, before the device runs.
enum fmq_result fmq_builtin_install(const char *name, struct fmq_device *device);

// Like `fmq_options_list`, for the options that a built-in device adds. Threads: any.
enum fmq_result fmq_builtin_options(const char *name, fmq_option_fn callback, void *user);

// Calls `callback` for each channel that a built-in device lists for `--print-channels`. Threads: any.
enum fmq_result fmq_builtin_channels(const char *name, fmq_expected_channel_fn callback, void *user);

// The whole `main` of the program `fairmq-<name>`: a built-in device, "shmmonitor" or "uuid-gen".
//
// Returns the exit status, after logging the cause of a failure. `shmmonitor --daemonize` ends this process, and
// goes on in a child. Threads: any, and for a tool the only one.
int fmq_builtin_main(const char *name, int argc, char *const *argv);

// Opens a channel. Free it with `fmq_channel_free`. It keeps its transport alive.
//
// `socket_type` is push, pull, pub, sub, xpub, xsub, req, rep, dealer, router or pair. Threads: any.
enum fmq_result fmq_channel_new(const struct fmq_transport *transport,
                                const char *name,
                                const char *socket_type,
                                struct fmq_channel **out);

// Checks the settings of a channel without opening it. They have keys such as "type", and are only read.
//
// An unfit name or address is `FMQ_ERROR_INVALID`, a missing address `FMQ_ERROR_NOT_FOUND`, and any other fault
// `FMQ_ERROR_CONFIG`. Threads: any.
enum fmq_result fmq_channel_validate(const char *name, const struct fmq_config *settings);

// Sets a property, such as "sndBufSize" or "linger", from its text. Set queue sizes before binding or connecting.
//
// Threads: the channel's.
enum fmq_result fmq_channel_set(struct fmq_channel *channel, const char *key, const char *value);

// Reads a property, or "name" or "identity", as a text that the caller frees with `fmq_string_free`.
//
// "address" lists the endpoints as they were really bound and connected. Threads: the channel's.
enum fmq_result fmq_channel_get(const struct fmq_channel *channel, const char *key, char **out);

// Binds to an address: `tcp://host:port`, `ipc://path`, `ipc://@name`, `inproc://name` or `name://name`.
//
// The last binds the address that the directory gives it, and waits for that directory.
// Port `*` takes a free one from `portRangeMin` to `portRangeMax`. Commas separate several addresses, each of which
// may start with `@` to bind or `+` to connect. Threads: the channel's.
enum fmq_result fmq_channel_bind(struct fmq_channel *channel, const char *address);

// Connects to an address, written as for `fmq_channel_bind`. The peer may come later, and may restart.
//
// Threads: the channel's.
enum fmq_result fmq_channel_connect(struct fmq_channel *channel, const char *address);

// Like `fmq_message_allocate` on the channel's transport, with a timeout as for a send. Threads: the channel's.
enum fmq_result fmq_channel_allocate(struct fmq_channel *channel,
                                     struct fmq_message *message,
                                     size_t size,
                                     int32_t timeout_ms);

// Sends a message, of any transport. On success it is left empty; otherwise it keeps its bytes.
//
// The handle stays the caller's. Threads: the channel's.
enum fmq_result fmq_channel_send(struct fmq_channel *channel, struct fmq_message *message, int32_t timeout_ms);

// Receives a message, or the next part of a multipart message: see `fmq_message_has_more`.
//
// What `message` held is released, even if nothing arrives. Threads: the channel's.
enum fmq_result fmq_channel_receive(struct fmq_channel *channel, struct fmq_message *message, int32_t timeout_ms);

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

// Closes a channel as `fmq_channel_free` does, even one that a device has lent. The handle stays, and refuses transfers.
//
// Threads: the channel's.
enum fmq_result fmq_channel_close(struct fmq_channel *channel);

// Closes and frees a channel from `fmq_channel_new`. Null is allowed.
//
// shmem leaves queued messages with the connected receiver, and zeromq waits until that has taken them. With no
// peer, or if `linger` was set, it waits for `linger`, and logs what it then drops. Threads: the channel's.
void fmq_channel_free(struct fmq_channel *channel);

// Makes an empty config. Free it with `fmq_config_free`. Threads: any.
enum fmq_result fmq_config_new(struct fmq_config **out);

// Copies the properties whose keys start with `prefix`, as they are at one instant. Free the copy with
// `fmq_config_free`. Threads: any.
enum fmq_result fmq_config_copy(const struct fmq_config *config, const char *prefix, struct fmq_config **out);

// Becomes one more owner of a config, such as one that was lent. Free it with `fmq_config_free`.
//
// Returns its argument. Threads: any.
struct fmq_config *fmq_config_retain(struct fmq_config *config);

// Gives up the handle. A device that uses the config keeps it alive. Null is allowed. Threads: any.
void fmq_config_free(struct fmq_config *config);

// Calls `callback` with each key that starts with `prefix`, in sorted order, before it returns. Threads: any.
enum fmq_result fmq_config_list_keys(const struct fmq_config *config,
                                     const char *prefix,
                                     fmq_text_fn callback,
                                     void *user);

// Sets every property of `changes` at once, and then tells the subscribers. Defaults stay marked as such.
//
// `changes` is only read. Threads: any.
enum fmq_result fmq_config_merge(struct fmq_config *config, const struct fmq_config *changes);

// Like `fmq_config_merge`, but if a key does not exist yet, it changes nothing and is `FMQ_ERROR_NOT_FOUND`.
//
// Threads: any.
enum fmq_result fmq_config_update(struct fmq_config *config, const struct fmq_config *changes);

// Calls `callback` for each property that is set from now on. It replaces any subscriber of the same `name`.
//
// `release` may be null. It gets `user` once no call is running or can start, also if this fails. Threads: any.
enum fmq_result fmq_config_subscribe(struct fmq_config *config,
                                     const char *name,
                                     fmq_change_fn callback,
                                     void *user,
                                     fmq_release_fn release);

// Ends a subscription, if there is one. A call that another thread has begun may still finish. Threads: any.
enum fmq_result fmq_config_unsubscribe(struct fmq_config *config, const char *name);

// Sets the `chans.<name>.<index>.<key>` properties that `count` arguments of `--channel-config` describe.
//
// On failure nothing is set. Threads: any.
enum fmq_result fmq_config_parse_channels(struct fmq_config *config, const char *const *arguments, size_t count);

// Sets the `chans.*` properties of the device `id` from a file as for `--mq-config`, of at most 16 MiB.
//
// On failure nothing is set. Threads: any.
enum fmq_result fmq_config_read_json(struct fmq_config *config, const char *path, const char *id);

// Like `fmq_config_read_json`, from a text. Threads: any.
enum fmq_result fmq_config_parse_json(struct fmq_config *config, const char *json, const char *id);

// Sets the `chans.*` properties that the config's own "mq-config" or "channel-config" describes, if it has either.
//
// A device that has parsed a command line does this each time it enters INITIALIZING DEVICE. Threads: any.
enum fmq_result fmq_config_load_channels(struct fmq_config *config);

// Appends a sub-channel to the channel `name`. `settings` has keys such as "type" and "address", and is only read.
//
// Threads: any, but one at a time for one channel.
enum fmq_result fmq_config_add_channel(struct fmq_config *config, const char *name, const struct fmq_config *settings);

// Calls `callback` for each channel that the `chans.*` properties describe, before it returns. Threads: any.
enum fmq_result fmq_config_list_channels(const struct fmq_config *config, fmq_channel_count_fn callback, void *user);

// Starts the controller that the property "control" names, unless another has control. Its name is "control".
//
// Unless "catch-signals" is 0, it catches SIGINT and SIGTERM, on which it takes control and ends the device. Free it
// with `fmq_controller_free`. It keeps the device alive. Threads: any, with one at a time for one device.
enum fmq_result fmq_controller_start(struct fmq_device *device, struct fmq_controller **out);

// Stops the controller, and restores the terminal and the signal handlers. Null is allowed. Threads: any.
void fmq_controller_free(struct fmq_controller *controller);

// Gives control to the name `controller`. It is `FMQ_ERROR_STATE` if another has it. Threads: any.
enum fmq_result fmq_device_take_control(struct fmq_device *device, const char *controller);

// Gives control to `controller`, whoever has it. Threads: any.
enum fmq_result fmq_device_steal_control(struct fmq_device *device, const char *controller);

// Gives up control, if `controller` has it. Threads: any.
enum fmq_result fmq_device_release_control(struct fmq_device *device, const char *controller);

// The name that has control, which the caller frees with `fmq_string_free`, or `FMQ_ERROR_NOT_FOUND`. Threads: any.
enum fmq_result fmq_device_controller(const struct fmq_device *device, char **out);

// Sleeps until nobody has control. Threads: any.
enum fmq_result fmq_device_wait_for_release(const struct fmq_device *device);

// `fmq_device_take_control`, followed by `fmq_machine_request`. Threads: any, but not a signal handler.
enum fmq_result fmq_device_change_state(struct fmq_device *device, const char *controller, uint32_t transition);

// Makes a device in state IDLE, with an empty config. Free it with `fmq_device_free`. Threads: any.
enum fmq_result fmq_device_new(struct fmq_device **out);

// Runs the device's state machine on this thread, until EXITING. It fails if the device ends in ERROR.
//
// It installs no signal handler, and enters only the states that a controller asks for. Threads: any, once.
enum fmq_result fmq_device_run(struct fmq_device *device);

// Frees a device from `fmq_device_new`, and closes any channel that is still open. Null is allowed.
//
// Threads: any, once the others are done with the device and with what it has lent.
void fmq_device_free(struct fmq_device *device);

// Sets the callback of one of `FMQ_STAGE_*`. Null removes it. Threads: any.
enum fmq_result fmq_device_on(struct fmq_device *device, uint32_t stage, fmq_stage_fn callback, void *user);

// Has the device call `callback` for each message, or each part, that comes on any sub-channel of `channel`.
//
// It replaces that channel's callback, and null removes it. Threads: any, until `FMQ_STAGE_PRE_RUN` returns.
enum fmq_result fmq_device_on_data(struct fmq_device *device, const char *channel, fmq_data_fn callback, void *user);

// Like `fmq_device_on_data`, for whole multipart messages. Threads: any, until `FMQ_STAGE_PRE_RUN` returns.
enum fmq_result fmq_device_on_parts(struct fmq_device *device, const char *channel, fmq_parts_fn callback, void *user);

// Finds a sub-channel, with no lock. Channels exist from `FMQ_STAGE_CHANNELS_CREATED` to `FMQ_STAGE_RESET`.
//
// It is lent until the device is freed: do not free it. After a reset it is closed. Threads: any.
enum fmq_result fmq_device_channel(const struct fmq_device *device,
                                   const char *name,
                                   size_t index,
                                   struct fmq_channel **out);

// The number of sub-channels of a channel, or 0 if there is no such channel. Threads: any.
size_t fmq_device_channel_count(const struct fmq_device *device, const char *name);

// The device's transport of a kind, which is opened if need be. A null `kind` stands for `--transport`.
//
// It is lent until `FMQ_STAGE_RESET` returns: do not free it. For each message, `fmq_channel_transport` is cheaper.
// Threads: any.
enum fmq_result fmq_device_transport(struct fmq_device *device, const char *kind, struct fmq_transport **out);

// The device's properties, or null for null. They are lent until they are replaced: do not free them. Threads: any.
struct fmq_config *fmq_device_config(const struct fmq_device *device);

// Makes the device one more owner of `config`, and has it use that from now on. Threads: any.
enum fmq_result fmq_device_set_config(struct fmq_device *device, struct fmq_config *config);

// Says that something, such as a plugin, passes bound addresses on to the peers. A busy port may then move.
//
// Threads: any, before the channels are created.
enum fmq_result fmq_device_set_addresses_published(struct fmq_device *device, bool published);

// The device's state machine, or null for null. It is lent until the device is freed: do not free it. Threads: any.
struct fmq_machine *fmq_device_machine(const struct fmq_device *device);

// Whether a callback should return, since the state must change. It costs one load. True for null. Threads: any.
bool fmq_device_should_stop(const struct fmq_device *device);

// Sleeps for `duration_ms`, or without limit if that is negative. A state change ends it with `FMQ_INTERRUPTED`.
//
// Threads: any.
enum fmq_result fmq_device_wait_for(const struct fmq_device *device, int32_t duration_ms);

// Makes a limiter for `per_second` turns, or for no limit if that is not above 0. Free it with `fmq_limiter_free`.
//
// Threads: any.
enum fmq_result fmq_limiter_new(double per_second, struct fmq_limiter **out);

// Counts one turn of a loop, and sleeps if the loop is ahead. Threads: the limiter's.
enum fmq_result fmq_limiter_wait(struct fmq_limiter *limiter);

// Frees a limiter. Null is allowed. Threads: the limiter's.
void fmq_limiter_free(struct fmq_limiter *limiter);

// Frees a text that the library handed over. Null is allowed. Threads: any.
void fmq_string_free(char *text);

// Logs a line. Threads: any, also during exit and after a fork, but not a signal handler.
enum fmq_result fmq_log(uint32_t severity, const char *text);

// Like `fmq_log`, with a verbosity for this line and its place in the source. `file` and `function` may be null.
//
// Threads: as for `fmq_log`.
enum fmq_result fmq_log_at(uint32_t severity,
                           uint32_t verbosity,
                           const char *file,
                           uint32_t line,
                           const char *function,
                           const char *text);

// Whether any output has a threshold that lets this severity pass. Threads: any.
bool fmq_log_is_enabled(uint32_t severity);

// The threshold of one of `FMQ_LOG_*`. At first it is info for the console. Threads: any.
uint32_t fmq_log_severity(uint32_t output);

// Sets the least severe line that one of `FMQ_LOG_*` takes. Threads: any.
enum fmq_result fmq_log_set_severity(uint32_t output, uint32_t severity);

// The verbosity of the console and the file. Threads: any.
uint32_t fmq_log_verbosity(void);

// Changes `fmq_log_verbosity`. Threads: any.
enum fmq_result fmq_log_set_verbosity(uint32_t verbosity);

// Gives a verbosity a new prefix of up to 7 `FMQ_FIELD_*`. Threads: any.
enum fmq_result fmq_log_define_verbosity(uint32_t verbosity, const uint32_t *fields, size_t count);

// Turns colour on the console on or off. Threads: any.
void fmq_log_set_color(bool color);

// Appends lines from `severity` up to a file. If `dated`, its name is `path` followed by `_<date>_<time>.log`.
//
// `out` gets that name, which the caller frees with `fmq_string_free`. It may be null. Threads: any.
enum fmq_result fmq_log_open_file(const char *path, bool dated, uint32_t severity, char **out);

// Sends lines from `severity` up to `callback`. Unless `keep_console`, the console stays silent meanwhile.
//
// It replaces any earlier callback, and waits until other threads have left that one. A null `callback` only
// removes it. Threads: any.
enum fmq_result fmq_log_set_callback(fmq_log_fn callback, void *user, uint32_t severity, bool keep_console);

// Applies the properties "severity", "file-severity", "verbosity", "color" and "log-to-file" now, and whenever one
// is set. The environment's `FAIRMQ_SEVERITY` overrides the first "severity". Threads: any.
enum fmq_result fmq_log_follow_config(struct fmq_config *config);

// A severity's name, such as "WARN", or "" if there is none. The text is static. Threads: any.
const char *fmq_severity_name(uint32_t severity);

// The number of the terminal colour that a severity is printed in, or 0 if there is none. Threads: any.
uint32_t fmq_severity_color(uint32_t severity);

// The severity of a name, in any case. Threads: any.
enum fmq_result fmq_severity_from_name(const char *name, uint32_t *out);

// A verbosity's name, such as "medium", or "" if there is none. The text is static. Threads: any.
const char *fmq_verbosity_name(uint32_t verbosity);

// The verbosity of a name, in any case. Threads: any.
enum fmq_result fmq_verbosity_from_name(const char *name, uint32_t *out);

// Makes a state machine with no device around it. Free it with `fmq_machine_free`. Threads: any.
enum fmq_result fmq_machine_new(struct fmq_machine **out);

// Runs a machine from `fmq_machine_new` on this thread, until EXITING. It fails if the machine ends in ERROR.
//
// For each new state it calls `prepare`, the subscribers and `handle`. Both may be null. Threads: any, once.
enum fmq_result fmq_machine_run(struct fmq_machine *machine, fmq_state_fn prepare, fmq_state_fn handle, void *user);

// Frees a machine from `fmq_machine_new`. Null is allowed. Threads: any, once the others are done with it.
void fmq_machine_free(struct fmq_machine *machine);

// Asks for one of `FMQ_TRANSITION_*`, whoever has control, and does not wait for the new state.
//
// It is `FMQ_ERROR_STATE` if the state does not allow it, or if another is pending. `FMQ_TRANSITION_ERROR_FOUND`
// overrides a pending one. Threads: any, but not a signal handler.
enum fmq_result fmq_machine_request(struct fmq_machine *machine, uint32_t transition);

// The current state, or `FMQ_STATE_UNDEFINED` for null. Threads: any.
uint32_t fmq_machine_state(const struct fmq_machine *machine);

// Whether the current state's work should end, since a transition or the end of the program is pending.
//
// It costs one load. True for null. Threads: any.
bool fmq_machine_is_pending(const struct fmq_machine *machine);

// Sleeps until `fmq_machine_is_pending`, or for `timeout_ms` if that is not negative, and returns it. Threads: any.
bool fmq_machine_wait_pending(const struct fmq_machine *machine, int32_t timeout_ms);

// Takes the oldest state from the machine's queue of entered states, so that a controller misses none.
//
// It waits for one, for `timeout_ms` if that is not negative. After the end, it repeats the last. Threads: any.
enum fmq_result fmq_machine_next_state(struct fmq_machine *machine, int32_t timeout_ms, uint32_t *out);

// Takes states from that queue up to `state`. It is `FMQ_ERROR_STATE` if the machine ends first. Threads: any.
enum fmq_result fmq_machine_wait_state(struct fmq_machine *machine, uint32_t state, int32_t timeout_ms);

// Asks for each transition on the way to `state`, whoever has control, and returns once that is entered.
//
// `state` is EXITING, or lies from IDLE to RUNNING. It is `FMQ_ERROR_STATE` if the machine ends first. Threads: any
// but the machine's own, with one at a time.
enum fmq_result fmq_machine_move_to(struct fmq_machine *machine, uint32_t state);

// Calls `callback` for IDLE when the machine starts, and for each new state before that state's work.
//
// Subscribers run in the order of the number that their `name` starts with, and then of their arrival. Otherwise as
// `fmq_config_subscribe`. Threads: any.
enum fmq_result fmq_machine_subscribe_states(struct fmq_machine *machine,
                                             const char *name,
                                             fmq_state_fn callback,
                                             void *user,
                                             fmq_release_fn release);

// Like `fmq_machine_subscribe_states`, for each transition that is accepted. Threads: any.
enum fmq_result fmq_machine_subscribe_transitions(struct fmq_machine *machine,
                                                  const char *name,
                                                  fmq_transition_fn callback,
                                                  void *user,
                                                  fmq_release_fn release);

// Ends a subscription to states, as `fmq_config_unsubscribe` does. Threads: any.
enum fmq_result fmq_machine_unsubscribe_states(struct fmq_machine *machine, const char *name);

// Ends a subscription to transitions, as `fmq_config_unsubscribe` does. Threads: any.
enum fmq_result fmq_machine_unsubscribe_transitions(struct fmq_machine *machine, const char *name);

// A state's name, such as "DEVICE READY", or "" if there is none. The text is static. Threads: any.
const char *fmq_state_name(uint32_t state);

// The state of a name. Threads: any.
enum fmq_result fmq_state_from_name(const char *name, uint32_t *out);

// A transition's name, such as "INIT TASK", or "" if there is none. The text is static. Threads: any.
const char *fmq_transition_name(uint32_t transition);

// The transition of a name. Threads: any.
enum fmq_result fmq_transition_from_name(const char *name, uint32_t *out);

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

// Returns `fmq_message_data`, and sets `size` to `fmq_message_size`, in one call. Threads: the message's.
void *fmq_message_view(const struct fmq_message *message, size_t *size);

// Where the handle keeps its size, its data and `has_more`, for a hot loop to read with no call. Null for null.
//
// The place stays the same, and follows each change, until the handle is freed. Only read it. Threads: the message's.
const struct fmq_contents *fmq_message_contents(const struct fmq_message *message);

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

// Calls `callback` for each IPv4 address of this host, before it returns. Threads: any.
enum fmq_result fmq_network_list_interfaces(fmq_interface_fn callback, void *user);

// The interface of the default route, which the caller frees with `fmq_string_free`, or `FMQ_ERROR_NOT_FOUND`.
//
// Threads: any.
enum fmq_result fmq_network_default_interface(char **out);

// The IP address of a host or an interface, IPv4 if it has one. The caller frees it with `fmq_string_free`.
//
// Threads: any.
enum fmq_result fmq_network_resolve(const char *name, char **out);

// Adds the option `--name`, whose value becomes the property `name`. `kind` is one of `FMQ_OPTION_*`.
//
// `default_value` is written as on a command line. If it is null, the property exists only if the option is given.
// Threads: any, before the command line is parsed.
enum fmq_result fmq_device_add_option(struct fmq_device *device,
                                      const char *name,
                                      uint32_t kind,
                                      const char *default_value,
                                      const char *help);

// Calls `callback` for each option that every device has, before it returns.
//
// This is for a binding that parses the command line itself. Threads: any.
enum fmq_result fmq_options_list(fmq_option_fn callback, void *user);

// Logs the warning for an unknown `flag`, and suggests the one of `count` `known` names that it resembles.
//
// Threads: any.
enum fmq_result fmq_options_warn_unknown(const char *flag, const char *const *known, size_t count);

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

// The whole of a device's `main`: makes a device, has `setup` add its options and callbacks, and runs it as
// `fmq_device_main` does. Returns the exit status. Threads: any.
int fmq_main(int argc, char *const *argv, fmq_stage_fn setup, void *user);

// Runs a device as a program: `fmq_device_parse_arguments`, `fmq_controller_start` and `fmq_device_run`.
//
// Returns the exit status: 0, or 1 after logging the cause. The device stays the caller's. Threads: any, once.
int fmq_device_main(struct fmq_device *device, int argc, char *const *argv);

// Turns a command line into properties, applies the log options, and has each initialisation load the channels.
//
// `should_run` is false if it has answered an option such as `--help`. Threads: any, before the device runs.
enum fmq_result fmq_device_parse_arguments(struct fmq_device *device, int argc, char *const *argv, bool *should_run);

// Says that the program uses a channel, with `min` to `max` sub-channels. `--print-channels` lists it.
//
// If `enforce`, any other number stops the device before it binds. Threads: any.
enum fmq_result fmq_device_expect_channel(struct fmq_device *device,
                                          const char *name,
                                          size_t min,
                                          size_t max,
                                          bool enforce);

// Sets the program's own version, which `--version` shows. Threads: any.
enum fmq_result fmq_device_set_version(struct fmq_device *device, const char *version);

// Sets a property to a text, marks it as given, and tells the subscribers. Threads: any.
//
// A text serves for any option, as on a command line: "64MiB", "true", "100".
enum fmq_result fmq_config_set_string(struct fmq_config *config, const char *key, const char *value);

// Like `fmq_config_set_string`. Threads: any.
enum fmq_result fmq_config_set_bool(struct fmq_config *config, const char *key, bool value);

// Like `fmq_config_set_string`. Threads: any.
enum fmq_result fmq_config_set_int(struct fmq_config *config, const char *key, int64_t value);

// Like `fmq_config_set_string`. Threads: any.
enum fmq_result fmq_config_set_uint(struct fmq_config *config, const char *key, uint64_t value);

// Like `fmq_config_set_string`. Threads: any.
enum fmq_result fmq_config_set_float(struct fmq_config *config, const char *key, double value);

// Like `fmq_config_set_string`, with a copy of `count` texts. Threads: any.
enum fmq_result fmq_config_set_list(struct fmq_config *config, const char *key, const char *const *items, size_t count);

// Like `fmq_config_set_string`, with a value of a type that only the host knows. `tag` is its number for that type.
//
// The library owns `value` until it calls `release`, also if this fails, and never changes it. Every other getter
// reads the text that `print` gives. `release` and `print` may be null. None runs under a lock. Threads: any.
enum fmq_result fmq_config_set_host(struct fmq_config *config,
                                    const char *key,
                                    void *value,
                                    uint64_t tag,
                                    fmq_clone_fn clone,
                                    fmq_release_fn release,
                                    fmq_print_fn print);

// Lets `fmq ctl set` replace the host values of `tag`. Without this, it refuses to. Threads: any.
enum fmq_result fmq_config_parse_host(struct fmq_config *config, uint64_t tag, fmq_parse_fn parse);

// The text of a property of any type, which the caller frees with `fmq_string_free`.
//
// Here and in the other getters, a missing key is `FMQ_ERROR_NOT_FOUND`. Threads: any.
enum fmq_result fmq_config_get_string(const struct fmq_config *config, const char *key, char **out);

// Reads a property whose text is true, yes, on or 1, or their opposite. Threads: any.
enum fmq_result fmq_config_get_bool(const struct fmq_config *config, const char *key, bool *out);

// Reads a property whose text is a whole number that fits. Threads: any.
enum fmq_result fmq_config_get_int(const struct fmq_config *config, const char *key, int64_t *out);

// Like `fmq_config_get_int`. Threads: any.
enum fmq_result fmq_config_get_uint(const struct fmq_config *config, const char *key, uint64_t *out);

// Reads a size in bytes, whose text may have a unit: "4096", "64MB", "2GiB". Threads: any.
enum fmq_result fmq_config_get_bytes(const struct fmq_config *config, const char *key, size_t *out);

// Reads a property whose text is a number. Threads: any.
enum fmq_result fmq_config_get_float(const struct fmq_config *config, const char *key, double *out);

// Calls `callback` with each item of a list, before it returns. Any other property is a list of one. Threads: any.
enum fmq_result fmq_config_get_list(const struct fmq_config *config, const char *key, fmq_text_fn callback, void *user);

// A clone of a host value, which the caller owns. Any other type or `tag` is `FMQ_ERROR_INVALID`. Threads: any.
enum fmq_result fmq_config_get_host(const struct fmq_config *config, const char *key, uint64_t tag, void **out);

// One of `FMQ_TYPE_*`. It is `FMQ_TYPE_NONE` for a missing key, or for null. Threads: any.
uint32_t fmq_config_type(const struct fmq_config *config, const char *key);

// Whether the property exists and is not a default. Some options, such as `linger`, do more if given. Threads: any.
bool fmq_config_is_given(const struct fmq_config *config, const char *key);

// Marks a property as a default, until it is set again. Threads: any.
enum fmq_result fmq_config_mark_default(struct fmq_config *config, const char *key);

// Removes a property, if it exists. Subscribers are not told. Threads: any.
enum fmq_result fmq_config_delete(struct fmq_config *config, const char *key);

// Opens the recording in a folder, at its oldest message. Free it with `fmq_recording_free`. Threads: any.
enum fmq_result fmq_recording_open(const char *path, struct fmq_recording **out);

// Goes to a place, written as for `fmq replay --from`: "start", "end", a message's number, "index:N", a position, or a
// time such as "2025-06-01T14:30:00Z". Threads: the recording's.
enum fmq_result fmq_recording_seek(struct fmq_recording *recording, const char *start);

// Reads a message, or the next part of one, as `fmq_channel_receive` does. Its checksum has been checked.
//
// At the end it waits for the recording to grow, so with a timeout of 0 the end is `FMQ_TIMEOUT`. Each damaged stretch
// gives one `FMQ_ERROR_DAMAGED`, whose text has the file and the offset. Threads: the recording's.
enum fmq_result fmq_recording_read(struct fmq_recording *recording, struct fmq_message *message, int32_t timeout_ms);

// One of `FMQ_RECORD_*`, for the message that was read last. Threads: the recording's.
enum fmq_result fmq_recording_get(const struct fmq_recording *recording, uint32_t field, uint64_t *out);

// The messages that were read stay valid. Null is allowed. Threads: the recording's.
void fmq_recording_free(struct fmq_recording *recording);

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

// Makes a message over a whole region, which keeps the memory mapped even after `fmq_region_free`. Free it with
// `fmq_message_free`.
//
// It is no block, and is never acknowledged. It serves views whose end the host cannot foresee. Threads: any.
enum fmq_result fmq_message_new_region_view(const struct fmq_region *region, struct fmq_message **out);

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

// Makes `cause` this thread's last error, and returns `FMQ_ERROR_CALLBACK`: `return fmq_fail("bad checksum");`.
//
// Threads: any.
enum fmq_result fmq_fail(const char *cause);

// The cause of this thread's last failed call, or "". Never null.
//
// The text is the library's, and is valid until the next call that fails on this thread. Threads: any.
const char *fmq_last_error(void);

// The library's version, such as "1.2.3". The text is static. Threads: any.
const char *fmq_version(void);

// The shmid of this user's session of that name. It is the one that FairMQ derives. Threads: any.
enum fmq_result fmq_session_id(const char *session, uint64_t *out);

// Like `fmq_session_id`, for the user with that id, written as a number. Threads: any.
enum fmq_result fmq_session_id_of_user(const char *session, const char *user, uint64_t *out);

// The bytes of a segment that no message refers to, or `FMQ_ERROR_NOT_FOUND` if there is no such segment.
//
// Threads: any.
enum fmq_result fmq_session_free_memory(uint64_t shmid, uint16_t segment_id, uint64_t *out);

// The size of a region, or `FMQ_ERROR_NOT_FOUND` if there is no such region. Threads: any.
enum fmq_result fmq_session_region_size(uint64_t shmid, uint16_t region_id, uint64_t *out);

// Frees, acknowledges and logs each unread message, and keeps the segments and regions: FairMQ's `ResetContent`.
//
// Messages that a live process has received stay valid. Threads: any.
enum fmq_result fmq_session_reset(uint64_t shmid);

// Removes the files of a session, if it has any. One that is in use is `FMQ_ERROR_STATE`, unless `force` is set.
//
// Its processes then keep what they have mapped, and no new one can join them. Threads: any.
enum fmq_result fmq_session_remove(uint64_t shmid, bool force);

// Adds a destination or a source to a channel that may be in use. Addresses are written as for `fmq_channel_bind`.
//
// One with no `@` or `+` in front takes the channel's method. Threads: any.
enum fmq_result fmq_channel_attach(struct fmq_channel *channel, const char *address);

// Undoes a bind or a connect of a channel that may be in use. What has arrived from there can still be received.
//
// What is queued for it is still delivered. `lost`, unless it is null, is set to how many messages could not be: on
// zeromq, those that the peer had not taken within `linger`. Threads: any.
enum fmq_result fmq_channel_detach(struct fmq_channel *channel, const char *address, uint64_t *lost);

// Takes the channel's oldest notice, and sets `kind` to one of `FMQ_NOTICE_*`. A negative timeout is no limit.
//
// Any output may be null, and is 0 if it does not apply. Peers are noticed with no call on the channel, and gaps while
// it receives. Threads: any.
enum fmq_result fmq_channel_next_notice(struct fmq_channel *channel,
                                        int32_t timeout_ms,
                                        uint32_t *kind,
                                        uint32_t *peer,
                                        uint64_t *stream,
                                        uint64_t *epoch,
                                        uint64_t *number,
                                        uint64_t *count);

// A descriptor that is readable while the channel has a notice. It stays the channel's. Threads: any.
enum fmq_result fmq_channel_notice_descriptor(struct fmq_channel *channel, int *out);

// Names a peer that is there or has left lately, in a text that the caller frees with `fmq_string_free`.
//
// On shmem it is the peer's "id: channel", and on zeromq its address. Threads: any.
enum fmq_result fmq_channel_peer_name(const struct fmq_channel *channel, uint32_t peer, char **out);

// Reads "dropped", or a figure that the channel has by its properties, such as "gaps", "lost" or "repeats".
//
// Threads: any.
enum fmq_result fmq_channel_figure(const struct fmq_channel *channel, const char *name, uint64_t *out);

// The id of the peer that the message was received from, or 0 if it was not received. Threads: the message's.
uint32_t fmq_message_source(const struct fmq_message *message);

// The position that a sequenced channel received the message with, or else `FMQ_ERROR_NOT_FOUND`.
//
// The three numbers together are the same wherever and however often a message arrives. Any may be null.
// Threads: the message's.
enum fmq_result fmq_message_position(const struct fmq_message *message,
                                     uint64_t *stream,
                                     uint64_t *epoch,
                                     uint64_t *number);

// Gives a filled message the position that a channel with `sequence=keep` or `sequence=ids` is to send it with.
//
// Threads: the message's.
enum fmq_result fmq_message_set_position(struct fmq_message *message, uint64_t stream, uint64_t epoch, uint64_t number);

// The number that stands for a stream's name in a position. Threads: any.
enum fmq_result fmq_stream_id(const char *name, uint64_t *out);

// Has this thread's waits call `check` after each signal, and every 50 ms. A null `check` ends that.
//
// This is how an interpreter runs its signal handlers. If `check` returns true, a transfer, an allocation, a poller
// or a limiter ends with `FMQ_INTERRUPTED`, and freeing a channel or a region stops lingering. Threads: any.
void fmq_thread_set_wait_check(fmq_wait_check_fn check, void *user);

// Opens a transport of the kind "shmem" or "zeromq". Free it with `fmq_transport_free`.
//
// `config` may be null, and is only read. Its keys are the flags of a device: "id", "session", "shmid",
// "shm-segment-size", "io-threads" and so on. With "shm-regions-only" it opens no segment, and can only keep regions
// for other processes. Threads: any.
enum fmq_result fmq_transport_new(const char *kind, const struct fmq_config *config, struct fmq_transport **out);

// Becomes one more owner of a transport, such as one that a device lent. Free it with `fmq_transport_free`.
//
// Returns its argument. Threads: any.
struct fmq_transport *fmq_transport_retain(struct fmq_transport *transport);

// "shmem" or "zeromq", or "" for null. The text is static. Threads: any.
const char *fmq_transport_kind(const struct fmq_transport *transport);

// Ends each wait on this transport with `FMQ_INTERRUPTED`, until `fmq_transport_resume`.
//
// A transfer or an allocation that starts meanwhile still waits for up to 100 ms, and a poll for its whole timeout.
//
// Threads: any, but not a signal handler.
enum fmq_result fmq_transport_interrupt(struct fmq_transport *transport);

// Undoes `fmq_transport_interrupt`. Threads: any.
enum fmq_result fmq_transport_resume(struct fmq_transport *transport);

// Gives up the handle. Its channels, regions and messages keep working. Null is allowed. Threads: any.
void fmq_transport_free(struct fmq_transport *transport);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FMQ_H */
