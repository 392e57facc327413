//! Destinations at run time, sources, positions and notices.

use std::ffi::{c_char, c_int};

use super::channel::fmq_channel;
use super::ffi::{self, answer, borrow, borrow_mut, text};
use super::message::fmq_message;
use super::result::{fmq_result, guard, guard_or};
use crate::error::error;
use crate::message::Position;
use crate::os::Deadline;
use crate::transport::NoticeKind;

/// A peer has connected.
pub const FMQ_NOTICE_JOINED: u32 = 0;
/// A peer has gone, or was dropped. What it had sent may still be unread.
pub const FMQ_NOTICE_LEFT: u32 = 1;
/// `count` messages from the position on will not come.
pub const FMQ_NOTICE_GAP: u32 = 2;
/// A publisher has restarted, and its stream goes on at the position.
pub const FMQ_NOTICE_RESTART: u32 = 3;
/// From the position on, messages come from the recording.
pub const FMQ_NOTICE_REPLAYING: u32 = 4;
/// At the position, the replay has met the live stream.
pub const FMQ_NOTICE_LIVE: u32 = 5;
/// The `count` oldest notices were dropped, since a channel keeps only 1,024.
pub const FMQ_NOTICE_OVERFLOW: u32 = 6;

const _: () = assert!(
    FMQ_NOTICE_JOINED == NoticeKind::Joined as u32
        && FMQ_NOTICE_LEFT == NoticeKind::Left as u32
        && FMQ_NOTICE_GAP == NoticeKind::Gap as u32
        && FMQ_NOTICE_RESTART == NoticeKind::Restart as u32
        && FMQ_NOTICE_REPLAYING == NoticeKind::Replaying as u32
        && FMQ_NOTICE_LIVE == NoticeKind::Live as u32
        && FMQ_NOTICE_OVERFLOW == NoticeKind::Overflow as u32
);

unsafe fn write_if_wanted<T>(out: *mut T, value: T) {
    if !out.is_null() {
        unsafe { out.write(value) };
    }
}

unsafe fn write_position(position: Position, stream: *mut u64, epoch: *mut u64, number: *mut u64) {
    for (out, value) in [(stream, position.stream), (epoch, position.epoch), (number, position.number)] {
        unsafe { write_if_wanted(out, value) };
    }
}

/// Adds a destination or a source to a channel that may be in use. Addresses are written as for `fmq_channel_bind`.
///
/// One with no `@` or `+` in front takes the channel's method. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_attach(channel: *mut fmq_channel, address: *const c_char) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.add_endpoints(text(address, "address")?, None) }.map(drop))
}

/// Undoes a bind or a connect of a channel that may be in use. What has arrived from there can still be received.
///
/// What is queued for it is still delivered. `lost`, unless it is null, is set to how many messages could not be: on
/// zeromq, those that the peer had not taken within `linger`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_detach(
    channel: *mut fmq_channel,
    address: *const c_char,
    lost: *mut u64,
) -> fmq_result {
    guard(|| unsafe { borrow(channel)?.detach(text(address, "address")?).map(|count| write_if_wanted(lost, count)) })
}

/// Takes the channel's oldest notice, and sets `kind` to one of `FMQ_NOTICE_*`. A negative timeout is no limit.
///
/// Any output may be null, and is 0 if it does not apply. Peers are noticed with no call on the channel, and gaps while
/// it receives. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_next_notice(
    channel: *mut fmq_channel,
    timeout_ms: i32,
    kind: *mut u32,
    peer: *mut u32,
    stream: *mut u64,
    epoch: *mut u64,
    number: *mut u64,
    count: *mut u64,
) -> fmq_result {
    guard(|| unsafe {
        let notice = borrow(channel)?.next_notice(Deadline::after_ms(timeout_ms))?;
        write_if_wanted(kind, notice.kind as u32);
        write_if_wanted(peer, notice.peer);
        write_position(notice.position, stream, epoch, number);
        write_if_wanted(count, notice.count);
        Ok(())
    })
}

/// A descriptor that is readable while the channel has a notice. It stays the channel's. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_notice_descriptor(channel: *mut fmq_channel, out: *mut c_int) -> fmq_result {
    unsafe { answer(out, || borrow(channel)?.notice_descriptor()) }
}

/// Names a peer that is there or has left lately, in a text that the caller frees with `fmq_string_free`.
///
/// On shmem it is the peer's "id: channel", and on zeromq its address. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_peer_name(
    channel: *const fmq_channel,
    peer: u32,
    out: *mut *mut c_char,
) -> fmq_result {
    unsafe { answer(out, || borrow(channel)?.peer_name(peer).map(|name| ffi::owned_text(&name))) }
}

/// Reads "dropped", or a figure that the channel has by its properties, such as "gaps", "lost" or "repeats".
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_figure(
    channel: *const fmq_channel,
    name: *const c_char,
    out: *mut u64,
) -> fmq_result {
    unsafe { answer(out, || borrow(channel)?.figure(text(name, "name")?)) }
}

/// The id of the peer that the message was received from, or 0 if it was not received. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_source(message: *const fmq_message) -> u32 {
    guard_or(0, || Ok(unsafe { borrow(message) }?.source))
}

/// The position that a sequenced channel received the message with, or else `FMQ_ERROR_NOT_FOUND`.
///
/// The three numbers together are the same wherever and however often a message arrives. Any may be null.
/// Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_position(
    message: *const fmq_message,
    stream: *mut u64,
    epoch: *mut u64,
    number: *mut u64,
) -> fmq_result {
    guard(|| {
        let position = unsafe { borrow(message) }?.position;
        let position =
            position.ok_or_else(|| error!(NotFound, "the message has no position: its channel is not sequenced"))?;
        unsafe { write_position(position, stream, epoch, number) };
        Ok(())
    })
}

/// Gives a filled message the position that a channel with `sequence=keep` or `sequence=ids` is to send it with.
///
/// Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_set_position(
    message: *mut fmq_message,
    stream: u64,
    epoch: u64,
    number: u64,
) -> fmq_result {
    guard(|| unsafe { borrow_mut(message) }.map(|message| message.position = Some(Position { stream, epoch, number })))
}

/// The number that stands for a stream's name in a position. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_stream_id(name: *const c_char, out: *mut u64) -> fmq_result {
    unsafe { answer(out, || text(name, "name").map(Position::stream_named)) }
}
