//! What belongs to the calling thread.

use std::ffi::c_void;

use super::result::guard_or;
use crate::os::{self, WaitCheck};

/// Says whether the thread's wait must end. It runs inside the call that waits, with no lock held.
pub type fmq_wait_check_fn = Option<unsafe extern "C" fn(user: *mut c_void) -> bool>;

/// Has this thread's waits call `check` after each signal, and every 50 ms. A null `check` ends that.
///
/// This is how an interpreter runs its signal handlers. If `check` returns true, a transfer, an allocation, a poller
/// or a limiter ends with `FMQ_INTERRUPTED`, and freeing a channel or a region stops lingering. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_thread_set_wait_check(check: fmq_wait_check_fn, user: *mut c_void) {
    guard_or((), || {
        os::set_wait_check(check.map(|check| Box::new(move || unsafe { check(user) }) as WaitCheck));
        Ok(())
    })
}
