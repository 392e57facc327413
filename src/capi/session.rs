//! shmem sessions, seen from outside.

use std::ffi::c_char;

use super::ffi::{output, text};
use super::result::{fmq_result, guard};
use crate::error::error;
use crate::transport::shmem::ShmId;

/// The shmid of this user's session of that name. It is the one that FairMQ derives. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_session_id(session: *const c_char, out: *mut u64) -> fmq_result {
    guard(|| {
        let (session, out) = unsafe { (text(session, "session")?, output(out)?) };
        out.write(ShmId::of_session(session).0);
        Ok(())
    })
}

/// Like `fmq_session_id`, for the user with that id, written as a number. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_session_id_of_user(
    session: *const c_char,
    user: *const c_char,
    out: *mut u64,
) -> fmq_result {
    guard(|| {
        let (session, user, out) = unsafe { (text(session, "session")?, text(user, "user")?, output(out)?) };
        out.write(ShmId::of_users_session(user, session).0);
        Ok(())
    })
}

/// The bytes of a segment that no message refers to, or `FMQ_ERROR_NOT_FOUND` if there is no such segment.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_session_free_memory(shmid: u64, segment_id: u16, out: *mut u64) -> fmq_result {
    guard(|| {
        let (shmid, out) = (ShmId(shmid), unsafe { output(out) }?);
        let segment = shmid.inspect()?.segments.into_iter().find(|segment| segment.id == segment_id);
        out.write(segment.ok_or_else(|| error!(NotFound, "session {shmid} has no segment {segment_id}"))?.free);
        Ok(())
    })
}

/// The size of a region, or `FMQ_ERROR_NOT_FOUND` if there is no such region. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_session_region_size(shmid: u64, region_id: u16, out: *mut u64) -> fmq_result {
    guard(|| {
        let (shmid, out) = (ShmId(shmid), unsafe { output(out) }?);
        let region = shmid.inspect()?.regions.into_iter().find(|region| region.id == region_id);
        out.write(region.ok_or_else(|| error!(NotFound, "session {shmid} has no region {region_id}"))?.size);
        Ok(())
    })
}

/// Frees, acknowledges and logs each unread message, and keeps the segments and regions: FairMQ's `ResetContent`.
///
/// Messages that a live process has received stay valid. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_session_reset(shmid: u64) -> fmq_result {
    guard(|| ShmId(shmid).reset())
}

/// Removes the files of a session, if it has any. One that is in use is `FMQ_ERROR_STATE`, unless `force` is set.
///
/// Its processes then keep what they have mapped, and no new one can join them. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_session_remove(shmid: u64, force: bool) -> fmq_result {
    guard(|| ShmId(shmid).remove(force))
}
