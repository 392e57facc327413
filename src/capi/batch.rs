//! Transfers of several parts or messages in one call.

use std::cell::Cell;
use std::ffi::c_void;

use super::channel::{fmq_channel, timeout};
use super::ffi::{self, borrow, borrow_mut, output};
use super::message::{fmq_message, fmq_parts};
use super::result::{fmq_result, guard};
use crate::error::{Result, bail, error};
use crate::message::Message;

/// The messages behind a list of handles, of which none may be null or stand twice.
#[inline(always)]
unsafe fn distinct(handles: &[*mut fmq_message]) -> Result<impl Iterator<Item = &mut Message>> {
    /// No alignment has this bit, so it can mark a message that was seen already.
    const SEEN: u32 = 1 << 31;
    let mark = |&&handle: &&_| {
        let message = unsafe { borrow_mut::<fmq_message>(handle) }.ok().filter(|it| it.alignment & SEEN == 0);
        message.map(|it| it.alignment |= SEEN).is_some()
    };
    let count = handles.iter().take_while(mark).count();
    let messages = || handles[..count].iter().map(|&handle| unsafe { borrow_mut(handle).unwrap_unchecked() });
    messages().for_each(|message| message.alignment &= !SEEN);
    match handles.get(count) {
        None => Ok(messages()),
        Some(handle) if handle.is_null() => bail!(Invalid, "part {count} is null"),
        Some(_) => {
            bail!(Invalid, "part {count} is the same message as an earlier part; share it with fmq_message_share")
        }
    }
}

/// Runs `send` on the contents of the handles, side by side, and puts back whatever it leaves.
unsafe fn with_gathered<T>(handles: &[*mut fmq_message], send: impl FnOnce(&mut [Message]) -> Result<T>) -> Result<T> {
    thread_local!(static SCRATCH: Cell<Vec<Message>> = const { Cell::new(Vec::new()) });
    let messages = unsafe { distinct(handles) }?;
    let mut scratch = SCRATCH.try_with(Cell::take).unwrap_or_default();
    if scratch.len() < handles.len() {
        scratch.resize_with(handles.len(), Message::default);
    }
    let parts = &mut scratch[..handles.len()];
    let exchange = |to: &mut Message, from: &mut Message| {
        if from.payload.has_backing() {
            to.payload.put_from(&mut from.payload);
        }
        if from.position.is_some() {
            to.position = from.position.take();
        }
    };
    parts.iter_mut().zip(messages).for_each(|(part, message)| exchange(part, message));
    let outcome = send(parts);
    for (part, &handle) in parts.iter_mut().zip(handles) {
        exchange(unsafe { borrow_mut(handle) }?, part);
    }
    let _ = SCRATCH.try_with(|kept| kept.set(scratch));
    outcome
}

fn total_size(size: usize, count: usize) -> Result<usize> {
    size.checked_mul(count)
        .filter(|_| size > 0)
        .ok_or_else(|| error!(Invalid, "a batch cannot hold {count} messages of {size} bytes"))
}

/// Sends `count` parts as one multipart message, whole or not at all. On success they are left empty.
///
/// The handles stay the caller's. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_send_parts(
    channel: *mut fmq_channel,
    parts: *const *mut fmq_message,
    count: usize,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| {
        let (channel, parts, timeout) =
            unsafe { (borrow(channel)?, ffi::slice(parts, count, "parts")?, timeout(timeout_ms)?) };
        crate::message::check_part_count(count)?;
        unsafe { with_gathered(parts, |parts| channel.send(parts, timeout)) }.map(drop)
    })
}

/// Clears the list, and receives all parts of one message into it. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_receive_parts(
    channel: *mut fmq_channel,
    parts: *mut fmq_parts,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| {
        let (channel, parts, timeout) = unsafe { (borrow(channel)?, borrow_mut(parts)?, timeout(timeout_ms)?) };
        parts.receive(channel, timeout)
    })
}

/// Sends up to `count` separate messages, in order. It waits only for the first, and sets `sent` to how many went.
///
/// Those are left empty, and the handles stay the caller's. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_send_many(
    channel: *mut fmq_channel,
    messages: *const *mut fmq_message,
    count: usize,
    timeout_ms: i32,
    sent: *mut usize,
) -> fmq_result {
    guard(|| {
        let (channel, messages, sent) =
            unsafe { (borrow(channel)?, ffi::slice(messages, count, "messages")?, output(sent)?) };
        let timeout = timeout(timeout_ms)?;
        sent.write(channel.send_many(unsafe { distinct(messages) }?, timeout)?);
        Ok(())
    })
}

/// Receives into up to `count` messages. It waits only for the first, and sets `received` to how many were filled.
///
/// Each part of a multipart message fills one. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_receive_many(
    channel: *mut fmq_channel,
    messages: *const *mut fmq_message,
    count: usize,
    timeout_ms: i32,
    received: *mut usize,
) -> fmq_result {
    guard(|| {
        let (channel, messages) = unsafe { (borrow(channel)?, ffi::slice(messages, count, "messages")?) };
        let (received, timeout) = (unsafe { output(received) }?, timeout(timeout_ms)?);
        received.write(channel.receive_many(unsafe { distinct(messages) }?, timeout)?);
        Ok(())
    })
}

/// Like `fmq_channel_send_many`, for copies of `count` messages of `size` bytes that lie side by side at `data`.
///
/// It is the fastest way to send small messages. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_send_copies(
    channel: *mut fmq_channel,
    data: *const c_void,
    size: usize,
    count: usize,
    timeout_ms: i32,
    sent: *mut usize,
) -> fmq_result {
    guard(|| {
        let (channel, bytes, sent) =
            unsafe { (borrow(channel)?, ffi::slice(data.cast(), total_size(size, count)?, "data")?, output(sent)?) };
        sent.write(channel.send_copies(bytes, size, timeout(timeout_ms)?)?);
        Ok(())
    })
}

/// Like `fmq_channel_receive_many`, and copies up to `count` messages of `size` bytes side by side to `data`.
///
/// A message of another size, or of several parts, ends the batch and stays for the next receive. If it is the first,
/// the result is `FMQ_ERROR_INVALID`. Threads: the channel's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_channel_receive_copies(
    channel: *mut fmq_channel,
    data: *mut c_void,
    size: usize,
    count: usize,
    timeout_ms: i32,
    received: *mut usize,
) -> fmq_result {
    guard(|| {
        let (channel, received) = unsafe { (borrow(channel)?, output(received)?) };
        let buffer = unsafe { ffi::slice_mut(data.cast(), total_size(size, count)?, "data") }?;
        received.write(channel.receive_copies(buffer, size, timeout(timeout_ms)?)?);
        Ok(())
    })
}
