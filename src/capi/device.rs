//! Devices, their callbacks and their channels.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Arc;

use super::channel::fmq_channel;
use super::config::fmq_config;
use super::ffi::{self, UserData, answer, borrow, borrow_mut, constant, handle, optional_text, text};
use super::machine::fmq_machine;
use super::message::fmq_message;
use super::result::{callback_error, fmq_result, guard, guard_or};
use super::transport::fmq_transport;
use crate::device::{DataHandler, Device, Flow, Progress, RateLimiter, Stage, StageHandler};
use crate::error::{Error, Result};
use crate::message::Message;
use crate::os::Deadline;

/// A state machine that opens channels from properties, and calls the program at each stage. Any thread may use it.
pub struct fmq_device;
handle!(fmq_device, Device, "the device");

/// Holds a loop to a rate. One thread at a time may use it.
pub struct fmq_limiter;
handle!(fmq_limiter, RateLimiter, "the limiter");

/// The stages, in the order in which they come. At `FMQ_STAGE_INIT` the `chans.*` properties may still be changed.
pub const FMQ_STAGE_INIT: u32 = 0;
/// The channels are open, and not yet bound or connected.
pub const FMQ_STAGE_CHANNELS_CREATED: u32 = 1;
/// The channels that bind are bound.
pub const FMQ_STAGE_BIND: u32 = 2;
/// All channels are attached.
pub const FMQ_STAGE_CONNECT: u32 = 3;
pub const FMQ_STAGE_INIT_TASK: u32 = 4;
pub const FMQ_STAGE_PRE_RUN: u32 = 5;
/// Called again and again, at `--rate`, until it returns `FMQ_DONE` or the state must change.
pub const FMQ_STAGE_CONDITIONAL_RUN: u32 = 6;
/// Called once. A device that has data callbacks skips this stage and the one before it.
pub const FMQ_STAGE_RUN: u32 = 7;
pub const FMQ_STAGE_POST_RUN: u32 = 8;
pub const FMQ_STAGE_RESET_TASK: u32 = 9;
/// The channels close after this.
pub const FMQ_STAGE_RESET: u32 = 10;
/// Runs beside the stages of RUNNING, on the thread of the rate lines, if a channel has `rateLogging`.
///
/// Those lines follow only if it returns `FMQ_OK`. It must return once `fmq_device_should_stop`.
pub const FMQ_STAGE_LOG_RATES: u32 = 11;

const _: () = assert!(FMQ_STAGE_LOG_RATES == Stage::LogRates as u32);

/// What a conditional-run or data callback returns to end the run. From any other stage it means `FMQ_OK`.
pub const FMQ_DONE: c_int = 100;

/// The work of a stage. It runs on the thread that runs the device, and returns `FMQ_OK` or `FMQ_DONE`.
///
/// `FMQ_INTERRUPTED` is an ordinary end if the state must change. Anything else puts the device in ERROR, with this
/// thread's last error as the cause: so return the result of a call that failed, or of `fmq_fail`.
pub type fmq_stage_fn = Option<unsafe extern "C" fn(device: *mut fmq_device, user: *mut c_void) -> c_int>;

/// Gets a message from the sub-channel `index`. It runs and returns as `fmq_stage_fn` does.
///
/// The handle is lent: send it, or keep its contents with `fmq_message_move`, but do not free it.
pub type fmq_data_fn = Option<
    unsafe extern "C" fn(device: *mut fmq_device, message: *mut fmq_message, index: usize, user: *mut c_void) -> c_int,
>;

/// Like `fmq_data_fn`, with all `count` parts of a message. The array is fit for `fmq_channel_send_parts`.
pub type fmq_parts_fn = Option<
    unsafe extern "C" fn(
        device: *mut fmq_device,
        parts: *const *mut fmq_message,
        count: usize,
        index: usize,
        user: *mut c_void,
    ) -> c_int,
>;

#[inline(always)]
pub(super) fn to_flow(code: c_int) -> Result<Flow> {
    match code {
        0 => Ok(Flow::Continue),
        FMQ_DONE => Ok(Flow::Done),
        _ => Err(callback_error(code)),
    }
}

/// Makes a device in state IDLE, with an empty config. Free it with `fmq_device_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_new(out: *mut *mut fmq_device) -> fmq_result {
    unsafe { answer(out, || Ok(ffi::from_arc(Device::new()))) }
}

/// Runs the device's state machine on this thread, until EXITING. It fails if the device ends in ERROR.
///
/// It installs no signal handler, and enters only the states that a controller asks for. Threads: any, once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_run(device: *mut fmq_device) -> fmq_result {
    guard(|| unsafe { ffi::clone_arc(device) }?.run())
}

/// Frees a device from `fmq_device_new`, and closes any channel that is still open. Null is allowed.
///
/// Threads: any, once the others are done with the device and with what it has lent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_free(device: *mut fmq_device) {
    ffi::release(unsafe { ffi::into_arc(device) });
}

/// Sets the callback of one of `FMQ_STAGE_*`. Null removes it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_on(
    device: *mut fmq_device,
    stage: u32,
    callback: fmq_stage_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| {
        let (own, user) = (UserData::new(device.cast()), UserData::new(user));
        let handler = callback.map(|callback| -> StageHandler {
            Arc::new(move || to_flow(unsafe { callback(own.get().cast(), user.get()) }))
        });
        unsafe { borrow(device) }?.set_stage(constant(stage, Stage::from_index, "FMQ_STAGE_*")?, handler);
        Ok(())
    })
}

/// Has the device call `callback` for each message, or each part, that comes on any sub-channel of `channel`.
///
/// It replaces that channel's callback, and null removes it. Threads: any, until `FMQ_STAGE_PRE_RUN` returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_on_data(
    device: *mut fmq_device,
    channel: *const c_char,
    callback: fmq_data_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| {
        let (own, user) = (UserData::new(device.cast()), UserData::new(user));
        let handler = callback.map(|callback| {
            DataHandler::Single(Arc::new(move |message: &mut Message, index| {
                to_flow(unsafe { callback(own.get().cast(), ptr::from_mut(message).cast(), index, user.get()) })
            }))
        });
        unsafe { borrow(device)?.set_data_handler(text(channel, "channel")?, handler) };
        Ok(())
    })
}

/// Like `fmq_device_on_data`, for whole multipart messages. Threads: any, until `FMQ_STAGE_PRE_RUN` returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_on_parts(
    device: *mut fmq_device,
    channel: *const c_char,
    callback: fmq_parts_fn,
    user: *mut c_void,
) -> fmq_result {
    guard(|| {
        let (own, user) = (UserData::new(device.cast()), UserData::new(user));
        let handler = callback.map(|callback| {
            DataHandler::Multipart(Arc::new(move |parts: &mut [Box<Message>], index| {
                let (count, parts) = (parts.len(), parts.as_mut_ptr().cast());
                to_flow(unsafe { callback(own.get().cast(), parts, count, index, user.get()) })
            }))
        });
        unsafe { borrow(device)?.set_data_handler(text(channel, "channel")?, handler) };
        Ok(())
    })
}

/// Finds a sub-channel, with no lock. Channels exist from `FMQ_STAGE_CHANNELS_CREATED` to `FMQ_STAGE_RESET`.
///
/// It is lent until the device is freed: do not free it. After a reset it is closed. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_channel(
    device: *const fmq_device,
    name: *const c_char,
    index: usize,
    out: *mut *mut fmq_channel,
) -> fmq_result {
    unsafe {
        answer(out, || {
            let device = borrow(device)?;
            let channel = match device.sub_channels(name_bytes(name)?).get(index) {
                Some(channel) => channel,
                None => device.channel(text(name, "name")?, index)?,
            };
            Ok(ffi::lend(Arc::as_ptr(channel)))
        })
    }
}

/// The number of sub-channels of a channel, or 0 if there is no such channel. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_channel_count(device: *const fmq_device, name: *const c_char) -> usize {
    guard_or(0, || unsafe { Ok(borrow(device)?.sub_channels(name_bytes(name)?).len()) })
}

/// Spares a look-up the check for UTF-8.
#[inline(always)]
unsafe fn name_bytes<'a>(name: *const c_char) -> Result<&'a [u8]> {
    if name.is_null() { Err(ffi::null("name")) } else { Ok(unsafe { CStr::from_ptr(name) }.to_bytes()) }
}

/// The device's transport of a kind, which is opened if need be. A null `kind` stands for `--transport`.
///
/// It is lent until `FMQ_STAGE_RESET` returns: do not free it. For each message, `fmq_channel_transport` is cheaper.
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_transport(
    device: *mut fmq_device,
    kind: *const c_char,
    out: *mut *mut fmq_transport,
) -> fmq_result {
    unsafe {
        answer(out, || {
            let kind = optional_text(kind, "kind")?.map(str::parse).transpose()?;
            Ok(ffi::lend(Arc::as_ptr(&borrow(device)?.transport(kind)?)))
        })
    }
}

/// The device's properties, or null for null. They are lent until they are replaced: do not free them. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_config(device: *const fmq_device) -> *mut fmq_config {
    guard_or(ptr::null_mut(), || Ok(ffi::lend(Arc::as_ptr(&unsafe { borrow(device) }?.config()))))
}

/// Makes the device one more owner of `config`, and has it use that from now on. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_set_config(device: *mut fmq_device, config: *mut fmq_config) -> fmq_result {
    guard(|| unsafe {
        ffi::clone_arc(config).and_then(|config| borrow(device).map(|device| device.set_config(config)))
    })
}

/// Says that something, such as a plugin, passes bound addresses on to the peers. A busy port may then move.
///
/// Threads: any, before the channels are created.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_set_addresses_published(device: *mut fmq_device, published: bool) -> fmq_result {
    guard(|| unsafe { borrow(device) }.map(|device| device.set_addresses_published(published)))
}

/// The device's state machine, or null for null. It is lent until the device is freed: do not free it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_machine(device: *const fmq_device) -> *mut fmq_machine {
    guard_or(ptr::null_mut(), || Ok(ffi::lend(unsafe { borrow(device) }?.machine())))
}

/// Whether a callback should return, since the state must change. It costs one load. True for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_should_stop(device: *const fmq_device) -> bool {
    guard_or(true, || Ok(unsafe { borrow(device) }?.machine().must_yield()))
}

/// Sleeps for `duration_ms`, or without limit if that is negative. A state change ends it with `FMQ_INTERRUPTED`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_device_wait_for(device: *const fmq_device, duration_ms: i32) -> fmq_result {
    guard(|| {
        match unsafe { borrow(device) }?.machine().wait_until(Deadline::after_ms(duration_ms), Progress::must_yield) {
            true => Err(Error::INTERRUPTED),
            false => Ok(()),
        }
    })
}

/// Makes a limiter for `per_second` turns, or for no limit if that is not above 0. Free it with `fmq_limiter_free`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_limiter_new(per_second: f64, out: *mut *mut fmq_limiter) -> fmq_result {
    unsafe { answer(out, || Ok(ffi::from_box(Box::new(RateLimiter::new(per_second))))) }
}

/// Counts one turn of a loop, and sleeps if the loop is ahead. Threads: the limiter's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_limiter_wait(limiter: *mut fmq_limiter) -> fmq_result {
    guard(|| unsafe { borrow_mut(limiter) }.and_then(RateLimiter::wait))
}

/// Frees a limiter. Null is allowed. Threads: the limiter's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_limiter_free(limiter: *mut fmq_limiter) {
    ffi::release(unsafe { ffi::into_box(limiter) });
}
