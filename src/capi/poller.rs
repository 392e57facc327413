//! Pollers.

use super::channel::fmq_channel;
use super::ffi::{self, borrow, borrow_mut, handle, output};
use super::result::{fmq_result, guard};
use crate::channel::Poller;
use crate::error::error;
use crate::transport::Events;

/// Waits on several channels, of any mix of transports. One thread at a time may use it and its channels.
pub struct fmq_poller;
handle!(fmq_poller, Poller, "the poller");

/// Makes a poller with no channels. Free it with `fmq_poller_free`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_poller_new(out: *mut *mut fmq_poller) -> fmq_result {
    guard(|| {
        unsafe { output(out) }?.write(ffi::from_box(Box::default()));
        Ok(())
    })
}

/// Watches a channel for a mask of `FMQ_EVENT_*`. Channels get the indices 0, 1, 2 and so on, as they are added.
///
/// The channel stays the caller's. Once it is closed, waiting fails. Threads: the poller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_poller_add(poller: *mut fmq_poller, channel: *mut fmq_channel, events: u32) -> fmq_result {
    guard(|| {
        let interest = Events::from_bits(events).filter(|interest| !interest.is_empty());
        let interest = interest.ok_or_else(|| error!(Invalid, "{events} is not a mask of FMQ_EVENT_*"))?;
        unsafe { borrow_mut(poller)?.add(&ffi::clone_arc(channel)?, interest) }.map(drop)
    })
}

/// Waits until a channel is ready, or for `timeout_ms` if that is not negative. Threads: the poller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_poller_wait(poller: *mut fmq_poller, timeout_ms: i32) -> fmq_result {
    guard(|| unsafe { borrow_mut(poller) }?.wait(timeout_ms))
}

/// The mask of `FMQ_EVENT_*` that the last wait found for the channel at `index`. Threads: the poller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_poller_events(poller: *const fmq_poller, index: usize, out: *mut u32) -> fmq_result {
    guard(|| {
        let (poller, out) = unsafe { (borrow(poller)?, output(out)?) };
        out.write(poller.ready(index)?.bits());
        Ok(())
    })
}

/// Frees the poller, and not its channels. Null is allowed. Threads: the poller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_poller_free(poller: *mut fmq_poller) {
    ffi::release(unsafe { ffi::into_box(poller) });
}
