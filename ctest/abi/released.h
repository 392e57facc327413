// fmq.h as last released. compare.sh made this copy.
#ifndef FMQ_H
#define FMQ_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define FMQ_WAIT_FOREVER -1
#define FMQ_WAIT_DEFAULT -2
#define FMQ_EVENT_INPUT 1
#define FMQ_EVENT_OUTPUT 2
#define FMQ_COUNTER_MESSAGES_SENT 0
#define FMQ_COUNTER_BYTES_SENT 1
#define FMQ_COUNTER_MESSAGES_RECEIVED 2
#define FMQ_COUNTER_BYTES_RECEIVED 3
#define FMQ_STAGE_INIT 0
#define FMQ_STAGE_CHANNELS_CREATED 1
#define FMQ_STAGE_BIND 2
#define FMQ_STAGE_CONNECT 3
#define FMQ_STAGE_INIT_TASK 4
#define FMQ_STAGE_PRE_RUN 5
#define FMQ_STAGE_CONDITIONAL_RUN 6
#define FMQ_STAGE_RUN 7
#define FMQ_STAGE_POST_RUN 8
#define FMQ_STAGE_RESET_TASK 9
#define FMQ_STAGE_RESET 10
#define FMQ_STAGE_LOG_RATES 11
#define FMQ_DONE 100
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
#define FMQ_VERBOSITY_VERYLOW 0
#define FMQ_VERBOSITY_LOW 1
#define FMQ_VERBOSITY_MEDIUM 2
#define FMQ_VERBOSITY_HIGH 3
#define FMQ_VERBOSITY_VERYHIGH 4
#define FMQ_VERBOSITY_USER1 5
#define FMQ_VERBOSITY_USER2 6
#define FMQ_VERBOSITY_USER3 7
#define FMQ_VERBOSITY_USER4 8
#define FMQ_FIELD_PROCESS 0
#define FMQ_FIELD_SECONDS 1
#define FMQ_FIELD_MICROSECONDS 2
#define FMQ_FIELD_SEVERITY 3
#define FMQ_FIELD_FILE 4
#define FMQ_FIELD_FILE_LINE 5
#define FMQ_FIELD_FILE_LINE_FUNCTION 6
#define FMQ_LOG_CONSOLE 0
#define FMQ_LOG_FILE 1
#define FMQ_LOG_CALLBACK 2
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
#define FMQ_OPTION_FLAG 0
#define FMQ_OPTION_BOOL 1
#define FMQ_OPTION_INT32 2
#define FMQ_OPTION_INT64 3
#define FMQ_OPTION_UINT16 4
#define FMQ_OPTION_UINT64 5
#define FMQ_OPTION_BYTES 6
#define FMQ_OPTION_FLOAT 7
#define FMQ_OPTION_STRING 8
#define FMQ_OPTION_LIST 9
#define FMQ_TYPE_NONE 0
#define FMQ_TYPE_BOOL 1
#define FMQ_TYPE_INT 2
#define FMQ_TYPE_UINT 3
#define FMQ_TYPE_FLOAT 4
#define FMQ_TYPE_STRING 5
#define FMQ_TYPE_LIST 6
#define FMQ_TYPE_HOST 7
#define FMQ_RECORD_INDEX 0
#define FMQ_RECORD_TIME 1
#define FMQ_RECORD_STREAM 2
#define FMQ_RECORD_EPOCH 3
#define FMQ_RECORD_NUMBER 4
#define FMQ_REGION_CREATED 0
#define FMQ_REGION_DESTROYED 1
#define FMQ_REGION_LOCAL_ONLY 2
#define FMQ_NOTICE_JOINED 0
#define FMQ_NOTICE_LEFT 1
#define FMQ_NOTICE_GAP 2
#define FMQ_NOTICE_RESTART 3
#define FMQ_NOTICE_REPLAYING 4
#define FMQ_NOTICE_LIVE 5
#define FMQ_NOTICE_OVERFLOW 6
typedef enum fmq_result {
  FMQ_OK = 0,
  FMQ_TIMEOUT = 1,
  FMQ_INTERRUPTED = 2,
  FMQ_ERROR_INVALID = 3,
  FMQ_ERROR_CONFIG = 4,
  FMQ_ERROR_STATE = 5,
  FMQ_ERROR_NOT_FOUND = 6,
  FMQ_ERROR_NO_MEMORY = 7,
  FMQ_ERROR_ADDRESS_IN_USE = 8,
  FMQ_ERROR_LIMIT = 9,
  FMQ_ERROR_SYSTEM = 10,
  FMQ_ERROR_CALLBACK = 11,
  FMQ_ERROR_INTERNAL = 12,
  FMQ_ERROR_DAMAGED = 13,
} fmq_result;
typedef struct fmq_channel fmq_channel;
typedef struct fmq_config fmq_config;
typedef struct fmq_controller fmq_controller;
typedef struct fmq_device fmq_device;
typedef struct fmq_limiter fmq_limiter;
typedef struct fmq_machine fmq_machine;
typedef struct fmq_message fmq_message;
typedef struct fmq_parts fmq_parts;
typedef struct fmq_poller fmq_poller;
typedef struct fmq_recording fmq_recording;
typedef struct fmq_region fmq_region;
typedef struct fmq_transport fmq_transport;
typedef void (*fmq_option_fn)(const char *name, uint32_t kind, const char *default_value, const char *help, void *user);
typedef void (*fmq_expected_channel_fn)(const char *name, size_t min, size_t max, void *user);
typedef void (*fmq_text_fn)(const char *text, void *user);
typedef void (*fmq_change_fn)(const char *key, const struct fmq_config *change, void *user);
typedef void (*fmq_release_fn)(void *user);
typedef void (*fmq_channel_count_fn)(const char *name, size_t count, void *user);
typedef int (*fmq_stage_fn)(struct fmq_device *device, void *user);
typedef int (*fmq_data_fn)(struct fmq_device *device, struct fmq_message *message, size_t index, void *user);
typedef int (*fmq_parts_fn)(struct fmq_device *device,
                            struct fmq_message *const *parts,
                            size_t count,
                            size_t index,
                            void *user);
typedef void (*fmq_log_fn)(uint32_t severity,
                           const char *file,
                           uint32_t line,
                           const char *function,
                           const char *text,
                           void *user);
typedef int (*fmq_state_fn)(uint32_t state, void *user);
typedef void (*fmq_transition_fn)(uint32_t transition, void *user);
typedef void (*fmq_free_fn)(void *data, void *hint);
typedef struct fmq_contents {
  size_t size;
  void *data;
  bool has_more;
} fmq_contents;
typedef void (*fmq_interface_fn)(const char *name, const char *ip, void *user);
typedef void *(*fmq_clone_fn)(const void *value);
typedef size_t (*fmq_print_fn)(const void *value, char *buffer, size_t size);
typedef void *(*fmq_parse_fn)(const void *like, const char *text);
typedef struct fmq_block {
  void *data;
  size_t size;
  void *hint;
} fmq_block;
typedef void (*fmq_acknowledge_fn)(const struct fmq_block *blocks, size_t count, void *user);
typedef void (*fmq_region_event_fn)(uint32_t event,
                                    bool managed,
                                    uint16_t id,
                                    void *data,
                                    size_t size,
                                    int64_t user_flags,
                                    void *user);
typedef bool (*fmq_wait_check_fn)(void *user);
#ifdef __cplusplus
extern "C" {
#endif
enum fmq_result fmq_channel_send_parts(struct fmq_channel *channel,
                                       struct fmq_message *const *parts,
                                       size_t count,
                                       int32_t timeout_ms);
enum fmq_result fmq_channel_receive_parts(struct fmq_channel *channel, struct fmq_parts *parts, int32_t timeout_ms);
enum fmq_result fmq_channel_send_many(struct fmq_channel *channel,
                                      struct fmq_message *const *messages,
                                      size_t count,
                                      int32_t timeout_ms,
                                      size_t *sent);
enum fmq_result fmq_channel_receive_many(struct fmq_channel *channel,
                                         struct fmq_message *const *messages,
                                         size_t count,
                                         int32_t timeout_ms,
                                         size_t *received);
enum fmq_result fmq_channel_send_copies(struct fmq_channel *channel,
                                        const void *data,
                                        size_t size,
                                        size_t count,
                                        int32_t timeout_ms,
                                        size_t *sent);
enum fmq_result fmq_channel_receive_copies(struct fmq_channel *channel,
                                           void *data,
                                           size_t size,
                                           size_t count,
                                           int32_t timeout_ms,
                                           size_t *received);
enum fmq_result fmq_builtin_install(const char *name, struct fmq_device *device);
enum fmq_result fmq_builtin_options(const char *name, fmq_option_fn callback, void *user);
enum fmq_result fmq_builtin_channels(const char *name, fmq_expected_channel_fn callback, void *user);
int fmq_builtin_main(const char *name, int argc, char *const *argv);
enum fmq_result fmq_channel_new(const struct fmq_transport *transport,
                                const char *name,
                                const char *socket_type,
                                struct fmq_channel **out);
enum fmq_result fmq_channel_validate(const char *name, const struct fmq_config *settings);
enum fmq_result fmq_channel_set(struct fmq_channel *channel, const char *key, const char *value);
enum fmq_result fmq_channel_get(const struct fmq_channel *channel, const char *key, char **out);
enum fmq_result fmq_channel_bind(struct fmq_channel *channel, const char *address);
enum fmq_result fmq_channel_connect(struct fmq_channel *channel, const char *address);
enum fmq_result fmq_channel_allocate(struct fmq_channel *channel,
                                     struct fmq_message *message,
                                     size_t size,
                                     int32_t timeout_ms);
enum fmq_result fmq_channel_send(struct fmq_channel *channel, struct fmq_message *message, int32_t timeout_ms);
enum fmq_result fmq_channel_receive(struct fmq_channel *channel, struct fmq_message *message, int32_t timeout_ms);
enum fmq_result fmq_channel_descriptor(struct fmq_channel *channel, int *out);
enum fmq_result fmq_channel_events(struct fmq_channel *channel, uint32_t *out);
size_t fmq_channel_peer_count(const struct fmq_channel *channel);
enum fmq_result fmq_channel_counter(const struct fmq_channel *channel, uint32_t counter, uint64_t *out);
struct fmq_transport *fmq_channel_transport(const struct fmq_channel *channel);
enum fmq_result fmq_channel_close(struct fmq_channel *channel);
void fmq_channel_free(struct fmq_channel *channel);
enum fmq_result fmq_config_new(struct fmq_config **out);
enum fmq_result fmq_config_copy(const struct fmq_config *config, const char *prefix, struct fmq_config **out);
struct fmq_config *fmq_config_retain(struct fmq_config *config);
void fmq_config_free(struct fmq_config *config);
enum fmq_result fmq_config_list_keys(const struct fmq_config *config,
                                     const char *prefix,
                                     fmq_text_fn callback,
                                     void *user);
enum fmq_result fmq_config_merge(struct fmq_config *config, const struct fmq_config *changes);
enum fmq_result fmq_config_update(struct fmq_config *config, const struct fmq_config *changes);
enum fmq_result fmq_config_subscribe(struct fmq_config *config,
                                     const char *name,
                                     fmq_change_fn callback,
                                     void *user,
                                     fmq_release_fn release);
enum fmq_result fmq_config_unsubscribe(struct fmq_config *config, const char *name);
enum fmq_result fmq_config_parse_channels(struct fmq_config *config, const char *const *arguments, size_t count);
enum fmq_result fmq_config_read_json(struct fmq_config *config, const char *path, const char *id);
enum fmq_result fmq_config_parse_json(struct fmq_config *config, const char *json, const char *id);
enum fmq_result fmq_config_load_channels(struct fmq_config *config);
enum fmq_result fmq_config_add_channel(struct fmq_config *config, const char *name, const struct fmq_config *settings);
enum fmq_result fmq_config_list_channels(const struct fmq_config *config, fmq_channel_count_fn callback, void *user);
enum fmq_result fmq_controller_start(struct fmq_device *device, struct fmq_controller **out);
void fmq_controller_free(struct fmq_controller *controller);
enum fmq_result fmq_device_take_control(struct fmq_device *device, const char *controller);
enum fmq_result fmq_device_steal_control(struct fmq_device *device, const char *controller);
enum fmq_result fmq_device_release_control(struct fmq_device *device, const char *controller);
enum fmq_result fmq_device_controller(const struct fmq_device *device, char **out);
enum fmq_result fmq_device_wait_for_release(const struct fmq_device *device);
enum fmq_result fmq_device_change_state(struct fmq_device *device, const char *controller, uint32_t transition);
enum fmq_result fmq_device_new(struct fmq_device **out);
enum fmq_result fmq_device_run(struct fmq_device *device);
void fmq_device_free(struct fmq_device *device);
enum fmq_result fmq_device_on(struct fmq_device *device, uint32_t stage, fmq_stage_fn callback, void *user);
enum fmq_result fmq_device_on_data(struct fmq_device *device, const char *channel, fmq_data_fn callback, void *user);
enum fmq_result fmq_device_on_parts(struct fmq_device *device, const char *channel, fmq_parts_fn callback, void *user);
enum fmq_result fmq_device_channel(const struct fmq_device *device,
                                   const char *name,
                                   size_t index,
                                   struct fmq_channel **out);
size_t fmq_device_channel_count(const struct fmq_device *device, const char *name);
enum fmq_result fmq_device_transport(struct fmq_device *device, const char *kind, struct fmq_transport **out);
struct fmq_config *fmq_device_config(const struct fmq_device *device);
enum fmq_result fmq_device_set_config(struct fmq_device *device, struct fmq_config *config);
enum fmq_result fmq_device_set_addresses_published(struct fmq_device *device, bool published);
struct fmq_machine *fmq_device_machine(const struct fmq_device *device);
bool fmq_device_should_stop(const struct fmq_device *device);
enum fmq_result fmq_device_wait_for(const struct fmq_device *device, int32_t duration_ms);
enum fmq_result fmq_limiter_new(double per_second, struct fmq_limiter **out);
enum fmq_result fmq_limiter_wait(struct fmq_limiter *limiter);
void fmq_limiter_free(struct fmq_limiter *limiter);
void fmq_string_free(char *text);
enum fmq_result fmq_log(uint32_t severity, const char *text);
enum fmq_result fmq_log_at(uint32_t severity,
                           uint32_t verbosity,
                           const char *file,
                           uint32_t line,
                           const char *function,
                           const char *text);
bool fmq_log_is_enabled(uint32_t severity);
uint32_t fmq_log_severity(uint32_t output);
enum fmq_result fmq_log_set_severity(uint32_t output, uint32_t severity);
uint32_t fmq_log_verbosity(void);
enum fmq_result fmq_log_set_verbosity(uint32_t verbosity);
enum fmq_result fmq_log_define_verbosity(uint32_t verbosity, const uint32_t *fields, size_t count);
void fmq_log_set_color(bool color);
enum fmq_result fmq_log_open_file(const char *path, bool dated, uint32_t severity, char **out);
enum fmq_result fmq_log_set_callback(fmq_log_fn callback, void *user, uint32_t severity, bool keep_console);
enum fmq_result fmq_log_follow_config(struct fmq_config *config);
const char *fmq_severity_name(uint32_t severity);
uint32_t fmq_severity_color(uint32_t severity);
enum fmq_result fmq_severity_from_name(const char *name, uint32_t *out);
const char *fmq_verbosity_name(uint32_t verbosity);
enum fmq_result fmq_verbosity_from_name(const char *name, uint32_t *out);
enum fmq_result fmq_machine_new(struct fmq_machine **out);
enum fmq_result fmq_machine_run(struct fmq_machine *machine, fmq_state_fn prepare, fmq_state_fn handle, void *user);
void fmq_machine_free(struct fmq_machine *machine);
enum fmq_result fmq_machine_request(struct fmq_machine *machine, uint32_t transition);
uint32_t fmq_machine_state(const struct fmq_machine *machine);
bool fmq_machine_is_pending(const struct fmq_machine *machine);
bool fmq_machine_wait_pending(const struct fmq_machine *machine, int32_t timeout_ms);
enum fmq_result fmq_machine_next_state(struct fmq_machine *machine, int32_t timeout_ms, uint32_t *out);
enum fmq_result fmq_machine_wait_state(struct fmq_machine *machine, uint32_t state, int32_t timeout_ms);
enum fmq_result fmq_machine_move_to(struct fmq_machine *machine, uint32_t state);
enum fmq_result fmq_machine_subscribe_states(struct fmq_machine *machine,
                                             const char *name,
                                             fmq_state_fn callback,
                                             void *user,
                                             fmq_release_fn release);
enum fmq_result fmq_machine_subscribe_transitions(struct fmq_machine *machine,
                                                  const char *name,
                                                  fmq_transition_fn callback,
                                                  void *user,
                                                  fmq_release_fn release);
enum fmq_result fmq_machine_unsubscribe_states(struct fmq_machine *machine, const char *name);
enum fmq_result fmq_machine_unsubscribe_transitions(struct fmq_machine *machine, const char *name);
const char *fmq_state_name(uint32_t state);
enum fmq_result fmq_state_from_name(const char *name, uint32_t *out);
const char *fmq_transition_name(uint32_t transition);
enum fmq_result fmq_transition_from_name(const char *name, uint32_t *out);
enum fmq_result fmq_message_new_empty(struct fmq_message **out);
enum fmq_result fmq_message_new(const struct fmq_transport *transport, size_t size, struct fmq_message **out);
enum fmq_result fmq_message_new_from(const struct fmq_transport *transport,
                                     const void *data,
                                     size_t size,
                                     struct fmq_message **out);
enum fmq_result fmq_message_allocate(struct fmq_message *message,
                                     const struct fmq_transport *transport,
                                     size_t size,
                                     size_t alignment,
                                     int32_t timeout_ms);
enum fmq_result fmq_message_wrap(struct fmq_message *message,
                                 const struct fmq_transport *transport,
                                 void *data,
                                 size_t size,
                                 fmq_free_fn free_fn,
                                 void *hint);
enum fmq_result fmq_message_share(struct fmq_message *message, const struct fmq_message *source);
enum fmq_result fmq_message_move(struct fmq_message *message, struct fmq_message *source);
enum fmq_result fmq_message_make_writable(struct fmq_message *message, const struct fmq_transport *transport);
enum fmq_result fmq_message_shrink(struct fmq_message *message, size_t size);
enum fmq_result fmq_message_clear(struct fmq_message *message);
void *fmq_message_data(const struct fmq_message *message);
size_t fmq_message_size(const struct fmq_message *message);
void *fmq_message_view(const struct fmq_message *message, size_t *size);
const struct fmq_contents *fmq_message_contents(const struct fmq_message *message);
bool fmq_message_has_more(const struct fmq_message *message);
size_t fmq_message_reference_count(const struct fmq_message *message);
void fmq_message_free(struct fmq_message *message);
enum fmq_result fmq_parts_new(struct fmq_parts **out);
size_t fmq_parts_count(const struct fmq_parts *parts);
struct fmq_message *const *fmq_parts_messages(const struct fmq_parts *parts);
enum fmq_result fmq_parts_clear(struct fmq_parts *parts);
void fmq_parts_free(struct fmq_parts *parts);
enum fmq_result fmq_network_list_interfaces(fmq_interface_fn callback, void *user);
enum fmq_result fmq_network_default_interface(char **out);
enum fmq_result fmq_network_resolve(const char *name, char **out);
enum fmq_result fmq_device_add_option(struct fmq_device *device,
                                      const char *name,
                                      uint32_t kind,
                                      const char *default_value,
                                      const char *help);
enum fmq_result fmq_options_list(fmq_option_fn callback, void *user);
enum fmq_result fmq_options_warn_unknown(const char *flag, const char *const *known, size_t count);
enum fmq_result fmq_poller_new(struct fmq_poller **out);
enum fmq_result fmq_poller_add(struct fmq_poller *poller, struct fmq_channel *channel, uint32_t events);
enum fmq_result fmq_poller_wait(struct fmq_poller *poller, int32_t timeout_ms);
enum fmq_result fmq_poller_events(const struct fmq_poller *poller, size_t index, uint32_t *out);
void fmq_poller_free(struct fmq_poller *poller);
int fmq_main(int argc, char *const *argv, fmq_stage_fn setup, void *user);
int fmq_device_main(struct fmq_device *device, int argc, char *const *argv);
enum fmq_result fmq_device_parse_arguments(struct fmq_device *device, int argc, char *const *argv, bool *should_run);
enum fmq_result fmq_device_expect_channel(struct fmq_device *device,
                                          const char *name,
                                          size_t min,
                                          size_t max,
                                          bool enforce);
enum fmq_result fmq_device_set_version(struct fmq_device *device, const char *version);
enum fmq_result fmq_config_set_string(struct fmq_config *config, const char *key, const char *value);
enum fmq_result fmq_config_set_bool(struct fmq_config *config, const char *key, bool value);
enum fmq_result fmq_config_set_int(struct fmq_config *config, const char *key, int64_t value);
enum fmq_result fmq_config_set_uint(struct fmq_config *config, const char *key, uint64_t value);
enum fmq_result fmq_config_set_float(struct fmq_config *config, const char *key, double value);
enum fmq_result fmq_config_set_list(struct fmq_config *config, const char *key, const char *const *items, size_t count);
enum fmq_result fmq_config_set_host(struct fmq_config *config,
                                    const char *key,
                                    void *value,
                                    uint64_t tag,
                                    fmq_clone_fn clone,
                                    fmq_release_fn release,
                                    fmq_print_fn print);
enum fmq_result fmq_config_parse_host(struct fmq_config *config, uint64_t tag, fmq_parse_fn parse);
enum fmq_result fmq_config_get_string(const struct fmq_config *config, const char *key, char **out);
enum fmq_result fmq_config_get_bool(const struct fmq_config *config, const char *key, bool *out);
enum fmq_result fmq_config_get_int(const struct fmq_config *config, const char *key, int64_t *out);
enum fmq_result fmq_config_get_uint(const struct fmq_config *config, const char *key, uint64_t *out);
enum fmq_result fmq_config_get_bytes(const struct fmq_config *config, const char *key, size_t *out);
enum fmq_result fmq_config_get_float(const struct fmq_config *config, const char *key, double *out);
enum fmq_result fmq_config_get_list(const struct fmq_config *config, const char *key, fmq_text_fn callback, void *user);
enum fmq_result fmq_config_get_host(const struct fmq_config *config, const char *key, uint64_t tag, void **out);
uint32_t fmq_config_type(const struct fmq_config *config, const char *key);
bool fmq_config_is_given(const struct fmq_config *config, const char *key);
enum fmq_result fmq_config_mark_default(struct fmq_config *config, const char *key);
enum fmq_result fmq_config_delete(struct fmq_config *config, const char *key);
enum fmq_result fmq_recording_open(const char *path, struct fmq_recording **out);
enum fmq_result fmq_recording_seek(struct fmq_recording *recording, const char *start);
enum fmq_result fmq_recording_read(struct fmq_recording *recording, struct fmq_message *message, int32_t timeout_ms);
enum fmq_result fmq_recording_get(const struct fmq_recording *recording, uint32_t field, uint64_t *out);
void fmq_recording_free(struct fmq_recording *recording);
enum fmq_result fmq_region_new(const struct fmq_transport *transport,
                               size_t size,
                               const struct fmq_config *options,
                               fmq_acknowledge_fn acknowledge,
                               void *user,
                               struct fmq_region **out);
void *fmq_region_data(const struct fmq_region *region);
size_t fmq_region_size(const struct fmq_region *region);
uint16_t fmq_region_id(const struct fmq_region *region);
uint32_t fmq_region_linger(const struct fmq_region *region);
enum fmq_result fmq_region_set_linger(struct fmq_region *region, uint32_t linger_ms);
void fmq_region_free(struct fmq_region *region);
enum fmq_result fmq_message_new_block(const struct fmq_region *region,
                                      void *data,
                                      size_t size,
                                      void *hint,
                                      struct fmq_message **out);
enum fmq_result fmq_message_new_region_view(const struct fmq_region *region, struct fmq_message **out);
enum fmq_result fmq_message_wrap_block(struct fmq_message *message,
                                       const struct fmq_region *region,
                                       void *data,
                                       size_t size,
                                       void *hint);
enum fmq_result fmq_transport_list_regions(const struct fmq_transport *transport,
                                           fmq_region_event_fn callback,
                                           void *user);
enum fmq_result fmq_transport_subscribe_regions(struct fmq_transport *transport,
                                                fmq_region_event_fn callback,
                                                void *user);
enum fmq_result fmq_transport_unsubscribe_regions(struct fmq_transport *transport);
bool fmq_transport_has_region_subscription(const struct fmq_transport *transport);
enum fmq_result fmq_fail(const char *cause);
const char *fmq_last_error(void);
const char *fmq_version(void);
enum fmq_result fmq_session_id(const char *session, uint64_t *out);
enum fmq_result fmq_session_id_of_user(const char *session, const char *user, uint64_t *out);
enum fmq_result fmq_session_free_memory(uint64_t shmid, uint16_t segment_id, uint64_t *out);
enum fmq_result fmq_session_region_size(uint64_t shmid, uint16_t region_id, uint64_t *out);
enum fmq_result fmq_session_reset(uint64_t shmid);
enum fmq_result fmq_session_remove(uint64_t shmid, bool force);
enum fmq_result fmq_channel_attach(struct fmq_channel *channel, const char *address);
enum fmq_result fmq_channel_detach(struct fmq_channel *channel, const char *address, uint64_t *lost);
enum fmq_result fmq_channel_next_notice(struct fmq_channel *channel,
                                        int32_t timeout_ms,
                                        uint32_t *kind,
                                        uint32_t *peer,
                                        uint64_t *stream,
                                        uint64_t *epoch,
                                        uint64_t *number,
                                        uint64_t *count);
enum fmq_result fmq_channel_notice_descriptor(struct fmq_channel *channel, int *out);
enum fmq_result fmq_channel_peer_name(const struct fmq_channel *channel, uint32_t peer, char **out);
enum fmq_result fmq_channel_figure(const struct fmq_channel *channel, const char *name, uint64_t *out);
uint32_t fmq_message_source(const struct fmq_message *message);
enum fmq_result fmq_message_position(const struct fmq_message *message,
                                     uint64_t *stream,
                                     uint64_t *epoch,
                                     uint64_t *number);
enum fmq_result fmq_message_set_position(struct fmq_message *message, uint64_t stream, uint64_t epoch, uint64_t number);
enum fmq_result fmq_stream_id(const char *name, uint64_t *out);
void fmq_thread_set_wait_check(fmq_wait_check_fn check, void *user);
enum fmq_result fmq_transport_new(const char *kind, const struct fmq_config *config, struct fmq_transport **out);
struct fmq_transport *fmq_transport_retain(struct fmq_transport *transport);
const char *fmq_transport_kind(const struct fmq_transport *transport);
enum fmq_result fmq_transport_interrupt(struct fmq_transport *transport);
enum fmq_result fmq_transport_resume(struct fmq_transport *transport);
void fmq_transport_free(struct fmq_transport *transport);
#ifdef __cplusplus
}
#endif
#endif
