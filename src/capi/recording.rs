//! Reading recordings.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;

use super::channel::timeout;
use super::ffi::{self, answer, borrow, borrow_mut, handle, text};
use super::message::fmq_message;
use super::result::{fmq_result, guard};
use crate::error::bail;
use crate::stream::journal::{Folder, Playback};

/// Reads what `fmq record` has written, or is writing. One thread at a time may use it.
pub struct fmq_recording;
handle!(fmq_recording, Playback, "the recording");

/// Counts the recording's messages from 0.
pub const FMQ_RECORD_INDEX: u32 = 0;
/// When the message was recorded, in nanoseconds since 1970.
pub const FMQ_RECORD_TIME: u32 = 1;
/// The message's position. From a channel that was not sequenced, stream and epoch are 0, and the number is the index.
pub const FMQ_RECORD_STREAM: u32 = 2;
pub const FMQ_RECORD_EPOCH: u32 = 3;
pub const FMQ_RECORD_NUMBER: u32 = 4;

/// Opens the recording in a folder, at its oldest message. Free it with `fmq_recording_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_recording_open(path: *const c_char, out: *mut *mut fmq_recording) -> fmq_result {
    let open = || {
        if path.is_null() {
            return Err(ffi::null("path"));
        }
        let folder = Folder::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
        Ok(ffi::from_box(Box::new(Playback::open(folder)?)))
    };
    unsafe { answer(out, open) }
}

/// Goes to a place, written as for `fmq replay --from`: "start", "end", a message's number, "index:N", a position, or a
/// time such as "2025-06-01T14:30:00Z". Threads: the recording's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_recording_seek(recording: *mut fmq_recording, start: *const c_char) -> fmq_result {
    guard(|| unsafe { borrow_mut(recording)?.seek(text(start, "start")?.parse()?) })
}

/// Reads a message, or the next part of one, as `fmq_channel_receive` does. Its checksum has been checked.
///
/// At the end it waits for the recording to grow, so with a timeout of 0 the end is `FMQ_TIMEOUT`. Each damaged stretch
/// gives one `FMQ_ERROR_DAMAGED`, whose text has the file and the offset. Threads: the recording's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_recording_read(
    recording: *mut fmq_recording,
    message: *mut fmq_message,
    timeout_ms: i32,
) -> fmq_result {
    guard(|| unsafe { borrow_mut(recording)?.read(borrow_mut(message)?, timeout(timeout_ms)?.deadline(-1)) })
}

/// One of `FMQ_RECORD_*`, for the message that was read last. Threads: the recording's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_recording_get(recording: *const fmq_recording, field: u32, out: *mut u64) -> fmq_result {
    let get = || {
        let record = unsafe { borrow(recording) }?.record()?;
        Ok(match field {
            FMQ_RECORD_INDEX => record.index,
            FMQ_RECORD_TIME => record.time,
            FMQ_RECORD_STREAM => record.position.stream,
            FMQ_RECORD_EPOCH => record.position.epoch,
            FMQ_RECORD_NUMBER => record.position.number,
            _ => bail!(Invalid, "{field} is not one of FMQ_RECORD_*"),
        })
    };
    unsafe { answer(out, get) }
}

/// The messages that were read stay valid. Null is allowed. Threads: the recording's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_recording_free(recording: *mut fmq_recording) {
    ffi::release(unsafe { ffi::into_box(recording) });
}
