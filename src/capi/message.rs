//! Messages, and lists of parts.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr;

use super::ffi::{self, UserData, borrow, borrow_mut, handle, output};
use super::handles;
use super::result::{fmq_result, guard, guard_or};
use super::transport::fmq_transport;
use crate::channel::{Channel, Timeout};
use crate::error::Result;
use crate::message::{self, Message};
use crate::os::Deadline;
use crate::os::fork::Lineage;

/// A handle on some bytes. Sending empties it and receiving fills it, so one handle can serve many messages.
///
/// A message may outlive its transport and its region. One thread at a time may use it.
pub struct fmq_message;
handle!(fmq_message, Message, "the message");

/// A list that owns the parts of a received multipart message. One thread at a time may use it.
pub struct fmq_parts;
handle!(fmq_parts, Parts, "the list of parts");

/// What a message holds: see `fmq_message_contents`.
#[repr(C)]
pub struct fmq_contents {
    pub size: usize,
    /// It means nothing while `size` is 0.
    pub data: *mut c_void,
    pub has_more: bool,
}

const CONTENTS_AT: usize = {
    let [size, data, more] = Message::OFFSETS_OF_CONTENTS;
    assert!(data - size == offset_of!(fmq_contents, data) && more - size == offset_of!(fmq_contents, has_more));
    size
};

/// Frees a buffer that was given to `fmq_message_wrap`. It runs once, on any thread, and must not wait on libfmq.
pub type fmq_free_fn = Option<unsafe extern "C" fn(data: *mut c_void, hint: *mut c_void)>;

/// Each pointer is a handle that the list owns.
#[derive(Default)]
pub struct Parts(Vec<*mut fmq_message>);

impl Parts {
    /// Replaces the parts with those of the channel's next message.
    #[inline]
    pub(super) fn receive(&mut self, channel: &Channel, timeout: Timeout) -> Result<()> {
        self.clear();
        let mut more = true;
        while more {
            self.0.push(handles::filled(|part| channel.receive(part, timeout).map(|_| more = part.more))?);
        }
        Ok(())
    }

    pub(super) fn handles(&self) -> &[*mut fmq_message] {
        &self.0
    }

    pub(super) fn clear(&mut self) {
        self.0.drain(..).for_each(|handle| unsafe { fmq_message_free(handle) });
    }
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Makes an empty message, to receive into or to send as an empty part. Free it with `fmq_message_free`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_new_empty(out: *mut *mut fmq_message) -> fmq_result {
    guard(|| {
        unsafe { output(out) }?.write(handles::filled(|_| Ok(()))?);
        Ok(())
    })
}

/// Makes a message of `size` uninitialised bytes. Free it with `fmq_message_free`, even after it was sent.
///
/// In a full shmem segment, this waits while queues or other processes hold the memory. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_new(
    transport: *const fmq_transport,
    size: usize,
    out: *mut *mut fmq_message,
) -> fmq_result {
    guard(|| {
        let (transport, out) = unsafe { (borrow(transport)?, output(out)?) };
        out.write(handles::filled(|message| transport.allocate_into(&mut message.payload, size, 0, Deadline::Never))?);
        Ok(())
    })
}

/// Like `fmq_message_new`, and fills the message with a copy of `data`, which stays the caller's. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_new_from(
    transport: *const fmq_transport,
    data: *const c_void,
    size: usize,
    out: *mut *mut fmq_message,
) -> fmq_result {
    guard(|| {
        let (transport, bytes, out) =
            unsafe { (borrow(transport)?, ffi::slice(data.cast(), size, "data")?, output(out)?) };
        out.write(handles::filled(|Message { payload, .. }| {
            transport.allocate_into(payload, size, 0, Deadline::Never).map(|()| payload.fill(bytes))
        })?);
        Ok(())
    })
}

/// Releases what the message held, and gives it `size` uninitialised bytes. On failure it is left empty.
///
/// `alignment` is a power of two, or 0 for none. Later receives into the message keep to it, so a size of 0 prepares
/// an aligned receive. A wait for memory ends after `timeout_ms`, unless that is negative. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_allocate(
    message: *mut fmq_message,
    transport: *const fmq_transport,
    size: usize,
    alignment: usize,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| {
        let (message, transport) = unsafe { (borrow_mut(message)?, borrow(transport)?) };
        message.clear();
        transport.allocate_within(&mut message.payload, size, alignment, || Deadline::after_ms(timeout_ms))?;
        if alignment != 0 {
            message.alignment = alignment as u32;
        }
        Ok(())
    })
}

struct HostBuffer {
    data: UserData,
    hint: UserData,
    free: fmq_free_fn,
    lineage: Lineage,
}

impl Drop for HostBuffer {
    fn drop(&mut self) {
        if let Some(free) = self.free.filter(|_| !self.lineage.is_inherited()) {
            unsafe { free(self.data.get(), self.hint.get()) };
        }
    }
}

/// Releases what the message held, and puts it over the caller's buffer.
///
/// The library owns the buffer until it calls `free_fn(data, hint)`. With a null `free_fn` the buffer is static, and
/// must outlive every use. zeromq sends the buffer itself; shmem copies it and frees it before this returns. After
/// `FMQ_ERROR_INVALID` the buffer is still the caller's; after any other failure it has been freed.
///
/// Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_wrap(
    message: *mut fmq_message,
    transport: *const fmq_transport,
    data: *mut c_void,
    size: usize,
    free_fn: fmq_free_fn,
    hint: *mut c_void,
) -> fmq_result {
    guard(|| {
        let (message, transport) = unsafe { (borrow_mut(message)?, borrow(transport)?) };
        unsafe { ffi::slice(data.cast::<u8>(), size, "data") }?;
        let buffer = HostBuffer {
            data: UserData::new(data),
            hint: UserData::new(hint),
            free: free_fn,
            lineage: Lineage::current(),
        };
        let mut payload = unsafe { message::foreign(data.cast(), size, buffer) };
        message::check_layout(size, 0)?;
        transport.import(&mut payload, Deadline::Never)?;
        *message = Message::new(payload);
        Ok(())
    })
}

/// Releases what `message` held, and makes it share the bytes of `source`. This is FairMQ's `Copy()`.
///
/// Shared bytes must not be changed: see `fmq_message_make_writable`. Threads: the message's; several may share from
/// one source at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_share(message: *mut fmq_message, source: *const fmq_message) -> fmq_result {
    guard(|| {
        let source = unsafe { borrow(source) }?;
        let copy = Message { payload: source.payload.share()?, more: false, ..*source };
        *unsafe { borrow_mut(message) }? = copy;
        Ok(())
    })
}

/// Releases what `message` held, and moves the contents of `source` into it. `source` is left empty.
///
/// This is how a callback keeps a message that it was lent. Threads: both messages'.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_move(message: *mut fmq_message, source: *mut fmq_message) -> fmq_result {
    guard(|| {
        unsafe { borrow(message) }?;
        let contents = std::mem::take(unsafe { borrow_mut(source) }?);
        *unsafe { borrow_mut(message) }? = contents;
        Ok(())
    })
}

/// If the bytes are shared, replaces them with a copy of the message's own, made by `transport`.
///
/// Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_make_writable(
    message: *mut fmq_message,
    transport: *const fmq_transport,
) -> fmq_result {
    guard(|| unsafe { borrow(transport)?.make_writable(borrow_mut(message)?) })
}

/// Cuts the message down to its first `size` bytes. Messages that share them keep their size. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_shrink(message: *mut fmq_message, size: usize) -> fmq_result {
    guard(|| unsafe { borrow_mut(message) }?.payload.shrink(size))
}

/// Releases what the message held, and leaves it empty. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_clear(message: *mut fmq_message) -> fmq_result {
    guard(|| unsafe { borrow_mut(message) }.map(Message::clear))
}

/// The bytes, which stay valid until the message is sent, refilled or freed. Null if it is empty or null.
///
/// Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_data(message: *const fmq_message) -> *mut c_void {
    guard_or(ptr::null_mut(), || Ok(unsafe { borrow(message) }?.payload.data().cast()))
}

/// The size in bytes, or 0 for null. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_size(message: *const fmq_message) -> usize {
    guard_or(0, || Ok(unsafe { borrow(message) }?.payload.size()))
}

/// Returns `fmq_message_data`, and sets `size` to `fmq_message_size`, in one call. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_view(message: *const fmq_message, size: *mut usize) -> *mut c_void {
    guard_or(ptr::null_mut(), || {
        let size = unsafe { output(size) }?.write(0);
        let payload = &unsafe { borrow(message) }?.payload;
        *size = payload.size();
        Ok(payload.data().cast())
    })
}

/// Where the handle keeps its size, its data and `has_more`, for a hot loop to read with no call. Null for null.
///
/// The place stays the same, and follows each change, until the handle is freed. Only read it. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_contents(message: *const fmq_message) -> *const fmq_contents {
    guard_or(ptr::null(), || unsafe { borrow(message) }.map(|_| message.wrapping_byte_add(CONTENTS_AT).cast()))
}

/// Whether the part that was last received into the message has further parts after it. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_has_more(message: *const fmq_message) -> bool {
    guard_or(false, || Ok(unsafe { borrow(message) }?.more))
}

/// How many messages refer to these bytes, in queues and other processes too. Above 1, the bytes are shared.
///
/// Returns 0 for null. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_reference_count(message: *const fmq_message) -> usize {
    guard_or(0, || Ok(unsafe { borrow(message) }?.payload.reference_count()))
}

/// Releases what the message held, and frees the handle. Null is allowed. Threads: the message's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_message_free(message: *mut fmq_message) {
    guard(|| {
        if !message.is_null() {
            unsafe { handles::free(message) };
        }
        Ok(())
    });
}

/// Makes an empty list. Free it with `fmq_parts_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_parts_new(out: *mut *mut fmq_parts) -> fmq_result {
    guard(|| {
        unsafe { output(out) }?.write(ffi::from_box(Box::default()));
        Ok(())
    })
}

/// The number of parts, or 0 for null. Threads: the list's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_parts_count(parts: *const fmq_parts) -> usize {
    guard_or(0, || Ok(unsafe { borrow(parts) }?.0.len()))
}

/// The parts as an array, fit for `fmq_channel_send_parts`, or null for null.
///
/// The array and its messages stay the list's, until it is refilled, cleared or freed. Threads: the list's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_parts_messages(parts: *const fmq_parts) -> *const *mut fmq_message {
    guard_or(ptr::null(), || Ok(unsafe { borrow(parts) }?.handles().as_ptr()))
}

/// Frees the parts, and leaves the list empty. Threads: the list's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_parts_clear(parts: *mut fmq_parts) -> fmq_result {
    guard(|| unsafe { borrow_mut(parts) }.map(Parts::clear))
}

/// Frees the list and its parts. Null is allowed. Threads: the list's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_parts_free(parts: *mut fmq_parts) {
    ffi::release(unsafe { ffi::into_box(parts) });
}
