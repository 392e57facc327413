//! Channels.

use std::ffi::{c_char, c_int};
use std::slice;

use super::config::fmq_config;
use super::ffi::{self, borrow, borrow_mut, handle, output, text};
use super::message::fmq_message;
use super::result::{fmq_result, guard, guard_or};
use super::transport::fmq_transport;
use crate::channel::{Channel, ChannelConfig, Key, Method, Timeout, judge};
use crate::error::{ErrorKind, Result, bail};
use crate::transport::Events;

/// One socket: a sub-channel, in FairMQ's terms. One thread at a time may use it, unless a function says "any".
pub struct fmq_channel;
handle!(fmq_channel, Channel, "the channel");

/// A timeout that waits without limit.
pub const FMQ_WAIT_FOREVER: i32 = -1;
/// A timeout that stands for the channel's `sndTimeoutMs` or `rcvTimeoutMs`.
pub const FMQ_WAIT_DEFAULT: i32 = -2;

/// A receive would succeed.
pub const FMQ_EVENT_INPUT: u32 = 1;
/// A send would succeed.
pub const FMQ_EVENT_OUTPUT: u32 = 2;

const _: () = assert!(FMQ_EVENT_INPUT == Events::INPUT.bits() && FMQ_EVENT_OUTPUT == Events::OUTPUT.bits());

/// Counters for `fmq_channel_counter`. A multipart message counts once.
pub const FMQ_COUNTER_MESSAGES_SENT: u32 = 0;
pub const FMQ_COUNTER_BYTES_SENT: u32 = 1;
pub const FMQ_COUNTER_MESSAGES_RECEIVED: u32 = 2;
pub const FMQ_COUNTER_BYTES_RECEIVED: u32 = 3;

#[inline(always)]
pub(super) fn timeout(timeout_ms: i32) -> Result<Timeout> {
    match timeout_ms {
        FMQ_WAIT_DEFAULT => Ok(Timeout::Configured),
        FMQ_WAIT_FOREVER.. => Ok(Timeout::Ms(timeout_ms)),
        _ => bail!(Invalid, "timeout {timeout_ms} is not milliseconds, FMQ_WAIT_FOREVER or FMQ_WAIT_DEFAULT"),
    }
}

/// Opens a channel. Free it with `fmq_channel_free`. It keeps its transport alive.
///
/// `socket_type` is push, pull, pub, sub, xpub, xsub, req, rep, dealer, router or pair. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_new(
    transport: *const fmq_transport,
    name: *const c_char,
    socket_type: *const c_char,
    out: *mut *mut fmq_channel,
) -> fmq_result {
    guard(|| {
        let (transport, name, out) = unsafe { (ffi::clone_arc(transport)?, text(name, "name")?, output(out)?) };
        let mut config = ChannelConfig::default();
        config.set(Key::Type, unsafe { text(socket_type, "socket_type") }?)?;
        out.write(ffi::from_arc(Channel::new(&transport, name, config)?));
        Ok(())
    })
}

/// Checks the settings of a channel without opening it. They have keys such as "type", and are only read.
///
/// An unfit name or address is `FMQ_ERROR_INVALID`, a missing address `FMQ_ERROR_NOT_FOUND`, and any other fault
/// `FMQ_ERROR_CONFIG`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_validate(name: *const c_char, settings: *const fmq_config) -> fmq_result {
    guard(|| {
        let (name, settings) = unsafe { (text(name, "name")?, borrow(settings)?) };
        let place = format!("channel {name:?}");
        match judge(name, |key| settings.text(key.name())) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(unfit)) if unfit.kind() == ErrorKind::NotFound => Err(unfit.at(place)),
            Ok(Err(unfit)) => bail!(Invalid, "{place}: {unfit}"),
            Err(fault) => bail!(Config, "{place}: {fault}"),
        }
    })
}

/// Sets a property, such as "sndBufSize" or "linger", from its text. Set queue sizes before binding or connecting.
///
/// Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_set(
    channel: *mut fmq_channel,
    key: *const c_char,
    value: *const c_char,
) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.set(text(key, "key")?.parse()?, text(value, "value")?) })
}

/// Reads a property, or "name" or "identity", as a text that the caller frees with `fmq_string_free`.
///
/// "address" lists the endpoints as they were really bound and connected. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_get(
    channel: *const fmq_channel,
    key: *const c_char,
    out: *mut *mut c_char,
) -> fmq_result {
    guard(|| {
        let (channel, key, out) = unsafe { (borrow(channel)?, text(key, "key")?, output(out)?) };
        out.write(match key {
            "name" => ffi::owned_text(channel.name()),
            "identity" => ffi::owned_text(channel.identity()),
            _ => ffi::owned_text(&channel.config()?.get(key.parse()?).to_string()),
        });
        Ok(())
    })
}

/// Binds to an address: `tcp://host:port`, `ipc://path`, `ipc://@name`, `inproc://name` or `name://name`.
///
/// The last binds the address that the directory gives it, and waits for that directory.
/// Port `*` takes a free one from `portRangeMin` to `portRangeMax`. Commas separate several addresses, each of which
/// may start with `@` to bind or `+` to connect. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_bind(channel: *mut fmq_channel, address: *const c_char) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.attach(text(address, "address")?, Some(Method::Bind)) }.map(drop))
}

/// Connects to an address, written as for `fmq_channel_bind`. The peer may come later, and may restart.
///
/// Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_connect(channel: *mut fmq_channel, address: *const c_char) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.attach(text(address, "address")?, Some(Method::Connect)) }.map(drop))
}

/// Like `fmq_message_allocate` on the channel's transport, with a timeout as for a send. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_allocate(
    channel: *mut fmq_channel,
    message: *mut fmq_message,
    size: usize,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.allocate(borrow_mut(message)?, size, timeout(timeout_ms)?) })
}

/// Sends a message, of any transport. On success it is left empty; otherwise it keeps its bytes.
///
/// The handle stays the caller's. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_send(
    channel: *mut fmq_channel,
    message: *mut fmq_message,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.send(slice::from_mut(borrow_mut(message)?), timeout(timeout_ms)?) }.map(drop))
}

/// Receives a message, or the next part of a multipart message: see `fmq_message_has_more`.
///
/// What `message` held is released, even if nothing arrives. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_receive(
    channel: *mut fmq_channel,
    message: *mut fmq_message,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.receive(borrow_mut(message)?, timeout(timeout_ms)?) }.map(drop))
}

/// A descriptor for `poll`, `epoll` or an event loop. It stays the channel's: watch it for reading, and nothing else.
///
/// As in ZeroMQ, it signals an edge. Before each sleep, go on until `fmq_channel_events` or a transfer says that
/// nothing more can be done. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_descriptor(channel: *mut fmq_channel, out: *mut c_int) -> fmq_result {
    guard(|| {
        let (channel, out) = unsafe { (borrow(channel)?, output(out)?) };
        out.write(channel.descriptor()?);
        Ok(())
    })
}

/// Which of `FMQ_EVENT_INPUT` and `FMQ_EVENT_OUTPUT` hold now. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_events(channel: *mut fmq_channel, out: *mut u32) -> fmq_result {
    guard(|| {
        let (channel, out) = unsafe { (borrow(channel)?, output(out)?) };
        out.write(channel.events()?.bits());
        Ok(())
    })
}

/// The number of connected peers, or 0 for null. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_peer_count(channel: *const fmq_channel) -> usize {
    guard_or(0, || Ok(unsafe { borrow(channel) }?.peer_count()))
}

/// Reads one of the `FMQ_COUNTER_*` totals. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_counter(channel: *const fmq_channel, counter: u32, out: *mut u64) -> fmq_result {
    guard(|| {
        let (counters, out) = unsafe { (borrow(channel)?.counters(), output(out)?) };
        out.write(match counter {
            FMQ_COUNTER_MESSAGES_SENT => counters.sent.messages(),
            FMQ_COUNTER_BYTES_SENT => counters.sent.bytes(),
            FMQ_COUNTER_MESSAGES_RECEIVED => counters.received.messages(),
            FMQ_COUNTER_BYTES_RECEIVED => counters.received.bytes(),
            _ => bail!(Invalid, "{counter} is not one of FMQ_COUNTER_*"),
        });
        Ok(())
    })
}

/// The channel's transport, which makes the messages that it sends without a copy. Null for null.
///
/// It is lent for as long as the channel is open: do not free it. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_transport(channel: *const fmq_channel) -> *mut fmq_transport {
    guard_or(std::ptr::null_mut(), || Ok(ffi::lend(unsafe { borrow(channel) }?.transport().as_ptr())))
}

/// Closes a channel as `fmq_channel_free` does, even one that a device has lent. The handle stays, and refuses transfers.
///
/// Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_close(channel: *mut fmq_channel) -> fmq_result {
    guard(|| unsafe { borrow(channel) }.map(Channel::close))
}

/// Closes and frees a channel from `fmq_channel_new`. Null is allowed.
///
/// shmem leaves queued messages with the connected receiver, and zeromq waits until that has taken them. With no
/// peer, or if `linger` was set, it waits for `linger`, and logs what it then drops. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_free(channel: *mut fmq_channel) {
    guard(|| {
        unsafe { ffi::into_arc(channel) }.inspect(|channel| channel.close());
        Ok(())
    });
}
