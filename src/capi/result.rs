//! Result codes, the text of the last error, and the guard around each entry.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::ffi::{lossy_text, to_c_string};
use crate::error::{Error, ErrorKind, Result, error};

/// What a call came to. After anything but `FMQ_OK`, `fmq_last_error` has the cause.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum fmq_result {
    FMQ_OK = 0,
    /// The wait ran out. Nothing was lost.
    FMQ_TIMEOUT = 1,
    /// The transport was interrupted, as on a device's state change. Nothing was lost.
    FMQ_INTERRUPTED = 2,
    /// An argument is null, out of range or of the wrong type.
    FMQ_ERROR_INVALID = 3,
    /// An option, a property, an address or a configuration file is wrong.
    FMQ_ERROR_CONFIG = 4,
    /// The call is not allowed now.
    FMQ_ERROR_STATE = 5,
    FMQ_ERROR_NOT_FOUND = 6,
    FMQ_ERROR_NO_MEMORY = 7,
    FMQ_ERROR_ADDRESS_IN_USE = 8,
    /// A stated limit was reached.
    FMQ_ERROR_LIMIT = 9,
    /// The operating system or libzmq refused.
    FMQ_ERROR_SYSTEM = 10,
    /// A callback of the host reported a failure.
    FMQ_ERROR_CALLBACK = 11,
    /// A fault in libfmq itself.
    FMQ_ERROR_INTERNAL = 12,
    /// Some of a recording cannot be read. The next read goes on behind it.
    FMQ_ERROR_DAMAGED = 13,
}

impl From<ErrorKind> for fmq_result {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::Timeout => Self::FMQ_TIMEOUT,
            ErrorKind::Interrupted => Self::FMQ_INTERRUPTED,
            ErrorKind::Invalid => Self::FMQ_ERROR_INVALID,
            ErrorKind::Config => Self::FMQ_ERROR_CONFIG,
            ErrorKind::State => Self::FMQ_ERROR_STATE,
            ErrorKind::NotFound => Self::FMQ_ERROR_NOT_FOUND,
            ErrorKind::NoMemory => Self::FMQ_ERROR_NO_MEMORY,
            ErrorKind::AddressInUse => Self::FMQ_ERROR_ADDRESS_IN_USE,
            ErrorKind::Limit => Self::FMQ_ERROR_LIMIT,
            ErrorKind::System => Self::FMQ_ERROR_SYSTEM,
            ErrorKind::Callback => Self::FMQ_ERROR_CALLBACK,
            ErrorKind::Damaged => Self::FMQ_ERROR_DAMAGED,
            ErrorKind::Internal => Self::FMQ_ERROR_INTERNAL,
        }
    }
}

thread_local! {
    /// The C text is made only when it is asked for.
    static LAST_ERROR: RefCell<Option<(Error, Option<CString>)>> = const { RefCell::new(None) };
}

/// Runs the body of an entry that returns a result code.
#[inline(always)]
pub fn guard(body: impl FnOnce() -> Result<()>) -> fmq_result {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => fmq_result::FMQ_OK,
        Ok(Err(error)) => record(error),
        Err(panic) => record_panic(panic),
    }
}

/// Runs the body of an entry that returns a plain value, which is `fallback` on failure.
#[inline(always)]
pub fn guard_or<T>(fallback: T, body: impl FnOnce() -> Result<T>) -> T {
    let mut value = fallback;
    guard(|| body().map(|result| value = result));
    value
}

#[cold]
fn record(error: Error) -> fmq_result {
    let code = error.kind().into();
    // A thread that is exiting has nobody left to read the text.
    let _ = LAST_ERROR.try_with(|last| last.replace(Some((error, None))));
    code
}

#[cold]
fn record_panic(panic: Box<dyn std::any::Any + Send>) -> fmq_result {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    record(error!(Internal, "internal error in libfmq: {}", text.unwrap_or("unknown")))
}

/// The error that a callback means by a code other than `FMQ_OK`: that of its last failed call, if the codes match.
#[cold]
pub fn callback_error(code: c_int) -> Error {
    let last = LAST_ERROR.try_with(RefCell::take).ok().flatten().map(|(error, _)| error);
    match last.filter(|error| fmq_result::from(error.kind()) as c_int == code) {
        _ if code == fmq_result::FMQ_INTERRUPTED as c_int => Error::INTERRUPTED,
        Some(error) => error!(Callback, "{error}"),
        None => error!(Callback, "the callback returned {code}"),
    }
}

/// Makes `cause` this thread's last error, and returns `FMQ_ERROR_CALLBACK`: `return fmq_fail("bad checksum");`.
///
/// Threads: any.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fmq_fail(cause: *const c_char) -> fmq_result {
    guard(|| Err(Error::new(ErrorKind::Callback, unsafe { lossy_text(cause) })))
}

/// The cause of this thread's last failed call, or "". Never null.
///
/// The text is the library's, and is valid until the next call that fails on this thread. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_last_error() -> *const c_char {
    let text = LAST_ERROR.try_with(|last| {
        last.borrow_mut().as_mut().map(|(error, text)| text.get_or_insert_with(|| to_c_string(error.text())).as_ptr())
    });
    text.ok().flatten().unwrap_or(c"".as_ptr())
}

/// The library's version, such as "1.2.3". The text is static. Threads: any.
#[unsafe(no_mangle)]
pub extern "C" fn fmq_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
