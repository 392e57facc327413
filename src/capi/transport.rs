//! Transports.

use std::ffi::c_char;

use super::config::{fmq_config, transport_options};
use super::ffi::{self, borrow, handle, output, text};
use super::result::{fmq_result, guard, guard_or};
use crate::transport::{Transport, TransportKind};

/// Makes messages, regions and channels. Any thread may use it.
pub struct fmq_transport;
handle!(fmq_transport, Transport, "the transport");

/// Opens a transport of the kind "shmem" or "zeromq". Free it with `fmq_transport_free`.
///
/// `config` may be null, and is only read. Its keys are the flags of a device: "id", "session", "shmid",
/// "shm-segment-size", "io-threads" and so on. With "shm-regions-only" it opens no segment, and can only keep regions
/// for other processes. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_new(
    kind: *const c_char,
    config: *const fmq_config,
    out: *mut *mut fmq_transport,
) -> fmq_result {
    guard(|| {
        let (kind, options, out) = unsafe { (text(kind, "kind")?.parse()?, transport_options(config)?, output(out)?) };
        out.write(ffi::from_arc(Transport::new(kind, &options)?));
        Ok(())
    })
}

/// Becomes one more owner of a transport, such as one that a device lent. Free it with `fmq_transport_free`.
///
/// Returns its argument. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_retain(transport: *mut fmq_transport) -> *mut fmq_transport {
    guard_or(std::ptr::null_mut(), || unsafe { ffi::clone_arc(transport) }.map(ffi::from_arc))
}

/// "shmem" or "zeromq", or "" for null. The text is static. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_kind(transport: *const fmq_transport) -> *const c_char {
    guard_or(c"".as_ptr(), || match unsafe { borrow(transport) }?.kind() {
        TransportKind::Zeromq => Ok(c"zeromq".as_ptr()),
        TransportKind::Shmem => Ok(c"shmem".as_ptr()),
    })
}

/// Ends each wait on this transport with `FMQ_INTERRUPTED`, until `fmq_transport_resume`.
///
/// A transfer or an allocation that starts meanwhile still waits for up to 100 ms, and a poll for its whole timeout.
///
/// Threads: any, but not a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_interrupt(transport: *mut fmq_transport) -> fmq_result {
    guard(|| {
        let transport = unsafe { borrow(transport) }?;
        transport.lineage().check().map(|()| transport.interrupt().raise())
    })
}

/// Undoes `fmq_transport_interrupt`. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_resume(transport: *mut fmq_transport) -> fmq_result {
    guard(|| {
        let transport = unsafe { borrow(transport) }?;
        transport.lineage().check().map(|()| transport.interrupt().lower())
    })
}

/// Gives up the handle. Its channels, regions and messages keep working. Null is allowed. Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_transport_free(transport: *mut fmq_transport) {
    ffi::release(unsafe { ffi::into_arc(transport) });
}
