//! The part of `fmq.h` that the module uses. `tests/test_header.py` compares each declaration with the header.

#![expect(non_camel_case_types, reason = "these are the C names")]

use std::ffi::{c_char, c_int, c_void};

pub type fmq_result = c_int;

pub const FMQ_WAIT_FOREVER: c_int = -1;
pub const FMQ_WAIT_DEFAULT: c_int = -2;
pub const FMQ_DONE: c_int = 100;
pub const FMQ_SEVERITY_DEBUG: u32 = 6;
pub const FMQ_TYPE_BOOL: u32 = 1;
pub const FMQ_TYPE_INT: u32 = 2;
pub const FMQ_TYPE_UINT: u32 = 3;
pub const FMQ_TYPE_FLOAT: u32 = 4;
pub const FMQ_TYPE_LIST: u32 = 6;
pub const FMQ_RECORD_INDEX: u32 = 0;
pub const FMQ_RECORD_TIME: u32 = 1;
pub const FMQ_RECORD_STREAM: u32 = 2;
pub const FMQ_RECORD_EPOCH: u32 = 3;
pub const FMQ_RECORD_NUMBER: u32 = 4;
pub const FMQ_OK: c_int = 0;
pub const FMQ_TIMEOUT: c_int = 1;
pub const FMQ_INTERRUPTED: c_int = 2;
pub const FMQ_ERROR_STATE: c_int = 5;

macro_rules! opaque {
    ($($name:ident)*) => {
        $(#[repr(C)]
        pub struct $name([u8; 0]);)*
    };
}

opaque!(fmq_channel fmq_config fmq_device fmq_limiter fmq_machine);
opaque!(fmq_message fmq_parts fmq_poller fmq_recording fmq_region fmq_transport);

#[repr(C)]
pub struct fmq_block {
    pub data: *mut c_void,
    pub size: usize,
    pub hint: *mut c_void,
}

pub type fmq_option_fn = Option<
    unsafe extern "C" fn(
        name: *const c_char,
        kind: u32,
        default_value: *const c_char,
        help: *const c_char,
        user: *mut c_void,
    ),
>;
pub type fmq_text_fn = Option<unsafe extern "C" fn(text: *const c_char, user: *mut c_void)>;
pub type fmq_change_fn = Option<unsafe extern "C" fn(key: *const c_char, change: *const fmq_config, user: *mut c_void)>;
pub type fmq_release_fn = Option<unsafe extern "C" fn(user: *mut c_void)>;
pub type fmq_channel_count_fn = Option<unsafe extern "C" fn(name: *const c_char, count: usize, user: *mut c_void)>;
pub type fmq_stage_fn = Option<unsafe extern "C" fn(device: *mut fmq_device, user: *mut c_void) -> c_int>;
pub type fmq_data_fn = Option<
    unsafe extern "C" fn(device: *mut fmq_device, message: *mut fmq_message, index: usize, user: *mut c_void) -> c_int,
>;
pub type fmq_parts_fn = Option<
    unsafe extern "C" fn(
        device: *mut fmq_device,
        parts: *const *mut fmq_message,
        count: usize,
        index: usize,
        user: *mut c_void,
    ) -> c_int,
>;
pub type fmq_log_fn = Option<
    unsafe extern "C" fn(
        severity: u32,
        file: *const c_char,
        line: u32,
        function: *const c_char,
        text: *const c_char,
        user: *mut c_void,
    ),
>;
pub type fmq_state_fn = Option<unsafe extern "C" fn(state: u32, user: *mut c_void) -> c_int>;
pub type fmq_transition_fn = Option<unsafe extern "C" fn(transition: u32, user: *mut c_void)>;
pub type fmq_acknowledge_fn = Option<unsafe extern "C" fn(blocks: *const fmq_block, count: usize, user: *mut c_void)>;
pub type fmq_region_event_fn = Option<
    unsafe extern "C" fn(
        event: u32,
        managed: bool,
        id: u16,
        data: *mut c_void,
        size: usize,
        user_flags: i64,
        user: *mut c_void,
    ),
>;
pub type fmq_wait_check_fn = Option<unsafe extern "C" fn(user: *mut c_void) -> bool>;

unsafe extern "C" {
    pub fn fmq_channel_new(
        transport: *const fmq_transport,
        name: *const c_char,
        socket_type: *const c_char,
        out: *mut *mut fmq_channel,
    ) -> fmq_result;
    pub fn fmq_channel_set(channel: *mut fmq_channel, key: *const c_char, value: *const c_char) -> fmq_result;
    pub fn fmq_channel_get(channel: *const fmq_channel, key: *const c_char, out: *mut *mut c_char) -> fmq_result;
    pub fn fmq_channel_bind(channel: *mut fmq_channel, address: *const c_char) -> fmq_result;
    pub fn fmq_channel_connect(channel: *mut fmq_channel, address: *const c_char) -> fmq_result;
    pub fn fmq_channel_allocate(
        channel: *mut fmq_channel,
        message: *mut fmq_message,
        size: usize,
        timeout_ms: i32,
    ) -> fmq_result;
    pub fn fmq_channel_send_copies(
        channel: *mut fmq_channel,
        data: *const c_void,
        size: usize,
        count: usize,
        timeout_ms: i32,
        sent: *mut usize,
    ) -> fmq_result;
    pub fn fmq_channel_receive_copies(
        channel: *mut fmq_channel,
        data: *mut c_void,
        size: usize,
        count: usize,
        timeout_ms: i32,
        received: *mut usize,
    ) -> fmq_result;
    pub fn fmq_channel_send(channel: *mut fmq_channel, message: *mut fmq_message, timeout_ms: i32) -> fmq_result;
    pub fn fmq_channel_receive(channel: *mut fmq_channel, message: *mut fmq_message, timeout_ms: i32) -> fmq_result;
    pub fn fmq_channel_send_parts(
        channel: *mut fmq_channel,
        parts: *const *mut fmq_message,
        count: usize,
        timeout_ms: i32,
    ) -> fmq_result;
    pub fn fmq_channel_receive_parts(channel: *mut fmq_channel, parts: *mut fmq_parts, timeout_ms: i32) -> fmq_result;
    pub fn fmq_channel_send_many(
        channel: *mut fmq_channel,
        messages: *const *mut fmq_message,
        count: usize,
        timeout_ms: i32,
        sent: *mut usize,
    ) -> fmq_result;
    pub fn fmq_channel_receive_many(
        channel: *mut fmq_channel,
        messages: *const *mut fmq_message,
        count: usize,
        timeout_ms: i32,
        received: *mut usize,
    ) -> fmq_result;
    pub fn fmq_channel_descriptor(channel: *mut fmq_channel, out: *mut c_int) -> fmq_result;
    pub fn fmq_channel_events(channel: *mut fmq_channel, out: *mut u32) -> fmq_result;
    pub fn fmq_channel_attach(channel: *mut fmq_channel, address: *const c_char) -> fmq_result;
    pub fn fmq_channel_detach(channel: *mut fmq_channel, address: *const c_char, lost: *mut u64) -> fmq_result;
    pub fn fmq_channel_next_notice(
        channel: *mut fmq_channel,
        timeout_ms: i32,
        kind: *mut u32,
        peer: *mut u32,
        stream: *mut u64,
        epoch: *mut u64,
        number: *mut u64,
        count: *mut u64,
    ) -> fmq_result;
    pub fn fmq_channel_notice_descriptor(channel: *mut fmq_channel, out: *mut c_int) -> fmq_result;
    pub fn fmq_channel_peer_name(channel: *const fmq_channel, peer: u32, out: *mut *mut c_char) -> fmq_result;
    pub fn fmq_channel_figure(channel: *const fmq_channel, name: *const c_char, out: *mut u64) -> fmq_result;
    pub fn fmq_message_source(message: *const fmq_message) -> u32;
    pub fn fmq_message_position(
        message: *const fmq_message,
        stream: *mut u64,
        epoch: *mut u64,
        number: *mut u64,
    ) -> fmq_result;
    pub fn fmq_message_set_position(message: *mut fmq_message, stream: u64, epoch: u64, number: u64) -> fmq_result;
    pub fn fmq_stream_id(name: *const c_char, out: *mut u64) -> fmq_result;
    pub fn fmq_channel_peer_count(channel: *const fmq_channel) -> usize;
    pub fn fmq_channel_counter(channel: *const fmq_channel, counter: u32, out: *mut u64) -> fmq_result;
    pub fn fmq_channel_transport(channel: *const fmq_channel) -> *mut fmq_transport;
    pub fn fmq_channel_free(channel: *mut fmq_channel);
    pub fn fmq_config_new(out: *mut *mut fmq_config) -> fmq_result;
    pub fn fmq_config_copy(config: *const fmq_config, prefix: *const c_char, out: *mut *mut fmq_config) -> fmq_result;
    pub fn fmq_config_retain(config: *mut fmq_config) -> *mut fmq_config;
    pub fn fmq_config_free(config: *mut fmq_config);
    pub fn fmq_config_list_keys(
        config: *const fmq_config,
        prefix: *const c_char,
        callback: fmq_text_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_config_merge(config: *mut fmq_config, changes: *const fmq_config) -> fmq_result;
    pub fn fmq_config_update(config: *mut fmq_config, changes: *const fmq_config) -> fmq_result;
    pub fn fmq_config_subscribe(
        config: *mut fmq_config,
        name: *const c_char,
        callback: fmq_change_fn,
        user: *mut c_void,
        release: fmq_release_fn,
    ) -> fmq_result;
    pub fn fmq_config_unsubscribe(config: *mut fmq_config, name: *const c_char) -> fmq_result;
    pub fn fmq_config_parse_channels(
        config: *mut fmq_config,
        arguments: *const *const c_char,
        count: usize,
    ) -> fmq_result;
    pub fn fmq_config_read_json(config: *mut fmq_config, path: *const c_char, id: *const c_char) -> fmq_result;
    pub fn fmq_config_parse_json(config: *mut fmq_config, json: *const c_char, id: *const c_char) -> fmq_result;
    pub fn fmq_config_add_channel(
        config: *mut fmq_config,
        name: *const c_char,
        settings: *const fmq_config,
    ) -> fmq_result;
    pub fn fmq_config_list_channels(
        config: *const fmq_config,
        callback: fmq_channel_count_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_device_take_control(device: *mut fmq_device, controller: *const c_char) -> fmq_result;
    pub fn fmq_device_steal_control(device: *mut fmq_device, controller: *const c_char) -> fmq_result;
    pub fn fmq_device_release_control(device: *mut fmq_device, controller: *const c_char) -> fmq_result;
    pub fn fmq_device_controller(device: *const fmq_device, out: *mut *mut c_char) -> fmq_result;
    pub fn fmq_device_change_state(device: *mut fmq_device, controller: *const c_char, transition: u32) -> fmq_result;
    pub fn fmq_device_new(out: *mut *mut fmq_device) -> fmq_result;
    pub fn fmq_device_free(device: *mut fmq_device);
    pub fn fmq_device_on(device: *mut fmq_device, stage: u32, callback: fmq_stage_fn, user: *mut c_void) -> fmq_result;
    pub fn fmq_device_on_data(
        device: *mut fmq_device,
        channel: *const c_char,
        callback: fmq_data_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_device_on_parts(
        device: *mut fmq_device,
        channel: *const c_char,
        callback: fmq_parts_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_device_channel(
        device: *const fmq_device,
        name: *const c_char,
        index: usize,
        out: *mut *mut fmq_channel,
    ) -> fmq_result;
    pub fn fmq_device_channel_count(device: *const fmq_device, name: *const c_char) -> usize;
    pub fn fmq_device_transport(
        device: *mut fmq_device,
        kind: *const c_char,
        out: *mut *mut fmq_transport,
    ) -> fmq_result;
    pub fn fmq_device_config(device: *const fmq_device) -> *mut fmq_config;
    pub fn fmq_device_set_addresses_published(device: *mut fmq_device, published: bool) -> fmq_result;
    pub fn fmq_device_machine(device: *const fmq_device) -> *mut fmq_machine;
    pub fn fmq_device_should_stop(device: *const fmq_device) -> bool;
    pub fn fmq_device_wait_for(device: *const fmq_device, duration_ms: i32) -> fmq_result;
    pub fn fmq_limiter_new(per_second: f64, out: *mut *mut fmq_limiter) -> fmq_result;
    pub fn fmq_limiter_wait(limiter: *mut fmq_limiter) -> fmq_result;
    pub fn fmq_limiter_free(limiter: *mut fmq_limiter);
    pub fn fmq_string_free(text: *mut c_char);
    pub fn fmq_log_at(
        severity: u32,
        verbosity: u32,
        file: *const c_char,
        line: u32,
        function: *const c_char,
        text: *const c_char,
    ) -> fmq_result;
    pub fn fmq_log_is_enabled(severity: u32) -> bool;
    pub fn fmq_log_verbosity() -> u32;
    pub fn fmq_log_set_callback(
        callback: fmq_log_fn,
        user: *mut c_void,
        severity: u32,
        keep_console: bool,
    ) -> fmq_result;
    pub fn fmq_machine_request(machine: *mut fmq_machine, transition: u32) -> fmq_result;
    pub fn fmq_machine_state(machine: *const fmq_machine) -> u32;
    pub fn fmq_machine_next_state(machine: *mut fmq_machine, timeout_ms: i32, out: *mut u32) -> fmq_result;
    pub fn fmq_machine_wait_state(machine: *mut fmq_machine, state: u32, timeout_ms: i32) -> fmq_result;
    pub fn fmq_machine_move_to(machine: *mut fmq_machine, state: u32) -> fmq_result;
    pub fn fmq_machine_subscribe_states(
        machine: *mut fmq_machine,
        name: *const c_char,
        callback: fmq_state_fn,
        user: *mut c_void,
        release: fmq_release_fn,
    ) -> fmq_result;
    pub fn fmq_machine_subscribe_transitions(
        machine: *mut fmq_machine,
        name: *const c_char,
        callback: fmq_transition_fn,
        user: *mut c_void,
        release: fmq_release_fn,
    ) -> fmq_result;
    pub fn fmq_machine_unsubscribe_states(machine: *mut fmq_machine, name: *const c_char) -> fmq_result;
    pub fn fmq_machine_unsubscribe_transitions(machine: *mut fmq_machine, name: *const c_char) -> fmq_result;
    pub fn fmq_message_new_empty(out: *mut *mut fmq_message) -> fmq_result;
    pub fn fmq_message_allocate(
        message: *mut fmq_message,
        transport: *const fmq_transport,
        size: usize,
        alignment: usize,
        timeout_ms: i32,
    ) -> fmq_result;
    pub fn fmq_message_share(message: *mut fmq_message, source: *const fmq_message) -> fmq_result;
    pub fn fmq_message_move(message: *mut fmq_message, source: *mut fmq_message) -> fmq_result;
    pub fn fmq_message_shrink(message: *mut fmq_message, size: usize) -> fmq_result;
    pub fn fmq_message_data(message: *const fmq_message) -> *mut c_void;
    pub fn fmq_message_size(message: *const fmq_message) -> usize;
    pub fn fmq_message_has_more(message: *const fmq_message) -> bool;
    pub fn fmq_message_reference_count(message: *const fmq_message) -> usize;
    pub fn fmq_message_free(message: *mut fmq_message);
    pub fn fmq_parts_new(out: *mut *mut fmq_parts) -> fmq_result;
    pub fn fmq_parts_count(parts: *const fmq_parts) -> usize;
    pub fn fmq_parts_messages(parts: *const fmq_parts) -> *const *mut fmq_message;
    pub fn fmq_parts_free(parts: *mut fmq_parts);
    pub fn fmq_device_add_option(
        device: *mut fmq_device,
        name: *const c_char,
        kind: u32,
        default_value: *const c_char,
        help: *const c_char,
    ) -> fmq_result;
    pub fn fmq_options_list(callback: fmq_option_fn, user: *mut c_void) -> fmq_result;
    pub fn fmq_poller_new(out: *mut *mut fmq_poller) -> fmq_result;
    pub fn fmq_poller_add(poller: *mut fmq_poller, channel: *mut fmq_channel, events: u32) -> fmq_result;
    pub fn fmq_poller_wait(poller: *mut fmq_poller, timeout_ms: i32) -> fmq_result;
    pub fn fmq_poller_events(poller: *const fmq_poller, index: usize, out: *mut u32) -> fmq_result;
    pub fn fmq_poller_free(poller: *mut fmq_poller);
    pub fn fmq_device_main(device: *mut fmq_device, argc: c_int, argv: *const *mut c_char) -> c_int;
    pub fn fmq_device_expect_channel(
        device: *mut fmq_device,
        name: *const c_char,
        min: usize,
        max: usize,
        enforce: bool,
    ) -> fmq_result;
    pub fn fmq_device_set_version(device: *mut fmq_device, version: *const c_char) -> fmq_result;
    pub fn fmq_config_set_string(config: *mut fmq_config, key: *const c_char, value: *const c_char) -> fmq_result;
    pub fn fmq_config_set_bool(config: *mut fmq_config, key: *const c_char, value: bool) -> fmq_result;
    pub fn fmq_config_set_int(config: *mut fmq_config, key: *const c_char, value: i64) -> fmq_result;
    pub fn fmq_config_set_uint(config: *mut fmq_config, key: *const c_char, value: u64) -> fmq_result;
    pub fn fmq_config_set_float(config: *mut fmq_config, key: *const c_char, value: f64) -> fmq_result;
    pub fn fmq_config_set_list(
        config: *mut fmq_config,
        key: *const c_char,
        items: *const *const c_char,
        count: usize,
    ) -> fmq_result;
    pub fn fmq_config_get_string(config: *const fmq_config, key: *const c_char, out: *mut *mut c_char) -> fmq_result;
    pub fn fmq_config_get_bool(config: *const fmq_config, key: *const c_char, out: *mut bool) -> fmq_result;
    pub fn fmq_config_get_int(config: *const fmq_config, key: *const c_char, out: *mut i64) -> fmq_result;
    pub fn fmq_config_get_uint(config: *const fmq_config, key: *const c_char, out: *mut u64) -> fmq_result;
    pub fn fmq_config_get_bytes(config: *const fmq_config, key: *const c_char, out: *mut usize) -> fmq_result;
    pub fn fmq_config_get_float(config: *const fmq_config, key: *const c_char, out: *mut f64) -> fmq_result;
    pub fn fmq_config_get_list(
        config: *const fmq_config,
        key: *const c_char,
        callback: fmq_text_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_config_type(config: *const fmq_config, key: *const c_char) -> u32;
    pub fn fmq_config_is_given(config: *const fmq_config, key: *const c_char) -> bool;
    pub fn fmq_config_mark_default(config: *mut fmq_config, key: *const c_char) -> fmq_result;
    pub fn fmq_config_delete(config: *mut fmq_config, key: *const c_char) -> fmq_result;
    pub fn fmq_recording_open(path: *const c_char, out: *mut *mut fmq_recording) -> fmq_result;
    pub fn fmq_recording_seek(recording: *mut fmq_recording, start: *const c_char) -> fmq_result;
    pub fn fmq_recording_read(recording: *mut fmq_recording, message: *mut fmq_message, timeout_ms: i32) -> fmq_result;
    pub fn fmq_recording_get(recording: *const fmq_recording, field: u32, out: *mut u64) -> fmq_result;
    pub fn fmq_recording_free(recording: *mut fmq_recording);
    pub fn fmq_region_new(
        transport: *const fmq_transport,
        size: usize,
        options: *const fmq_config,
        acknowledge: fmq_acknowledge_fn,
        user: *mut c_void,
        out: *mut *mut fmq_region,
    ) -> fmq_result;
    pub fn fmq_region_data(region: *const fmq_region) -> *mut c_void;
    pub fn fmq_region_size(region: *const fmq_region) -> usize;
    pub fn fmq_region_id(region: *const fmq_region) -> u16;
    pub fn fmq_region_linger(region: *const fmq_region) -> u32;
    pub fn fmq_region_set_linger(region: *mut fmq_region, linger_ms: u32) -> fmq_result;
    pub fn fmq_region_free(region: *mut fmq_region);
    pub fn fmq_message_new_block(
        region: *const fmq_region,
        data: *mut c_void,
        size: usize,
        hint: *mut c_void,
        out: *mut *mut fmq_message,
    ) -> fmq_result;
    pub fn fmq_message_new_region_view(region: *const fmq_region, out: *mut *mut fmq_message) -> fmq_result;
    pub fn fmq_transport_list_regions(
        transport: *const fmq_transport,
        callback: fmq_region_event_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_transport_subscribe_regions(
        transport: *mut fmq_transport,
        callback: fmq_region_event_fn,
        user: *mut c_void,
    ) -> fmq_result;
    pub fn fmq_transport_unsubscribe_regions(transport: *mut fmq_transport) -> fmq_result;
    pub fn fmq_fail(cause: *const c_char) -> fmq_result;
    pub fn fmq_last_error() -> *const c_char;
    pub fn fmq_version() -> *const c_char;
    pub fn fmq_session_id(session: *const c_char, out: *mut u64) -> fmq_result;
    pub fn fmq_session_id_of_user(session: *const c_char, user: *const c_char, out: *mut u64) -> fmq_result;
    pub fn fmq_session_free_memory(shmid: u64, segment_id: u16, out: *mut u64) -> fmq_result;
    pub fn fmq_session_region_size(shmid: u64, region_id: u16, out: *mut u64) -> fmq_result;
    pub fn fmq_session_reset(shmid: u64) -> fmq_result;
    pub fn fmq_session_remove(shmid: u64, force: bool) -> fmq_result;
    pub fn fmq_thread_set_wait_check(check: fmq_wait_check_fn, user: *mut c_void);
    pub fn fmq_transport_new(
        kind: *const c_char,
        config: *const fmq_config,
        out: *mut *mut fmq_transport,
    ) -> fmq_result;
    pub fn fmq_transport_retain(transport: *mut fmq_transport) -> *mut fmq_transport;
    pub fn fmq_transport_kind(transport: *const fmq_transport) -> *const c_char;
    pub fn fmq_transport_interrupt(transport: *mut fmq_transport) -> fmq_result;
    pub fn fmq_transport_resume(transport: *mut fmq_transport) -> fmq_result;
    pub fn fmq_transport_free(transport: *mut fmq_transport);
}
